"""Turns each file's header into frames."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.uid import (
    EnhancedMRImageStorage,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    MRImageStorage,
)

from oncomri.errors import InputError
from oncomri.io.dicom import fields, purpose, vendors
from oncomri.io.dicom.enhanced import frame_tags
from oncomri.io.dicom.model import File, Frame, Layout, Plane, Protocol, Series, Vector
from oncomri.io.dicom.repeats import Repeats
from oncomri.io.dicom.tags import UNDEFINED_LENGTH, Field, Header, Tags, open_header
from oncomri.io.dicom.tiles import Tiling, mosaic_positions, tiling_of
from oncomri.io.limits import MAX_FRAMES_PER_FILE, MAX_IMAGE_SIDE, MAX_VOXELS

NOT_DICOM = "not DICOM"
NO_IMAGE = "DICOM with no MR image"

_MR_CLASSES = (MRImageStorage, EnhancedMRImageStorage, "1.2.840.10008.5.1.4.1.1.4.4")
_UNCOMPRESSED = (ImplicitVRLittleEndian, ExplicitVRLittleEndian, ExplicitVRBigEndian)
_TIME_OF_DAY = re.compile(rb"\s*(\d\d):?(\d\d):?(\d\d(?:\.\d*)?)")
_LAYOUT_FIELDS = (
    fields.FRAME_COUNT,
    fields.ROWS,
    fields.COLUMNS,
    fields.BITS_ALLOCATED,
    fields.BITS_STORED,
    fields.SIGNED,
)
# Everything that a Protocol is made from. Frames whose bytes agree in these share one.
_PROTOCOL_TAGS = [
    entry.tag
    for entry in (
        *(fields.PATIENT_ID, fields.PATIENT_NAME, fields.STUDY_UID, fields.SERIES_UID, fields.SERIES_NUMBER),
        *(fields.FRAME_OF_REFERENCE, fields.DESCRIPTION, fields.PROTOCOL_NAME, fields.MANUFACTURER),
        *(fields.SEQUENCE_NAME, fields.SCANNING_SEQUENCE, fields.IMAGE_TYPE, fields.FRAME_TYPE),
        *(fields.COMPLEX_COMPONENT, fields.RESCALE_TYPE, fields.ORIENTATION, fields.PIXEL_SPACING),
        *(fields.ROWS, fields.COLUMNS, fields.SAMPLES, fields.SLICE_SPACING, fields.SLICE_THICKNESS),
        *(fields.ECHO_TIME, fields.EFFECTIVE_ECHO_TIME, fields.REPETITION_TIME, fields.FLIP_ANGLE),
        *(vendors.SIEMENS_XA_IMAGE_TYPE, vendors.SIEMENS_XA_SEQUENCE, vendors.SIEMENS_MOSAIC_COUNT),
        *(vendors.PHILIPS_IMAGE_TYPE, vendors.GE_COMPONENT),
    )
]


class Damaged(NamedTuple):
    """A file that gave no frames, with what little it says of where it belongs."""

    path: Path
    why: str
    uid: str = ""
    series_uid: str = ""
    protocol_name: str = ""
    is_measurement: bool = True


class _Shared(NamedTuple):
    protocol: Protocol
    tiling: Tiling | None
    averages: dict[float, float]


@dataclass
class Scan:
    """The frames of the files added so far, and the files that hold none."""

    frames: list[Frame] = field(default_factory=list)
    damaged: list[Damaged] = field(default_factory=list)
    ignored: dict[str, list[Path]] = field(default_factory=dict)
    _shared: dict[tuple, _Shared] = field(default_factory=dict)
    _repeats: Callable[[bool, bool], Repeats] = field(default_factory=lambda: functools.cache(Repeats))
    _tilings: dict[tuple, Tiling | None] = field(default_factory=dict)

    def add(self, path: Path) -> None:
        try:
            with open_header(path, self._repeats) as header:
                if header:
                    self._add_dicom(path, header)
                elif path.suffix.lower() in (".dcm", ".ima"):
                    self.damaged.append(Damaged(path, "it is empty or does not start as DICOM does"))
                else:
                    self.ignored.setdefault(NOT_DICOM, []).append(path)
        except OSError as error:
            self.damaged.append(Damaged(path, f"it cannot be opened ({error.strerror})"))

    def _add_dicom(self, path: Path, header: Header) -> None:
        tags = header.tags
        sop_class = tags.text(fields.SOP_CLASS) or tags.text(fields.MEDIA_CLASS)
        # A cut may fall inside the class's own name.
        if not any(known.startswith(sop_class) for known in _MR_CLASSES) and not (
            tags.text(fields.MODALITY) == "MR" and fields.PIXEL_DATA.tag in tags.elements
        ):
            self.ignored.setdefault(NO_IMAGE, []).append(path)
            return
        try:
            file = _file(path, header)
            frames = [f for n, own in enumerate(frame_tags(tags)) for f in self._frames(own, file, n)]
            if frames[-1].index + 1 != file.layout.frames and not frames[0].protocol.unusable:
                raise InputError(f"it does not describe each of its {file.layout.frames} frames")
            self.frames += frames
        except Exception as error:  # pydicom can raise anything on a damaged sequence.
            why = str(error) if isinstance(error, InputError) else "its header is damaged"
            words = purpose.image_type(tags, "")
            unusable = purpose.why_unusable(tags, words, tags.text(fields.SEQUENCE_NAME), "")
            names = map(tags.text, (fields.INSTANCE_UID, fields.SERIES_UID, fields.PROTOCOL_NAME))
            self.damaged.append(Damaged(path, why, *names, is_measurement=not unusable))  # type: ignore[arg-type,misc]

    def _frames(self, tags: Tags, file: File, index: int) -> list[Frame]:
        protocol, tiling, averages = self._shared_by(tags, file)
        vendor = protocol.vendor
        b, direction = (None, None) if protocol.unusable else vendors.weighting(tags, protocol)
        frame = Frame(
            file,
            index,
            (0, 0),
            protocol,
            tags.numbers(fields.POSITION),
            b,
            direction,
            averages.get(b) if b in averages else tags.number(fields.AVERAGES),
            _time_of_day(tags),
            vendors.elapsed(tags, vendor),
            (
                tags.number(fields.TEMPORAL_INDEX) or tags.number(fields.TEMPORAL_POSITION) or 0,
                tags.number(fields.ACQUISITION_NUMBER) or 0,
                vendors.volume_number(tags, vendor),
                tags.number(fields.INSTANCE_NUMBER) or 0,
            ),
            vendors.scale(tags, vendor),
        )
        frames = [frame] if tiling is None else _tiles(frame, tags, tiling)
        if not protocol.unusable and any(len(frame.position) != 3 for frame in frames):
            raise InputError("it does not say where its image lies")
        return frames

    def _shared_by(self, tags: Tags, file: File) -> _Shared:
        found = map(tags.elements.get, _PROTOCOL_TAGS)
        key = tuple([element and element.value for element in found])
        if key not in self._shared:
            protocol = _protocol(tags, file.layout)
            tiling = None if protocol.unusable else self._tiling(tags, file, protocol)
            if tiling:
                plane = protocol.plane._replace(rows=tiling.rows, columns=tiling.columns)
                protocol = replace(protocol, plane=plane)
            self._shared[key] = _Shared(protocol, tiling, vendors.protocol_averages(tags, protocol))
        return self._shared[key]

    def _tiling(self, tags: Tags, file: File, protocol: Protocol) -> Tiling | None:
        key = (protocol.series, protocol.plane, protocol.image_type, tags.raw(vendors.SIEMENS_MOSAIC_COUNT))
        if key not in self._tilings:
            self._tilings[key] = tiling_of(tags, file, protocol.image_type)
        return self._tilings[key]


def _file(path: Path, header: Header) -> File:
    tags = header.tags
    pixels = tags.elements.get(fields.PIXEL_DATA.tag)
    if pixels is None:
        raise InputError("it is cut short, or has no pixels")
    layout = _layout(header.syntax, *map(tags.number, _LAYOUT_FIELDS))
    fault = None
    if pixels.length != UNDEFINED_LENGTH:
        needed = layout.frames * layout.rows * layout.columns * layout.dtype.itemsize
        if min(pixels.length, header.size - pixels.value_tell) < needed:
            fault = "it is cut short, or holds fewer pixels than its header says"
    as_stored = header.syntax in _UNCOMPRESSED and pixels.length != UNDEFINED_LENGTH
    return File(path, tags.text(fields.INSTANCE_UID), layout, pixels.value_tell if as_stored else None, fault)


@functools.lru_cache(maxsize=256)
def _layout(syntax: str, *numbers: float | None) -> Layout:
    frames, rows, columns, bits, bits_stored, signed = (int(number or 0) for number in numbers)
    frames = frames or 1
    if min(frames, rows, columns) < 1 or bits not in (8, 16, 32):
        raise InputError("its header gives no usable image size or pixel type")
    if max(rows, columns) > MAX_IMAGE_SIDE or frames > min(
        MAX_FRAMES_PER_FILE, MAX_VOXELS / (rows * columns)
    ):
        raise InputError(
            f"it declares {frames:,} × {columns:,} × {rows:,} pixels, past the limit of {MAX_IMAGE_SIDE:,} "
            f"a side, {MAX_FRAMES_PER_FILE:,} frames or {MAX_VOXELS:,} in all"
        )
    dtype = np.dtype(f"{'>' if syntax == ExplicitVRBigEndian else '<'}{'i' if signed else 'u'}{bits // 8}")
    return Layout(syntax, frames, rows, columns, dtype, min(bits_stored or bits, bits))


def _protocol(tags: Tags, layout: Layout) -> Protocol:
    vendor, number = vendors.vendor_of(tags), tags.number(fields.SERIES_NUMBER)
    sequence = tags.text(fields.SEQUENCE_NAME) or tags.text(fields.PULSE_SEQUENCE_NAME)
    if vendor == vendors.SIEMENS:
        sequence = tags.text(vendors.SIEMENS_XA_SEQUENCE) or sequence
    words, description = purpose.image_type(tags, vendor), _words(tags, fields.DESCRIPTION)
    plane = Plane(tags.numbers(fields.ORIENTATION), tags.numbers(fields.PIXEL_SPACING), *layout[2:4])
    unusable = purpose.why_unusable(tags, words, sequence, description)
    if (tags.number(fields.SAMPLES) or 1) > 1:
        unusable = unusable or "colour images"
    if not _is_sound(plane):
        if not unusable and "SECONDARY" not in words:
            raise InputError("it gives no usable orientation or pixel spacing")
        unusable, plane = unusable or "images with no place in the patient", Plane((), (), 0, 0)
    scanning = tags.text(fields.SCANNING_SEQUENCE).split("\\") + ["EP"] * (
        tags.text(fields.ECHO_PLANAR) == "YES"
    )
    return Protocol(
        series=Series(
            (tags.text(fields.PATIENT_ID), _words(tags, fields.PATIENT_NAME).rstrip("^")),
            tags.text(fields.STUDY_UID),
            tags.text(fields.SERIES_UID),
            None if number is None else int(number),
        ),
        vendor=vendor,
        study_date=tags.text(fields.STUDY_DATE),
        frame_of_reference=tags.text(fields.FRAME_OF_REFERENCE),
        description=description,
        name=_words(tags, fields.PROTOCOL_NAME),
        sequence=sequence,
        image_type=words,
        scanning=frozenset(word.strip() for word in scanning) - {""},
        plane=plane,
        slice_spacing=abs(tags.number(fields.SLICE_SPACING) or tags.number(fields.SLICE_THICKNESS) or 0)
        or None,
        te=tags.number(fields.EFFECTIVE_ECHO_TIME) or tags.number(fields.ECHO_TIME) or None,
        tr=tags.number(fields.REPETITION_TIME) or None,
        flip_angle=tags.number(fields.FLIP_ANGLE) or None,
        unusable=unusable,
    )


def _is_sound(plane: Plane) -> bool:
    if len(plane.orientation) != 6 or len(plane.spacing) != 2 or min(plane.spacing) <= 0:
        return False
    axes = np.reshape(plane.orientation, (2, 3))
    return bool(np.abs(axes @ axes.T - np.eye(2)).max() < 0.05)


def _words(tags: Tags, name: Field) -> str:
    """Text that people typed, in the file's character set and safe to print on one line."""
    raw = tags.raw(name)
    if raw.isascii() and b"\x1b" not in raw:
        text = raw.decode()
    else:
        text = decode_bytes(raw, convert_encodings(tags.text(fields.CHARACTER_SET).split("\\")), {0x5E})
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()


def _time_of_day(tags: Tags) -> float | None:
    """Dates are left aside: anonymisers blank or shift them, and scanners hold them past midnight."""
    stamp = (tags.raw(fields.FRAME_DATETIME) or tags.raw(fields.FRAME_REFERENCE_DATETIME))[8:]
    time = _TIME_OF_DAY.match(
        stamp or tags.raw(fields.ACQUISITION_TIME) or tags.raw(fields.ACQUISITION_DATETIME)[8:]
    )
    return time and 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])


def _tiles(whole: Frame, tags: Tags, tiling: Tiling) -> list[Frame]:
    places: list[tuple[Vector, float | None]]
    if "VFRAME" in whole.protocol.image_type:
        places = [
            (tile.numbers(fields.POSITION), _time_of_day(tile)) for tile in tags.items(vendors.UIH_TILES)
        ]
    else:
        places = [(position, None) for position in mosaic_positions(tags, whole.file, whole.protocol, tiling)]
    if len(places) != tiling.slices:
        raise InputError(f"it holds {len(places)} slices, and others in its series {tiling.slices}")
    return [
        replace(whole, corner=tiling.corner(n), position=position, time=time or whole.time, note=tiling.note)
        for n, (position, time) in enumerate(places)
    ]
