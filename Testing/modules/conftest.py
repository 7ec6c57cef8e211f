"""These tests run in the host and, unchanged, in the Slicer application."""

import pytest
from support.slicer_process import IN_SLICER, MODULE_FOLDERS

if not IN_SLICER:
    from host import application

    application.start(MODULE_FOLDERS)

import slicer
from support import panels


@pytest.fixture(autouse=True)
def clean_scene_and_log():
    """Each test starts from an empty scene, and fails if anything logs a warning or an error."""
    first = slicer.app.errorLogModel().logEntryCount()
    yield
    panels.settle()
    slicer.mrmlScene.Clear()
    panels.settle()
    assert panels.problems_logged(first) == []
