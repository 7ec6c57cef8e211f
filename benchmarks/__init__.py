"""Each module here times one subject beside its peers: `python -m benchmarks [NAME ...]`."""

import sys
from pathlib import Path

# The benchmarks share the tests' plain versions of each method, their DICOM writer and their host.
sys.path.append(str(Path(__file__).parents[1] / "Testing"))
