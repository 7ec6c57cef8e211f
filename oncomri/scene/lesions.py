"""Lesions in the scene: their ROIs as drawn, and their core, periphery and VOI in one direction."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import slicer

from oncomri import lesion
from oncomri.adc.result import ADC
from oncomri.lesion.several import PARTS, part_masks
from oncomri.maps import Quantity
from oncomri.scene import frames, nodes, results, segments, views, volumes
from oncomri.scene.nodes import Node

GROUP = "Lesion"
OUTLINE_EVENTS = (
    slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent,
    slicer.vtkMRMLMarkupsNode.PointEndInteractionEvent,
    slicer.vtkMRMLMarkupsNode.PointRemovedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)
_OUTLINES = "Lesion.outlines"
# Red and blue are the paper's.
_PART_COLOURS = ((0.9, 0.1, 0.1), (0.1, 0.35, 0.95), (1.0, 0.75, 0.1), (0.35, 0.85, 0.85))
_VOI_COLOUR = (0.35, 0.75, 0.35)
_AUGMENTED = Quantity("auadc", "auADC", "")
# In widths of the lesion.
_CAMERA_DISTANCE = 6
# mm
_LEAST_VIEW = 100

Roi = Callable[[], np.ndarray]
"""Brings a drawing to the exam's grid, on any thread."""


def outlines(exam: Node | None) -> list[Node]:
    return nodes.all_owned(exam, _OUTLINES)


def add_outline(exam: Node, curve: Node) -> None:
    if curve not in outlines(exam):
        nodes.own_also(exam, _OUTLINES, curve)


def is_closed(curve: Node) -> bool:
    return bool(curve.GetNumberOfDefinedControlPoints() >= 3)


def outline_roi(curve: Node, exam: Node, rule: str) -> Roi | None:
    """None while the curve has too few points to enclose anything."""
    if not is_closed(curve):
        return None
    volume = frames.reference(exam)
    to_volume, world = volumes.transform(None, volume), curve.GetCurvePointsWorld()
    points = [to_volume.TransformPoint(world.GetPoint(n)) for n in range(world.GetNumberOfPoints())]
    grid = volumes.ijk_to_ras(volume), volumes.array(volume).shape[:3]
    return lambda: lesion.roi_from_outline(points, *grid, rule)


def segment_roi(segmentation: Node, segment_id: str, exam: Node, rule: str) -> Roi | None:
    """None while the segment is empty."""
    volume = frames.reference(exam)
    drawn = segments.as_drawn(segmentation, segment_id, volume)
    grid = volumes.ijk_to_ras(volume), volumes.array(volume).shape[:3]
    return (lambda: lesion.roi_on_grid(*drawn, *grid, rule)) if drawn[0].any() else None


def store(exam: Node, found: Sequence[tuple[str, lesion.Lesion]], direction: int) -> None:
    """Draw the lesions into segmentations of the result's own."""
    volume = frames.reference(exam)
    masks = part_masks(found, direction, volumes.array(volume).shape[:3])
    flat = _emptied(
        exam, "parts", "core and periphery", {"SetVisibility3D": False, "SetVisibility2DOutline": False}
    )
    for name, colour, mask in zip(PARTS, _PART_COLOURS, masks, strict=True):
        segments.add(flat, name, colour, mask, volume)
    solid = _emptied(exam, "voi", "VOI", {"SetVisibility2D": False})
    for name, one in found:
        voi = one.vois[direction]
        segments.add(solid, name, _VOI_COLOUR, voi.mask, volume, [span.start for span in voi.box])
    if found:
        solid.CreateClosedSurfaceRepresentation()


def store_maps(exam: Node, maps: lesion.Maps, direction: int) -> None:
    """One pair of volumes serves every direction, and keeps its windows, so that stepping compares them."""
    adc, augmented = maps.of_direction(direction).values()
    pair = {ADC: adc, _AUGMENTED: augmented}
    method = "{}, b = {:g} and {:g}".format(maps.names[direction].lower(), *maps.bvalues)
    results.store_maps(exam, pair, maps.dwi.ijk_to_ras, method, group=GROUP, keep_windows=True)


def bring_into_view(exam: Node, found: lesion.Lesion) -> None:
    views.move_to(_centre(exam, found))
    views.zoom_to(_centre(exam, found), max(_CAMERA_DISTANCE * found.area**0.5, _LEAST_VIEW))
    aim_3d(exam, found)


def aim_3d(exam: Node, found: lesion.Lesion) -> None:
    views.aim_camera(_centre(exam, found), _CAMERA_DISTANCE * found.area**0.5)


def _centre(exam: Node, found: lesion.Lesion) -> tuple[float, ...]:
    return volumes.world_position(
        frames.reference(exam), [found.index_slice, *np.argwhere(found.roi).mean(axis=0)]
    )


def _emptied(exam: Node, key: str, title: str, first_look: Mapping[str, bool]) -> Node:
    is_new = results.part(exam, GROUP, key) is None
    node = results.part_or_new(exam, GROUP, key, "vtkMRMLSegmentationNode", title)
    segments.prepare(node, frames.reference(exam))
    if is_new:
        # The surface shows the very voxels that were joined, and smoothing would take longer than the search.
        node.GetSegmentation().SetConversionParameter("Smoothing factor", "0")
        for setter, value in first_look.items():
            getattr(node.GetDisplayNode(), setter)(value)
    node.GetSegmentation().RemoveAllSegments()
    return node
