"""A scene that the application saved in format 1, with a small result of each module."""

from pathlib import Path

import numpy as np
import pytest
import slicer
from support import panels

from oncomri.scene import volumes

pytestmark = pytest.mark.application


@pytest.fixture(autouse=True)
def scene():
    slicer.util.loadScene(str(Path(__file__).with_name("scene-format-1.mrb")))


def test_its_sliders_work():
    panel = panels.open_panel("NiceDWI")
    assert panel.ui.bcSlider.value == 1400
    result = panel.logic.getResult()
    np.testing.assert_allclose(
        volumes.array(panel.logic.setContrast(0, 1000)).max(),
        np.exp(-1000 * result.fit.adc[result.fit.tissue].min()),
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("module", "setting", "value"),
    [
        ("IVIMFit", "method", "free"),
        ("LesionCoreROI", "cut", 1.3e-3),
        ("DCEHeterogeneity", "haematocrit", 0.4),
    ],
)
def test_its_settings_give_its_table_again(module, setting, value):
    panel = panels.open_panel(module)
    stored = panel.logic.getColumns()
    assert getattr(panel.logic.getParameterNode(), setting) == value
    panels.click(panel, panel.ui.fitButton)
    again = panel.logic.getColumns()
    assert again["Segment"] == stored["Segment"] != []
    assert list(again.values())[1] == pytest.approx(list(stored.values())[1], rel=0.05)
