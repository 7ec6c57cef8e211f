"""Slicer runs this script, with a pytest that it borrows for the run."""

import json
import os
import sys

import slicer

sys.path.append(os.environ["ONCOMRI_PYTEST_FOLDER"])
import pytest

slicer.util.exit(int(pytest.main(json.loads(os.environ["ONCOMRI_PYTEST_ARGUMENTS"]))))
