"""Segments as masks on a volume's grid, and masks as segments."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from oncomri.errors import InputError
from oncomri.grids import bounding_box, cropped_grid, resample_mask
from oncomri.scene import nodes, volumes
from oncomri.scene.nodes import Node

MOVED_EVENT = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
CONTENT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
    MOVED_EVENT,
)
_LABELMAP = "Binary labelmap"


def find_segmentation(node_or_name: Node | str) -> Node:
    node = nodes.find("segmentation", node_or_name)
    if not node.IsA("vtkMRMLSegmentationNode"):
        raise InputError(f"'{node.GetName()}' is not a segmentation.")
    return node


def names(segmentation: Node) -> dict[str, str]:
    """The name of each segment, by its ID."""
    segments = segmentation.GetSegmentation()
    return {segment_id: segments.GetSegment(segment_id).GetName() for segment_id in segments.GetSegmentIDs()}


def find_segment(segmentation: Node, name_or_id: str) -> str:
    known = names(segmentation)
    matches = [name_or_id] if name_or_id in known else [i for i, name in known.items() if name == name_or_id]
    if len(matches) != 1:
        raise InputError(
            f"'{segmentation.GetName()}' has {len(matches) or 'no'} segments named '{name_or_id}'. "
            f"It holds: {', '.join(known.values()) or 'nothing'}."
        )
    return matches[0]


def tag(segmentation: Node, segment_id: str, name: str) -> str:
    value = vtk.reference("")
    segmentation.GetSegmentation().GetSegment(segment_id).GetTag(name, value)
    return str(value)


def mask(segmentation: Node, segment: str, volume: Node) -> np.ndarray:
    """The voxels of `volume` that the segment covers by half or more, through both nodes' transforms."""
    drawn = as_drawn(segmentation, segment, volume)
    return resample_mask(*drawn, volumes.ijk_to_ras(volume), volumes.array(volume).shape[:3])


def as_drawn(segmentation: Node, segment: str, volume: Node) -> tuple[np.ndarray, np.ndarray]:
    """The segment's own voxels, and their grid in the coordinates of `volume`."""
    image = _labelmap(segmentation, find_segment(segmentation, segment))
    if image.IsEmpty() or not image.GetPointData().GetScalars():
        return np.zeros((1, 1, 1), bool), np.eye(4)
    to_volume = volumes.linear_transform(segmentation, volume)
    if to_volume is None:
        bend = volumes.transform(segmentation, volume)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, bend)
        to_volume = np.eye(4)
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    grid = slicer.util.arrayFromVTKMatrix(matrix)
    grid[:3, 3] += grid[:3, :3] @ image.GetExtent()[::2]
    return volumes.image_array(image) > 0, to_volume @ grid


def fingerprint(segmentation: Node | None, segment: str, volume: Node) -> object:
    """Changes when this segment does, but not when another in its layer is edited."""
    known = names(segmentation) if segmentation else {}
    if segment not in known and list(known.values()).count(segment) != 1:
        return None
    drawn, grid = as_drawn(segmentation, segment, volume)
    if not drawn.any():
        return []
    box = bounding_box(drawn)
    return [*drawn[box].shape, zlib.crc32(drawn[box].tobytes()), rounded(cropped_grid(grid, box))]


def rounded(mm: np.ndarray) -> list[Any]:
    """The same before and after saving. The offset keeps values such as 89.84375 off a tie."""
    return list((mm + np.pi * 1e-5).round(3).tolist())


def _labelmap(segmentation: Node, segment_id: str) -> Node:
    """A copy of one segment's labelmap. The user's segmentation gains no representation."""
    if not segmentation.GetSegmentation().ContainsRepresentation(_LABELMAP):
        original, segmentation = segmentation, slicer.vtkMRMLSegmentationNode()
        segmentation.GetSegmentation().DeepCopy(original.GetSegmentation())
        if not segmentation.CreateBinaryLabelmapRepresentation():
            raise InputError(f"Slicer cannot turn '{original.GetName()}' into a labelmap.")
    image = slicer.vtkOrientedImageData()
    segmentation.GetBinaryLabelmapRepresentation(segment_id, image)
    return image


def prepare(segmentation: Node, volume: Node) -> None:
    """Make a new segmentation ready for editing on the grid of `volume`."""
    volumes.follow(segmentation, volume)
    segmentation.CreateDefaultDisplayNodes()
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)


def add(
    segmentation: Node,
    name: str,
    colour: Sequence[float] | None,
    inside: np.ndarray,
    volume: Node,
    corner: Sequence[int] = (0, 0, 0),
) -> str:
    """Add a mask on the grid of `volume` as a segment in a layer of its own, and return its ID.

    A cropped mask starts at `corner` (k, j, i).
    """
    box = bounding_box(inside) if inside.any() else (slice(0, 1),) * 3
    image = slicer.vtkOrientedImageData()
    image.ShallowCopy(volumes.new_image(inside[box].shape, np.dtype(np.uint8)))
    volumes.image_array(image)[...] = inside[box]
    extent = [(at + span.start, at + span.stop - 1) for span, at in zip(box, corner, strict=True)]
    image.SetExtent(*np.ravel(extent[::-1]).tolist())
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(volumes.ijk_to_ras(volume)))
    if volume.GetTransformNodeID() != segmentation.GetTransformNodeID():
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(
            image, volumes.transform(volume, segmentation)
        )
    look = (name,) if colour is None else (name, colour)
    return str(segmentation.AddSegmentFromBinaryLabelmapRepresentation(image, *look))
