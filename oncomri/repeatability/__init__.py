"""Statistics of repeated measurements: do these tumours differ, and is this change real?

After Notley et al., "Reliability of Tumour Classification from Multi-Dimensional DCE-MRI Variables using
Data Transformations". docs/repeatability.md lists the departures from that paper.
"""

from oncomri.repeatability.agreement import pooled_wcv, wcv
from oncomri.repeatability.analysis import Analysis, analyse
from oncomri.repeatability.change import Change, assess_change
from oncomri.repeatability.model import NoiseModel, fit_noise
from oncomri.repeatability.pairs import Pairs, read_pairs
from oncomri.repeatability.power import MIN_PAIRS, PowerFit, fit_power

__all__ = [
    "MIN_PAIRS",
    "Analysis",
    "Change",
    "NoiseModel",
    "Pairs",
    "PowerFit",
    "analyse",
    "assess_change",
    "fit_noise",
    "fit_power",
    "pooled_wcv",
    "read_pairs",
    "wcv",
]
