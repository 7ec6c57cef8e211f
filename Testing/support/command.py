"""Runs the `oncomri` command and reads what it wrote."""

import csv
import json

import numpy as np
import SimpleITK as sitk
from click.testing import CliRunner

from oncomri import io
from oncomri.cli import main


def run(*arguments, status=0):
    """The command's output. Any exception but a clean exit fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def read_map(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def read_record(folder):
    return json.loads((folder / "settings.json").read_text("utf-8"))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def write_labels(path, masks, grid):
    """A label map that numbers the masks from 1."""
    labels = np.zeros(masks[0].shape, np.uint8)
    for label, mask in enumerate(masks, 1):
        labels[mask] = label
    io.write_map(path, labels, grid)
    return path
