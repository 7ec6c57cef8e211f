"""What holds for all four modules."""

import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import panels
from support.slicer_process import MODULE_FOLDERS, ROOT

NAMES = [folder.name for folder in MODULE_FOLDERS]
CONTROLS = ("Button", "Box", "Edit", "Slider", "Selector", "List")


@pytest.mark.parametrize("name", NAMES)
def test_the_self_test_passes(name):
    panel = panels.open_panel(name)
    getattr(sys.modules[name], f"{name}Test")().runTest()
    panels.settle(panel)
    assert panels.message(panel) == ""


@pytest.mark.parametrize("name", NAMES)
def test_the_sample_is_analysed_and_its_report_saved(name, tmp_path, monkeypatch):
    panel = panels.open_panel(name)
    assert not panel.export.ui.reportButton.enabled and "first" in panel.export.ui.reportButton.toolTip
    panel.logic.showSample()
    panels.settle(panel)
    assert panel.export.ui.reportButton.enabled and panels.message(panel) == ""
    if find_spec("matplotlib"):
        panels.answer_file_dialogs(monkeypatch, tmp_path / "report.html")
        panels.click(panel, panel.export.ui.reportButton)
        assert "data:image/png" in (tmp_path / "report.html").read_text("utf-8")


def test_every_control_has_a_tooltip():
    forms = [*ROOT.glob("*/Resources/UI/*.ui"), *ROOT.glob("oncomri/ui/*.ui")]
    widgets = [widget for form in forms for widget in ElementTree.parse(form).iter("widget")]
    widgets = [widget for widget in widgets if "SegmentEditor" not in widget.get("class")]
    controls = [
        w
        for w in widgets
        if any(kind in w.get("class") for kind in CONTROLS) and "Collapsible" not in w.get("class")
    ]
    assert len(controls) > 100
    assert [w.get("name") for w in controls if w.find("property[@name='toolTip']") is None] == []


def test_resources_share_one_folder_when_installed():
    names = [Path(*path.parts[-2:]) for path in ROOT.glob("*/Resources/*/*")]
    assert len(names) == len(set(names))
    assert all(Path("Icons", f"{name}.svg") in names for name in NAMES)
