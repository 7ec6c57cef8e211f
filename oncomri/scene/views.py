"""Layouts and slice views, through their nodes. With no main window there are none, and nothing happens."""

from collections.abc import Sequence

import slicer

from oncomri.scene.nodes import Node

STANDARD_VIEWS = ("Red", "Green", "Yellow")
_STANDARD = {"Red": ("Axial", "#F34A33"), "Green": ("Coronal", "#6EB04B"), "Yellow": ("Sagittal", "#EDD54C")}


def slice_view(name: str, label: str = "", orientation: str = "Axial", colour: str = "#8C8C8C") -> str:
    """The layout XML of a slice view."""
    orientation, colour = _STANDARD.get(name, (orientation, colour))
    properties = {"orientation": orientation, "viewlabel": label or name[0], "viewcolor": colour}
    settings = "".join(f'<property name="{k}" action="default">{v}</property>' for k, v in properties.items())
    return f'<view class="vtkMRMLSliceNode" singletontag="{name}">{settings}</view>'


def split(direction: str, parts: Sequence[tuple[int, str]]) -> str:
    """The layout XML of (relative size, XML) parts in a "horizontal" or "vertical" row."""
    items = "".join(f'<item splitSize="{size}">{part}</item>' for size, part in parts)
    return f'<layout type="{direction}" split="true">{items}</layout>'


def register_layout(number: int, description: str) -> Node | None:
    """A saved scene keeps only the number of its layout, so modules register theirs as Slicer starts."""
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if layout and not layout.IsLayoutDescription(number):
        layout.AddLayoutDescription(number, description)
    return layout


def use_layout(number: int, description: str) -> None:
    layout = register_layout(number, description)
    if layout:
        layout.SetViewArrangement(number)


def slice_node(name: str) -> Node | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def layers(name: str) -> Node | None:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def show_volume(volume: Node, names: Sequence[str] = STANDARD_VIEWS) -> None:
    """Show `volume` in these views. Those that showed something else are turned to its slices and fitted."""
    for name in names:
        view, composite = slice_node(name), layers(name)
        if view and composite and composite.GetBackgroundVolumeID() != volume.GetID():
            composite.SetBackgroundVolumeID(volume.GetID())
            view.RotateToVolumePlane(volume)
            logic = slicer.app.applicationLogic().GetSliceLogic(view)
            if logic:
                logic.FitSliceToBackground()
                logic.SnapSliceOffsetToIJK()


def jump_to(ras: Sequence[float]) -> None:
    """Move the standard slice views, and the crosshair, to a point in world coordinates."""
    for view in filter(None, map(slice_node, STANDARD_VIEWS)):
        view.JumpSliceByOffsetting(*ras)
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    if crosshair:
        crosshair.SetCrosshairRAS(*ras)
        if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
            crosshair.SetCrosshairMode(crosshair.ShowSmallBasic)
