"""What the views show, through their nodes. With no main window there are none, and nothing happens."""

from collections.abc import Sequence

import numpy as np
import slicer

from oncomri.masks import largest_slice
from oncomri.scene import layouts, nodes, volumes
from oncomri.scene.nodes import Node

STANDARD_VIEWS = ("Red", "Green", "Yellow")
_COMPARISON_GROUP = 74
# By view: its size in pixels, its field of view, and the extent that it was zoomed to.
_in_sight: dict[Node, tuple[tuple[int, ...], np.ndarray, np.ndarray] | None] = {}


def slice_node(name: str) -> Node | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def layers(name: str) -> Node | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def show_volume(volume: Node, overlay: Node | None = None, names: Sequence[str] = STANDARD_VIEWS) -> None:
    """Show `volume`, under an opaque `overlay`. A view that showed another is turned to it and fitted."""
    for name in names:
        view, composite = slice_node(name), layers(name)
        if view is None or composite is None:
            continue
        old_overlay = slicer.mrmlScene.GetNodeByID(composite.GetForegroundVolumeID() or "")
        if overlay or nodes.owned(old_overlay, "exam"):
            composite.SetForegroundVolumeID(overlay and overlay.GetID())
            composite.SetForegroundOpacity(composite.GetForegroundOpacity() or 1)
            # Slicer shows and hides a legend by itself only when the user picks the layer.
            for node in filter(None, (old_overlay, overlay)):
                if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node):
                    legend.Modified()
        old = slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "")
        composite.SetBackgroundVolumeID(volume.GetID())
        if not (volumes.has_voxels(old) and np.allclose(volumes.ijk_to_ras(old), volumes.ijk_to_ras(volume))):
            view.RotateToVolumePlane(volume)
            if logic := slicer.app.applicationLogic().GetSliceLogic(view):
                logic.FitSliceToBackground()
                logic.SnapSliceOffsetToIJK()
                bounds = [0.0] * 6
                logic.GetVolumeSliceBounds(volume, bounds)
                keep_in_sight(view, np.diff(bounds)[[0, 2]])


def zoom_to(ras: Sequence[float], width: float) -> None:
    """Centre the red view on a point, and show at least this many mm around it."""
    if view := slice_node("Red"):
        view.JumpSliceByCentering(*ras)
        keep_in_sight(view, np.full(2, width))


def keep_in_sight(view: Node, extent: np.ndarray) -> None:
    """Zoom to this width and height in mm, and again at each change of the view's size until the user zooms.

    A new layout resizes its views only later, and Slicer then crops what they showed.
    """
    if view not in _in_sight:
        view.AddObserver("ModifiedEvent", _on_view_changed)
    pixels = np.array(view.GetDimensions()[:2])
    field = pixels * (extent / pixels).max()
    _in_sight[view] = view.GetDimensions(), field, extent
    view.SetFieldOfView(*field, view.GetFieldOfView()[2])


def _on_view_changed(view: Node, _event: str) -> None:
    if kept := _in_sight[view]:
        size, field, extent = kept
        if view.GetDimensions() != size:
            keep_in_sight(view, extent)
        elif not np.allclose(view.GetFieldOfView()[:2], field):
            _in_sight[view] = None


def show_side_by_side(background: Node, overlays: dict[str, Node]) -> None:
    """A linked view for each overlay, labelled with its key, all at the place of the red view."""
    layouts.use(layouts.comparison(len(overlays)))
    for name, (label, overlay) in zip(layouts.COMPARISON_VIEWS, overlays.items(), strict=False):
        view, composite, red = slice_node(name), layers(name), slice_node("Red")
        if view and composite and red:
            first_time = composite.GetBackgroundVolumeID() != background.GetID()
            show_volume(background, overlay, [name])
            if first_time:
                view.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
                view.UpdateMatrices()
            view.SetViewGroup(_COMPARISON_GROUP)
            view.SetLayoutLabel(label)
            composite.SetLinkedControl(True)
            composite.SetHotLinkedControl(True)


def show_chart(chart: Node | None) -> None:
    if view := slicer.mrmlScene.GetSingletonNode(layouts.PLOT_VIEW, "vtkMRMLPlotViewNode"):
        view.SetPlotChartNodeID(chart and chart.GetID())


def show_table(table: Node | None) -> None:
    if view := slicer.mrmlScene.GetSingletonNode(layouts.TABLE_VIEW, "vtkMRMLTableViewNode"):
        view.SetTableNodeID(table and table.GetID())


def move_to(ras: Sequence[float]) -> None:
    """Move the standard slice views to a point in world coordinates."""
    for view in filter(None, map(slice_node, STANDARD_VIEWS)):
        view.JumpSliceByOffsetting(*ras)


def bring_into_view(volume: Node, mask: np.ndarray) -> None:
    """Move the slices to the middle of the mask's largest cross-section."""
    index = largest_slice(mask)
    move_to(volumes.world_position(volume, [index, *np.argwhere(mask[index]).mean(axis=0).round()]))


def aim_camera(ras: Sequence[float], distance: float) -> None:
    """Look at a point in the first 3D view, from the side that it looks from now."""
    if node := slicer.mrmlScene.GetSingletonNode("1", "vtkMRMLCameraNode"):
        camera = node.GetCamera()
        position = np.subtract(ras, distance * np.array(camera.GetDirectionOfProjection()))
        camera.SetFocalPoint(*ras)
        camera.SetPosition(*position)
        node.ResetClippingRange()


def jump_to(ras: Sequence[float]) -> None:
    """As `move_to`, and mark the point with the crosshair."""
    move_to(ras)
    if mark := crosshair():
        mark.SetCrosshairRAS(*ras)
        if mark.GetCrosshairMode() == mark.NoCrosshair:
            mark.SetCrosshairMode(mark.ShowSmallBasic)


def crosshair() -> Node | None:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")


def mouse_position() -> list[float] | None:
    """The world position under the mouse, if that is in a view."""
    ras, mark = [0.0] * 3, crosshair()
    return ras if mark and mark.GetCursorPositionRAS(ras) else None
