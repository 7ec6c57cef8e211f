"""Spares pydicom the elements that one file repeats, byte for byte, from the files before it."""

import mmap
from collections.abc import Iterator
from typing import Any

from pydicom.filereader import data_element_generator

# Longer values stay in the file until they are asked for.
_DEFER_ABOVE_BYTES = 2048
_PIXEL_DATA = 0x7FE00010
# Over many series nearly every element comes to vary, so what was learnt is dropped now and then.
_FILES_REMEMBERED = 200


class Repeats:
    """Runs of adjacent elements that have not varied, under the bytes of the tag that starts each."""

    def __init__(self, implicit: bool, little_endian: bool) -> None:
        self._encoding = implicit, little_endian
        self._runs: dict[bytes, tuple[bytearray, dict[int, Any]]] = {}
        self._steady: dict[int, bytes | None] = {}
        self._files = 0

    def elements(self, content: bytes | mmap.mmap, stream: Any) -> Iterator[dict[int, Any]]:
        """The elements from the stream's position to its end, a few at a time."""
        self._files += 1
        if self._files % _FILES_REMEMBERED == 0:
            self._runs, self._steady = {}, {}
        parser = data_element_generator(stream, *self._encoding, defer_size=_DEFER_ABOVE_BYTES)
        start, growing = stream.tell(), None
        while True:
            key = content[start : start + 4]
            if run := self._runs.get(key):
                if content[start : start + len(run[0])] == run[0]:
                    start, growing = start + len(run[0]), None
                    stream.seek(start)
                    yield run[1]
                    continue
                del self._runs[key]
            element = next(parser, None)
            if element is None:
                return
            tag, stop = int(element.tag), stream.tell()
            yield {tag: element}
            # An element that ends the file may be cut short, and deferred ones point into their own file.
            whole = stop < len(content) and tag != _PIXEL_DATA
            if whole and getattr(element, "length", 0) <= _DEFER_ABOVE_BYTES and self._steady.get(tag, True):
                raw = content[start:stop]
                if self._steady.setdefault(tag, raw) == raw:
                    growing = growing or self._runs.setdefault(key, (bytearray(), {}))
                    growing[0].extend(raw)
                    growing[1][tag] = element
                    start = stop
                    continue
                self._steady[tag] = None
            start, growing = stop, None
