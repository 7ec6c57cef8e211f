"""Enhanced multi-frame files: each frame's functional groups, laid over the file's own elements."""

from collections.abc import Iterator
from typing import Any

from oncomri.io.dicom import fields
from oncomri.io.dicom.tags import Field, Tags, standard

_DIFFUSION = standard("MRDiffusionSequence")
_GROUPS = [
    standard(name + "Sequence")
    for name in (
        "CardiacSynchronization",
        "FrameContent",
        "MRAverages",
        "MREcho",
        "MRFOVGeometry",
        "MRImageFrameType",
        "MRTimingAndRelatedParameters",
        "PixelMeasures",
        "PixelValueTransformation",
        "PlaneOrientation",
        "PlanePosition",
    )
]
_INSIDE_DIFFUSION = [standard("DiffusionGradientDirectionSequence"), standard("DiffusionBMatrixSequence")]
_PRIVATE_GROUPS = [
    Field(0x2005140F, "SQ", b"Philips MR Imaging DD 005"),
    Field(0x002110FE, "SQ", b"SIEMENS MR SDS 01"),
    Field(0x002111FE, "SQ", b"SIEMENS MR SDI 02"),
]
# Where a classic image's elements go when an archive converts a series to one file.
_CONVERTED = [standard(f"Unassigned{kind}ConvertedAttributesSequence") for kind in ("Shared", "PerFrame")]


def frame_tags(tags: Tags) -> Iterator[Tags]:
    """The elements that apply to each frame. A classic file is its own single frame."""
    per_frame = tags.items(fields.PER_FRAME_GROUPS)
    if not per_frame:
        # Some classic files, split from enhanced ones, keep the diffusion group.
        yield tags.overlaid(_diffusion(tags)) if _DIFFUSION.tag in tags.elements else tags
        return
    for shared in tags.items(fields.SHARED_GROUPS):
        tags = tags.overlaid(_flattened(shared))
    for groups in per_frame:
        yield tags.overlaid(_flattened(groups))


def _flattened(groups: Tags) -> dict[int, Any]:
    # Philips's private group repeats standard elements with other values, such as a shifted position.
    private = _merged(groups, _PRIVATE_GROUPS)
    elements = {tag: element for tag, element in private.items() if tag & 0x10000}
    return elements | _merged(groups, _CONVERTED) | _merged(groups, _GROUPS) | _diffusion(groups)


def _diffusion(groups: Tags) -> dict[int, Any]:
    outer = _merged(groups, [_DIFFUSION])
    return outer | _merged(Tags(outer), _INSIDE_DIFFUSION)


def _merged(tags: Tags, sequences: list[Field]) -> dict[int, Any]:
    elements: dict[int, Any] = {}
    for sequence in sequences:
        if sequence.tag & 0x10000 == 0 or getattr(tags.element(sequence), "VR", "") in ("SQ", "UN", None):
            for item in tags.items(sequence):
                elements |= item.elements
    return elements
