"""Loads .ui files."""

from pathlib import Path
from typing import Any

import slicer

Widget = Any
"""A PythonQt widget; it has no type stubs."""


def load(path: str | Path, container: Widget) -> Any:
    """Add the form at `path`, or of that name beside this file, to `container`. Returns its named widgets."""
    form = slicer.util.loadUI(str(Path(__file__).parent / path))
    container.layout().addWidget(form)
    if form.inherits("qMRMLWidget"):
        form.setMRMLScene(slicer.mrmlScene)
    return slicer.util.childWidgetVariables(form)


def enable(control: Widget, waiting_for: str = "") -> None:
    """Enable a control, or disable it with a tooltip that says what it waits for."""
    if control.property("usualToolTip") is None:
        control.setProperty("usualToolTip", control.toolTip)
    control.enabled = not waiting_for
    control.toolTip = waiting_for or control.property("usualToolTip")
