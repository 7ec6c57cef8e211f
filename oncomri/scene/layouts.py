"""The arrangements of views. Saved scenes keep only a layout's number, so these numbers never change."""

from collections.abc import Sequence

import slicer

MIP, MAPS, LESION, FINDINGS = 7301, 7302, 7303, 7304
MIP_VIEW, PLOT_VIEW, TABLE_VIEW = "OncoMRI MIP", "OncoMRI plot", "OncoMRI table"
COMPARISON_VIEWS = tuple(f"OncoMRI comparison {n + 1}" for n in range(7))
# QEvent::MetaCall
_QUEUED_CALL = 43


def comparison(count: int) -> int:
    """The layout with this many slice views side by side."""
    return 7310 + count


def register() -> None:
    """Called as Slicer starts, before any scene can ask for one of these."""
    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if node and not node.IsLayoutDescription(MIP):
        for number, description in _descriptions().items():
            node.AddLayoutDescription(number, description)


def use(number: int) -> None:
    register()
    if node := slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode"):
        node.SetViewArrangement(number)
        # A new view's slider has queued a move to 0, which would undo whatever is set next.
        slicer.app.sendPostedEvents(None, _QUEUED_CALL)


def in_use(number: int) -> bool:
    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    return bool(node and node.GetViewArrangement() == number)


def _descriptions() -> dict[int, str]:
    red = _slice("Red", "R", "Axial", "#F34A33")
    others = _row([_slice("Green", "G", "Coronal", "#6EB04B"), _slice("Yellow", "Y", "Sagittal", "#EDD54C")])
    plot = _view("vtkMRMLPlotViewNode", PLOT_VIEW, viewlabel="P")
    table = _view("vtkMRMLTableViewNode", TABLE_VIEW, viewlabel="T")
    three_d = _view("vtkMRMLViewNode", "1", viewlabel="1")
    descriptions = {
        MIP: _row([_column([red, others], [550, 450]), _slice(MIP_VIEW, "MIP", "Coronal")]),
        MAPS: _column([_row([red, plot], [560, 440]), table], [780, 220]),
        LESION: _column([_row([red, _column([three_d, plot])], [600, 400]), table], [800, 200]),
        FINDINGS: _column([plot, table], [600, 400]),
    }
    views = [_slice(name, str(number), "Axial") for number, name in enumerate(COMPARISON_VIEWS, 1)]
    for count in range(1, len(views) + 1):
        across = 2 if count == 4 else min(count, 3)
        rows = [_row(views[:count][first : first + across]) for first in range(0, count, across)]
        if count == 7:
            descriptions[comparison(count)] = _column([*rows[:2], _row([views[6], table], [333, 667])])
        else:
            descriptions[comparison(count)] = _column([_column(rows), table], [750, 250])
    return descriptions


def _view(class_name: str, name: str, **properties: str) -> str:
    settings = "".join(f'<property name="{k}" action="default">{v}</property>' for k, v in properties.items())
    return f'<view class="{class_name}" singletontag="{name}">{settings}</view>'


def _slice(name: str, label: str, orientation: str, colour: str = "#8C8C8C") -> str:
    return _view("vtkMRMLSliceNode", name, orientation=orientation, viewlabel=label, viewcolor=colour)


def _row(parts: Sequence[str], sizes: Sequence[int] = (), direction: str = "horizontal") -> str:
    sized = zip(parts, sizes or [500] * len(parts), strict=True)
    items = "".join(f'<item splitSize="{size}">{part}</item>' for part, size in sized)
    return f'<layout type="{direction}" split="true">{items}</layout>'


def _column(parts: Sequence[str], sizes: Sequence[int] = ()) -> str:
    return _row(parts, sizes, "vertical")
