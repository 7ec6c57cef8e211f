"""Starts the Slicer that ONCOMRI_SLICER names, with this clone's modules."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODULE_FOLDERS = sorted(path.parent for path in ROOT.glob("*/CMakeLists.txt"))
EXECUTABLE = os.environ.get("ONCOMRI_SLICER")
# The application has its `slicer` loaded before any test; the host loads one later.
IN_SLICER = hasattr(sys.modules.get("slicer"), "app")


def run_script(script, timeout=3600, **variables):
    """Run a Python script in the application, on a virtual screen if there is no display."""
    command = [EXECUTABLE, "--no-splash", "--testing", "--additional-module-paths", *MODULE_FOLDERS]
    command += ["--python-script", script]
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24", *command]
    # Those of this interpreter, and the host's, would mislead Slicer's own Python and Qt.
    ours = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "QT_QPA_PLATFORM", "PYTEST_CURRENT_TEST")
    environment = {name: value for name, value in os.environ.items() if name not in ours} | variables
    return subprocess.run(
        command,
        env=environment,
        timeout=timeout,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
