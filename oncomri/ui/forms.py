"""Loads .ui files, and fills their controls."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

Widget = Any
"""A PythonQt widget; it has no type stubs."""

# About what fits across a narrow panel, and what a tick box takes of it.
_ROW_CHARACTERS, _TICK_CHARACTERS = 44, 4


def load(path: str | Path, container: Widget) -> Any:
    """Add the form at `path`, or of that name beside this file, to `container`. Returns its named widgets."""
    form = slicer.util.loadUI(str(Path(__file__).parent / path))
    container.layout().addWidget(form)
    controls = slicer.util.childWidgetVariables(form)
    for control in vars(controls).values():
        if control.inherits("qMRMLNodeComboBox") and not control.mrmlScene():
            control.setMRMLScene(slicer.mrmlScene)
    return controls


def say(label: Widget, text: str) -> None:
    """A label with nothing to say takes no room."""
    label.text, label.visible = text, bool(text)


def enable(control: Widget, waiting_for: str = "") -> None:
    """Enable a control, or disable it with a tooltip that says what it waits for."""
    before = control.property("waitingFor")
    if before == waiting_for:
        return
    if before is None:
        control.setProperty("usualToolTip", control.toolTip)
    control.setProperty("waitingFor", waiting_for)
    control.enabled = not waiting_for
    control.toolTip = waiting_for or control.property("usualToolTip")


def no_exam(exam: object) -> str:
    """What a control that needs an exam waits for."""
    return "" if exam else _("Open or pick an exam first.")


def offer(combo: Widget, choices: Sequence[str], current: str | None = None) -> None:
    """Make these the combo box's items, keeping its choice unless `current` is given."""
    current = combo.currentText if current is None else current
    if [combo.itemText(row) for row in range(combo.count)] != list(choices):
        combo.clear()
        combo.addItems(list(choices))
    combo.currentText = current


def list_ticks(listing: Widget, ticks: Sequence[tuple[str, Any, bool]]) -> None:
    """Fill a list that wraps across the panel with (text, value, ticked) items."""
    if listing.count == len(ticks) and listing.property("listed") == repr(ticks):
        return
    listing.setProperty("listed", repr(ticks))
    # Items are reused, because the one that was just clicked must outlive its signal.
    while listing.count > len(ticks):
        listing.takeItem(listing.count - 1)
    for row, (text, value, ticked) in enumerate(ticks):
        if row == listing.count:
            listing.addItem("")
        item = listing.item(row)
        item.setText(text)
        item.setData(qt.Qt.UserRole, value)
        item.setCheckState(qt.Qt.Checked if ticked else qt.Qt.Unchecked)
    rows = math.ceil(sum(len(text) + _TICK_CHARACTERS for text, *_rest in ticks) / _ROW_CHARACTERS)
    listing.setFixedHeight((listing.fontMetrics().height() + 6) * min(max(rows, 1), 3) + 4)


def ticked(listing: Widget, state: bool = True) -> list[Any]:
    """The values of the items that are ticked, or of those that are not."""
    items = (listing.item(row) for row in range(listing.count))
    return [item.data(qt.Qt.UserRole) for item in items if (item.checkState() == qt.Qt.Checked) == state]


def ask_to_open(beside: Widget, title: str, pattern: str) -> str:
    return str(qt.QFileDialog.getOpenFileName(beside, title, "", f"{pattern};;{_('All files')} (*)"))


def ask_to_save(beside: Widget, title: str, name: str) -> str:
    return str(qt.QFileDialog.getSaveFileName(beside, title, name, f"*{Path(name).suffix}"))
