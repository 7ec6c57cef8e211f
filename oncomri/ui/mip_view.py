"""The MIP view on screen: a click finds the hot spot, and a drag or the wheel turns the patient."""

from collections.abc import Callable

import numpy as np
import qt
import slicer

from oncomri.scene import mip
from oncomri.scene.nodes import Node

_CLICK_PIXELS = 4
_DEGREES_PER_PIXEL, _DEGREES_PER_NOTCH = 0.5, 10
# Above Slicer's own handlers, whose wheel would move the view off the projection's plane.
_PRIORITY = 10.0


class MipView:
    def __init__(self, on_click: Callable[[np.ndarray], object], on_turn: Callable[[float], object]) -> None:
        self._on_click, self._on_turn = on_click, on_turn
        self._interactor: Node = None
        self._view: Node = None
        self._tags: dict[str, int] = {}
        self._last_x: int | None = None
        self._dragged = False

    def attach(self) -> None:
        """Start listening, once the layout has made the view."""
        layouts = slicer.app.layoutManager()
        widget = layouts and layouts.sliceWidget(mip.VIEW)
        interactor = widget and widget.sliceView().interactor()
        if not interactor or interactor is self._interactor:
            return
        self.detach()
        widget.sliceView().setBackgroundColor(qt.QColor("white"))
        self._interactor, self._view = interactor, widget.mrmlSliceNode()
        for event in (
            "LeftButtonPress",
            "LeftButtonRelease",
            "MouseMove",
            "MouseWheelForward",
            "MouseWheelBackward",
        ):
            self._tags[f"{event}Event"] = interactor.AddObserver(f"{event}Event", self._handle, _PRIORITY)
        mip.fit_to_view()

    def detach(self) -> None:
        for tag in self._tags.values():
            self._interactor.RemoveObserver(tag)
        self._interactor, self._view, self._tags = None, None, {}

    def _handle(self, interactor: Node, event: str) -> None:
        x, y = interactor.GetEventPosition()
        plain = not (interactor.GetShiftKey() or interactor.GetControlKey())
        if event.startswith("MouseWheel"):
            if plain:
                self._on_turn(_DEGREES_PER_NOTCH if "Forward" in event else -_DEGREES_PER_NOTCH)
                interactor.GetCommand(self._tags[event]).SetAbortFlag(1)
        elif event == "LeftButtonPressEvent":
            mode = slicer.app.applicationLogic().GetInteractionNode()
            viewing = mode.GetCurrentInteractionMode() == mode.ViewTransform
            self._last_x, self._dragged = x if plain and viewing else None, False
        elif self._last_x is None:
            return
        elif event == "LeftButtonReleaseEvent":
            self._last_x = None
            if not self._dragged:
                self._on_click(np.array(self._view.GetXYToRAS().MultiplyPoint((x, y, 0, 1))[:3]))
        elif self._dragged or abs(x - self._last_x) > _CLICK_PIXELS:
            self._on_turn((self._last_x - x) * _DEGREES_PER_PIXEL)
            self._last_x, self._dragged = x, True
