import ast
import subprocess
import sys
from pathlib import Path

import pytest

import oncomri

ROOT = Path(oncomri.__file__).parent
OUTER = {"io", "report", "scene", "ui", "cli"}
SLICER, QT = {"slicer", "vtk", "DICOMLib", "SampleData"}, {"qt", "ctk"}
ALLOWED = {
    "io": {"io"},
    "report": {"report", "io"},
    "scene": {"scene", "report", "io"} | SLICER,
    "ui": {"ui", "scene", "report", "io"} | SLICER | QT,
    "cli": {"cli", "report", "io"},
    "__init__.py": {"io"},
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + name.name).removeprefix("oncomri.").split(".")[0] for name in node.names)


def test_imports_point_towards_the_science():
    for file in ROOT.rglob("*.py"):
        allowed = ALLOWED.get(file.relative_to(ROOT).parts[0], set())
        assert not set(imported(file)) & (OUTER | SLICER | QT) - allowed, file


@pytest.mark.parametrize(("module", "needs"), [("oncomri", set()), ("oncomri.cli", {"click", "tqdm"})])
def test_importing_loads_nothing_heavy(module, needs):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT.parent).split()
    heavy = {
        "scipy",
        "pydicom",
        "SimpleITK",
        "matplotlib",
        "jinja2",
        "openpyxl",
        "distributed",
        "click",
        "tqdm",
    }
    assert heavy.intersection(loaded) == needs
