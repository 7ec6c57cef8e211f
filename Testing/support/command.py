"""Runs the `oncomri` command and reads what it wrote."""

import json

import SimpleITK as sitk
from click.testing import CliRunner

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
