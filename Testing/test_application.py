import importlib
import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import slicer_process

# All pure Python, so they run on Slicer's interpreter whatever its version.
PYTEST_AND_ITS_NEEDS = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")


def lend_pytest(folder):
    for name in PYTEST_AND_ITS_NEEDS + (("colorama",) if os.name == "nt" else ()):
        file = Path(importlib.util.find_spec(name).origin)
        if file.name == "__init__.py":
            shutil.copytree(file.parent, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(file, folder)


@pytest.mark.starts_slicer
def test_the_module_tests_pass_in_the_application(tmp_path, capsys):
    lend_pytest(tmp_path)
    results = tmp_path / "results.xml"
    arguments = [
        str(slicer_process.ROOT / "Testing" / "modules"),
        f"--junitxml={results}",
        "-q",
        "--capture=sys",
    ]
    arguments += [
        "-p",
        "no:faulthandler",
        "-p",
        "no:cacheprovider",
        "-k",
        os.environ.get("ONCOMRI_SLICER_TESTS", ""),
    ]
    run = slicer_process.run_script(
        slicer_process.ROOT / "Testing" / "support" / "pytest_in_slicer.py",
        ONCOMRI_PYTEST_FOLDER=str(tmp_path),
        ONCOMRI_PYTEST_ARGUMENTS=json.dumps(arguments),
    )
    if run.returncode or not results.exists():
        pytest.fail(f"Slicer ended with status {run.returncode}:\n{run.stdout}", pytrace=False)
    counts = ElementTree.parse(results).find("testsuite").attrib
    with capsys.disabled():
        print("\nIn Slicer: {tests} tests, {skipped} of them skipped.".format(**counts))
    assert int(counts["tests"]) > int(counts["skipped"])
    assert counts["failures"] == counts["errors"] == "0"
