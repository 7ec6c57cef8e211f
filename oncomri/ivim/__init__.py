"""Intravoxel incoherent motion: D, f, D* and S0, each with its uncertainty.

Gurney-Champion et al., PLoS ONE 13:e0194590 (2018). docs/ivim-methods.md lists the departures from it.
"""

from oncomri.body import find_body
from oncomri.ivim.comparison import Comparison, compare
from oncomri.ivim.fitting import DEFAULT_D_STAR, HIGHEST_B, METHODS, Fitter, fit
from oncomri.ivim.model import PRESETS, RELAXATIONS, Bounds, Relaxation, signal
from oncomri.ivim.result import QUANTITIES, IVIMFit
from oncomri.ivim.table import segment_table

__all__ = [
    "DEFAULT_D_STAR",
    "HIGHEST_B",
    "METHODS",
    "PRESETS",
    "QUANTITIES",
    "RELAXATIONS",
    "Bounds",
    "Comparison",
    "Fitter",
    "IVIMFit",
    "Relaxation",
    "compare",
    "find_body",
    "fit",
    "segment_table",
    "signal",
]
