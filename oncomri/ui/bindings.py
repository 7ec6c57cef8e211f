"""How each kind of control carries a parameter's value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slicer.i18n import tr as _

from oncomri import io
from oncomri.ui.forms import Widget

_PROPERTIES = {
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QCheckBox": ("checked", "toggled(bool)"),
    "QComboBox": ("currentText", "currentTextChanged(QString)"),
}


@dataclass(frozen=True)
class Binding:
    signal: str
    read: Callable[[], Any]
    show: Callable[[Any], object]


def binding(control: Widget, example: Any, scale: float = 1) -> Binding:
    """For a parameter whose values are like `example`. The control shows a number times `scale`."""
    if control.inherits("qMRMLNodeComboBox"):
        return Binding("currentNodeChanged(vtkMRMLNode*)", control.currentNode, control.setCurrentNode)
    if isinstance(example, list):
        return _numbers(control)
    name, signal = _PROPERTIES[control.className()]

    def show(value: Any) -> None:
        value = value if scale == 1 else value * scale
        # Setting even the same value would undo what is half typed.
        if getattr(control, name) != value:
            setattr(control, name, value)

    def read() -> Any:
        value = getattr(control, name)
        return type(example)(value if scale == 1 else round(value / scale, 12))

    return Binding(signal, read, show)


def _numbers(edit: Widget) -> Binding:
    def read() -> list[float]:
        edit.modified = False
        return io.parse_numbers(edit.text, _("values typed")).tolist() if edit.text.strip() else []

    def show(values: list[float]) -> None:
        if not edit.modified:
            edit.text = " ".join(f"{value:.10g}" for value in values)

    return Binding("editingFinished()", read, show)
