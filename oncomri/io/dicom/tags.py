"""A file's elements as pydicom's parser finds them, with values converted only on demand.

Most of `dcmread`'s time goes into building datasets and value objects that are never looked at.
"""

import contextlib
import functools
import io
import mmap
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.filereader import data_element_generator, read_sequence
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian
from pydicom.values import convert_numbers

from oncomri.io.dicom.repeats import Repeats

UNDEFINED_LENGTH = 0xFFFFFFFF

# A smaller file is read whole, which is quicker than mapping it.
_MAP_ABOVE_BYTES = 256_000
_MAX_INFLATED_BYTES = 1 << 30
_BINARY = {"FD": "d", "FL": "f", "US": "H", "SS": "h", "UL": "L", "SL": "l"}
_UNTYPED = (None, "UN", "OB", "OW")
# Philips writes 1.7e38 for "no value".
_LARGEST = 1e30


class Field(NamedTuple):
    """An element's usual tag and VR, and for a private one the creator whose block it lies in."""

    tag: int
    vr: str
    creator: bytes = b""


def standard(keyword: str) -> Field:
    tag = tag_for_keyword(keyword)
    assert tag is not None
    return Field(tag, dictionary_VR(tag))


_TRANSFER_SYNTAX = standard("TransferSyntaxUID")


class Tags:
    """The elements of a file or of a sequence item. A missing or malformed value reads as empty."""

    __slots__ = ("_content", "_shifts", "elements")

    def __init__(self, elements: dict[int, Any], content: bytes | mmap.mmap = b"") -> None:
        self.elements = elements
        self._content = content
        self._shifts: dict[bytes, int] = {}

    def overlaid(self, elements: dict[int, Any]) -> "Tags":
        return Tags(self.elements | elements, self._content)

    def element(self, field: Field) -> Any:
        tag, _, creator = field
        if creator:
            if creator not in self._shifts:
                self._shifts[creator] = self._block_shift(tag, creator)
            tag += self._shifts[creator]
        return self.elements.get(tag)

    def raw(self, field: Field) -> bytes:
        element = self.element(field)
        return b"" if element is None else self._bytes(element)

    def text(self, field: Field) -> str:
        return self.raw(field).decode("latin-1").strip(" \0")

    def numbers(self, field: Field) -> tuple[float, ...]:
        element = self.element(field)
        if element is None:
            return ()
        # Anonymisers and archives drop the VR of private elements, and keep the bytes.
        if element.VR in _UNTYPED:
            return _numbers(self._bytes(element), field.vr, True)
        return _numbers(self._bytes(element), element.VR, getattr(element, "is_little_endian", True))

    def number(self, field: Field) -> float | None:
        values = self.numbers(field)
        return values[0] if values else None

    def items(self, field: Field) -> list["Tags"]:
        element = self.element(field)
        if element is None:
            return []
        items = element.value
        if element.is_raw if hasattr(element, "is_raw") else isinstance(element, tuple):
            content, untyped = self._bytes(element), element.VR in _UNTYPED
            little = untyped or element.is_little_endian
            items = read_sequence(io.BytesIO(content), untyped, little, len(content), "latin-1")
        return [Tags({int(inner.tag): inner for inner in item.values()}) for item in items or ()]

    def _bytes(self, element: Any) -> bytes:
        value = element.value
        if value is None and hasattr(element, "length"):
            return self._content[element.value_tell : element.value_tell + element.length]
        return value if isinstance(value, bytes) else b""

    def _block_shift(self, tag: int, creator: bytes) -> int:
        """An archive may move a private block. If its creator is gone, it is where the vendor puts it."""
        group, usual = tag & 0xFFFF0000, (tag >> 8) & 0xFF
        for block in (usual, *range(0x10, 0x20), 0xA0, *range(0xE0, 0xE4)):
            element = self.elements.get(group | block)
            if element is not None and self._bytes(element).strip(b" \0") == creator:
                return (block - usual) << 8
        return 0


@functools.lru_cache(maxsize=8192)
def _numbers(raw: bytes, vr: str, little_endian: bool) -> tuple[float, ...]:
    try:
        if vr in _BINARY:
            found = convert_numbers(raw, little_endian, _BINARY[vr])
            parts: Iterable[Any] = [found] if isinstance(found, int | float) else found or ()
        else:
            parts = raw.strip(b" \0").replace(b",", b".").split(b"\\")
        values = tuple(map(float, parts))
    except Exception:  # pydicom's error for a wrong length has no narrower base.
        return ()
    return values if all(abs(value) < _LARGEST for value in values) else ()


class Header(NamedTuple):
    tags: Tags
    syntax: str
    size: int


@contextlib.contextmanager
def open_header(path: Path, repeats: Callable[[bool, bool], Repeats]) -> Iterator[Header | None]:
    """None if the file is not DICOM. Of a damaged file, the elements before the damage."""
    with open(path, "rb", buffering=0) as file, contextlib.ExitStack() as cleanup:  # noqa: PTH123
        content: bytes | mmap.mmap
        if os.fstat(file.fileno()).st_size > _MAP_ABOVE_BYTES:
            content = cleanup.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        else:
            content = file.read()
        if content[128:132] == b"DICM":
            yield _parse(content, 132, repeats)
        elif content[:2] in (b"\2\0", b"\x08\0") and content[3:4] == b"\0":
            # Older archives store data sets with no preamble.
            yield _parse(content, 0, repeats)
        else:
            yield None


def _parse(content: bytes | mmap.mmap, start: int, repeats: Callable[[bool, bool], Repeats]) -> Header:
    stream: Any = io.BytesIO(content) if isinstance(content, bytes) else content
    stream.seek(start)
    elements: dict[int, Any] = {}
    tags, syntax = Tags(elements, content), ""
    with contextlib.suppress(Exception):  # A parser fed damaged bytes can raise anything.
        for element in data_element_generator(stream, False, True, lambda tag, *_: tag >> 16 != 2):
            elements[int(element.tag)] = element
        syntax = tags.text(_TRANSFER_SYNTAX) or ImplicitVRLittleEndian
        start = stream.tell()
        if syntax == DeflatedExplicitVRLittleEndian:
            content, start = zlib.decompressobj(-15).decompress(content[start:], _MAX_INFLATED_BYTES), 0
            stream, tags = io.BytesIO(content), Tags(elements, content)
        # What the first element looks like outranks what the meta information claims.
        implicit = not content[start + 4 : start + 6].isalpha()
        little = syntax != ExplicitVRBigEndian
        for found in repeats(implicit, little).elements(content, stream):
            elements |= found
    return Header(tags, str(syntax), len(content))
