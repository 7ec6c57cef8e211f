"""T1, contrast agent concentration and the Tofts models. docs/dce-methods.md has the methods."""

from oncomri.dce.arterial import INPUTS
from oncomri.dce.bolus import LONGEST_INTERVAL
from oncomri.dce.dynamics import BLOOD_T1
from oncomri.dce.enhancement import ENHANCING_RULES
from oncomri.dce.fitting import DEFAULT_DOSE, DEFAULT_HAEMATOCRIT, Fitter, fit
from oncomri.dce.kinetics import MODELS, ToftsFit, fit_tofts
from oncomri.dce.model import parker, tofts
from oncomri.dce.result import QUANTITIES, DCEFit
from oncomri.dce.segments import segment_table
from oncomri.dce.spgr import DEFAULT_RELAXIVITY, concentration, spgr_signal
from oncomri.dce.t1 import T1Fit, fit_t1

__all__ = [
    "BLOOD_T1",
    "DEFAULT_DOSE",
    "DEFAULT_HAEMATOCRIT",
    "DEFAULT_RELAXIVITY",
    "ENHANCING_RULES",
    "INPUTS",
    "LONGEST_INTERVAL",
    "MODELS",
    "QUANTITIES",
    "DCEFit",
    "Fitter",
    "T1Fit",
    "ToftsFit",
    "concentration",
    "fit",
    "fit_t1",
    "fit_tofts",
    "parker",
    "segment_table",
    "spgr_signal",
    "tofts",
]
