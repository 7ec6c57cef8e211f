"""Quantitative cancer MRI. The science needs no Slicer; see docs/architecture.md."""

from oncomri.errors import Cancelled, InputError
from oncomri.io import read_dce, read_dwi
from oncomri.series import DCESeries, DWISeries

__version__ = "0.1.0"
__all__ = ["Cancelled", "DCESeries", "DWISeries", "InputError", "read_dce", "read_dwi"]
