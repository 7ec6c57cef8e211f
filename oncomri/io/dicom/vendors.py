"""Where each vendor puts the b-value, the gradient, the scaling and the clock."""

import functools
import re

import numpy as np

from oncomri.io.dicom import fields
from oncomri.io.dicom.model import NO_DIRECTION, Protocol, Vector, Weighting
from oncomri.io.dicom.siemens_csa import averages_by_b, csa_numbers
from oncomri.io.dicom.tags import Field, Tags

SIEMENS, GE, PHILIPS, CANON, UIH = "Siemens", "GE", "Philips", "Canon", "United Imaging"
# These write no b-value on an unweighted image.
OMIT_ZERO_B = (GE, CANON)

_MAKERS = {
    SIEMENS: "SIEMENS",
    GE: r"^GE|GEMS_",
    PHILIPS: "PHILIPS",
    CANON: "CANON|TOSHIBA",
    UIH: "UIH|UNITED IMAG",
}
_CREATORS = [Field(group << 16 | 0x10, "LO") for group in (0x0019, 0x0029, 0x0043, 0x2001, 0x2005, 0x700D)]

_SIEMENS_MR = b"SIEMENS MR HEADER"
_SIEMENS_B = Field(0x0019100C, "IS", _SIEMENS_MR)
_SIEMENS_DIRECTIONALITY = Field(0x0019100D, "CS", _SIEMENS_MR)
_SIEMENS_GRADIENT = Field(0x0019100E, "FD", _SIEMENS_MR)
_SIEMENS_B_MATRIX = Field(0x00191027, "FD", _SIEMENS_MR)
_SIEMENS_SERIES_HEADER = Field(0x00291020, "OB", b"SIEMENS CSA HEADER")
_SIEMENS_XA_PROTOCOL = Field(0x00211019, "OB", b"SIEMENS MR SDS 01")
SIEMENS_IMAGE_HEADER = Field(0x00291010, "OB", b"SIEMENS CSA HEADER")
SIEMENS_MOSAIC_COUNT = Field(0x0019100A, "US", _SIEMENS_MR)
SIEMENS_XA_IMAGE_TYPE = Field(0x00211175, "CS", b"SIEMENS MR SDI 02")
SIEMENS_XA_SEQUENCE = Field(0x00211177, "LO", b"SIEMENS MR SDI 02")

_GE_B = Field(0x00431039, "IS", b"GEMS_PARM_01")
_GE_GRADIENT = [Field(tag, "DS", b"GEMS_ACQU_01") for tag in (0x001910BB, 0x001910BC, 0x001910BD)]
_GE_TIMER = Field(0x0021105E, "DS", b"GEMS_RELA_01")
_GE_B_OFFSET = 1e9
_SHORTEST_DIFFUSION_TR = 200.0
GE_COMPONENT = Field(0x0043102F, "SS", b"GEMS_PARM_01")

_PHILIPS_MR = b"Philips MR Imaging DD 001"
_PHILIPS_B = Field(0x20011003, "FL", b"Philips Imaging DD 001")
_PHILIPS_DIRECTIONALITY = Field(0x20011004, "CS", b"Philips Imaging DD 001")
_PHILIPS_GRADIENT = [Field(tag, "FL", _PHILIPS_MR) for tag in (0x200510B0, 0x200510B1, 0x200510B2)]
_PHILIPS_SCALE_SLOPE = Field(0x2005100E, "FL", _PHILIPS_MR)
_PHILIPS_DYNAMIC_TIME = Field(0x200510A0, "FL", _PHILIPS_MR)
_PHILIPS_GRADIENT_NUMBER = Field(0x20051413, "IS", b"Philips MR Imaging DD 005")
PHILIPS_IMAGE_TYPE = Field(0x20051011, "CS", _PHILIPS_MR)

_UIH_IMAGE = b"Image Private Header"
_UIH_B = Field(0x00651009, "FD", _UIH_IMAGE)
_UIH_GRADIENT = Field(0x00651037, "FD", _UIH_IMAGE)
UIH_TILES = Field(0x00651051, "SQ", _UIH_IMAGE)

_SEQUENCE_B = re.compile(r"_b(\d+)(t|[prs]|#\d+)?$")
_COMMENT_B = re.compile(r"b=(\d+\.?\d*)(?:\((-?\d*\.?\d+), ?(-?\d*\.?\d+), ?(-?\d*\.?\d+)\))?")


def vendor_of(tags: Tags) -> str:
    """By the manufacturer or, if an anonymiser removed that, by the private blocks."""
    for field in (fields.MANUFACTURER, *_CREATORS):
        if vendor := _vendor_named(tags.text(field)):
            return vendor
    by_element = ((SIEMENS, _SIEMENS_B), (GE, _GE_B), (PHILIPS, _PHILIPS_B), (UIH, _UIH_B))
    unnamed = not tags.text(fields.MANUFACTURER) or tags.raw(_CREATORS[0]._replace(tag=0x00650010))
    return next((vendor for vendor, field in by_element if unnamed and tags.raw(field)), "")


@functools.lru_cache(maxsize=64)
def _vendor_named(name: str) -> str:
    return next((vendor for vendor, pattern in _MAKERS.items() if re.search(pattern, name.upper())), "")


def weighting(tags: Tags, protocol: Protocol) -> Weighting:
    b, direction = _standard_weighting(tags)
    if private := _PRIVATE_WEIGHTING.get(protocol.vendor):
        b, direction = private(tags, protocol, b, direction)
    if b is None or b < 0:
        return Weighting()
    if b == 0 or (direction and not any(direction)):
        direction = NO_DIRECTION
    return Weighting(round(b, 4), direction)


def _standard_weighting(tags: Tags) -> Weighting:
    b, directionality = tags.number(fields.B_VALUE), tags.text(fields.DIRECTIONALITY)
    if directionality == "ISOTROPIC":
        return Weighting(b, NO_DIRECTION)
    if directionality == "NONE" and b is None:
        return Weighting(0.0)
    direction = _vector(tags.numbers(fields.GRADIENT))
    if directionality == "BMATRIX" and not (direction and b is not None):
        matrix = tuple(tags.number(field) or 0.0 for field in fields.B_MATRIX)
        direction = direction or _main_axis(matrix)
        if b is None and any(matrix):
            b = matrix[0] + matrix[3] + matrix[5]
    return Weighting(b, direction)


def _siemens(tags: Tags, protocol: Protocol, b: float | None, direction: Vector | None) -> Weighting:
    if b is None:
        b = tags.number(_SIEMENS_B)
    if b is None:
        b = next(iter(csa_numbers(tags.raw(SIEMENS_IMAGE_HEADER), b"B_value")), None)
    if b is None and (named := _SEQUENCE_B.search(protocol.sequence)):
        b = float(named[1])
    if not b:
        return Weighting(b)
    if "TRACEW" in protocol.image_type or tags.text(_SIEMENS_DIRECTIONALITY) == "ISOTROPIC":
        return Weighting(b, NO_DIRECTION)
    return Weighting(
        b,
        direction
        or _vector(tags.numbers(_SIEMENS_GRADIENT))
        or _main_axis(tags.numbers(_SIEMENS_B_MATRIX))
        or _vector(csa_numbers(tags.raw(SIEMENS_IMAGE_HEADER), b"DiffusionGradientDirection")),
    )


def _ge(tags: Tags, protocol: Protocol, b: float | None, direction: Vector | None) -> Weighting:
    # Outside diffusion, these private elements are scratch space for the pulse sequence.
    spoiled = "GR" in protocol.scanning or (protocol.tr or np.inf) < _SHORTEST_DIFFUSION_TR
    if not b and (not spoiled or "EP" in protocol.scanning):
        private = tags.number(_GE_B)
        b = b if private is None else private
    if not b:
        return Weighting(b)
    b %= _GE_B_OFFSET
    logical = _components(tags, _GE_GRADIENT)
    if logical is None:
        return Weighting(b, direction)
    # A tensor scan with several shells states its highest b throughout, and shortens the gradient.
    length_squared = sum(component**2 for component in logical)
    if 0.03**2 < length_squared < 0.97**2:
        b = float(round(b * length_squared))
    return Weighting(b, direction or _from_logical_axes(logical, tags, protocol))


def _philips(tags: Tags, protocol: Protocol, b: float | None, direction: Vector | None) -> Weighting:
    if not b and (private := tags.number(_PHILIPS_B)) is not None:
        b = private
    if tags.text(_PHILIPS_DIRECTIONALITY) == "I":
        return Weighting(b, NO_DIRECTION)
    return Weighting(b, direction or _components(tags, _PHILIPS_GRADIENT))


def _canon(tags: Tags, protocol: Protocol, b: float | None, direction: Vector | None) -> Weighting:
    comment = _COMMENT_B.search(tags.text(fields.COMMENTS))
    if comment and b is None:
        b = float(comment[1])
    if comment and comment[2] and direction is None:
        phase, read, through = map(float, comment.groups()[1:])
        direction = _from_logical_axes((read, phase, through), tags, protocol)
    return Weighting(b, direction)


def _uih(tags: Tags, protocol: Protocol, b: float | None, direction: Vector | None) -> Weighting:
    effective, along_image = tags.number(_UIH_B), _vector(tags.numbers(_UIH_GRADIENT))
    if along_image and not direction:
        direction = _to_patient(along_image, protocol.plane.orientation)
    return Weighting(b if effective is None else effective, direction)


_PRIVATE_WEIGHTING = {SIEMENS: _siemens, GE: _ge, PHILIPS: _philips, CANON: _canon, UIH: _uih}


def _vector(values: Vector) -> Vector | None:
    return values if len(values) == 3 else None


def _components(tags: Tags, axes: list[Field]) -> Vector | None:
    return _vector(tuple(value for axis in axes for value in tags.numbers(axis)))


@functools.lru_cache(maxsize=1024)
def _main_axis(matrix: Vector) -> Vector | None:
    """The direction of a b-matrix given as xx, xy, xz, yy, yz, zz."""
    if len(matrix) != 6 or not any(matrix):
        return None
    strengths, axes = np.linalg.eigh(np.array(matrix)[[0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(3, 3))
    return tuple(axes[:, -1].tolist()) if strengths[-1] > 2 * strengths[-2] else NO_DIRECTION


def _from_logical_axes(gradient: Vector, tags: Tags, protocol: Protocol) -> Vector:
    """GE and older Canon software give gradients along the read, phase and slice axes."""
    read, phase, through = gradient
    along_i, along_j = (phase, -read) if tags.text(fields.PHASE_DIRECTION) == "ROW" else (read, phase)
    signs = _logical_signs(protocol.plane.orientation)
    along_image = (signs[0] * along_i, signs[1] * along_j, signs[2] * through)
    return _to_patient(along_image, protocol.plane.orientation)


@functools.lru_cache(maxsize=256)
def _logical_signs(orientation: Vector) -> tuple[int, int, int]:
    """For sagittal, coronal and axial slices, as dcm2niix has validated them."""
    normal = np.abs(np.cross(orientation[:3], orientation[3:]))
    return ((1, 1, -1), (-1, 1, 1), (-1, -1, 1))[int(np.argmax(normal))]


@functools.lru_cache(maxsize=4096)
def _to_patient(along_image: Vector, orientation: Vector) -> Vector:
    along_i, along_j = orientation[:3], orientation[3:]
    return tuple((along_image @ np.array([along_i, along_j, np.cross(along_i, along_j)])).tolist())


def scale(tags: Tags, vendor: str) -> tuple[float, float]:
    """The slope and intercept that make stored values comparable between images."""
    slope, intercept = tags.number(fields.SLOPE) or 1.0, tags.number(fields.INTERCEPT) or 0.0
    if vendor == PHILIPS and (scale_slope := tags.number(_PHILIPS_SCALE_SLOPE)):
        # Philips's rescale gives display values, whose own scale can change from image to image.
        return 1 / scale_slope, intercept / (slope * scale_slope)
    return slope, intercept


def elapsed(tags: Tags, vendor: str) -> float | None:
    """Seconds since the series began."""
    if vendor == PHILIPS and (seconds := tags.number(_PHILIPS_DYNAMIC_TIME)):
        return seconds
    for field in (fields.TRIGGER_TIME, fields.TRIGGER_DELAY):
        if (milliseconds := tags.number(field)) is not None:
            return milliseconds / 1000
    if vendor == PHILIPS:
        return tags.number(_PHILIPS_DYNAMIC_TIME)
    return tags.number(_GE_TIMER) if vendor == GE else None


def volume_number(tags: Tags, vendor: str) -> float:
    """Philips numbers its instances in no fixed order, but counts its gradients."""
    return (vendor == PHILIPS and tags.number(_PHILIPS_GRADIENT_NUMBER)) or 0.0


def protocol_averages(tags: Tags, protocol: Protocol) -> dict[float, float]:
    """A Siemens trace image repeats the highest number of averages at every b; the protocol has each."""
    if protocol.vendor != SIEMENS or "TRACEW" not in protocol.image_type:
        return {}
    return averages_by_b(tags.raw(_SIEMENS_SERIES_HEADER) or tags.raw(_SIEMENS_XA_PROTOCOL))
