"""Real scanner files and reference data, which lie beside the clone and are not part of it."""

import json
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_data(*parts):
    """The path of a file or folder under ../shared/data. Skips the test where it is absent."""
    path = SHARED_DATA.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"../shared/data/{'/'.join(parts)} is not on this machine")
    return path


def scanner_case(name):
    """The folder or file to read for a scanner case, and its expected values."""
    folder = shared_data("scanner", name)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    return folder / expected["input"], expected
