"""The core and periphery of a breast lesion on directional DWI, and a classifier made from them.

docs/lesion-methods.md gives the method, and its departures from the paper.
"""

from oncomri.lesion.analysis import CUT_RANGE, DEFAULT_CUT, LARGEST_STUDIED_AREA, Lesion, analyse
from oncomri.lesion.classifier import Classifier
from oncomri.lesion.cohort import lesion_table
from oncomri.lesion.directional import Maps
from oncomri.lesion.evaluation import DEFAULT_REPEATS, MAX_REPEATS, Evaluation, evaluate
from oncomri.lesion.readers import Agreement, agreement_table, compare_readers
from oncomri.lesion.roc import ROC
from oncomri.lesion.roi import ROI_RULES, roi_from_outline, roi_on_grid
from oncomri.lesion.search import VOI

__all__ = [
    "CUT_RANGE",
    "DEFAULT_CUT",
    "DEFAULT_REPEATS",
    "LARGEST_STUDIED_AREA",
    "MAX_REPEATS",
    "ROC",
    "ROI_RULES",
    "VOI",
    "Agreement",
    "Classifier",
    "Evaluation",
    "Lesion",
    "Maps",
    "agreement_table",
    "analyse",
    "compare_readers",
    "evaluate",
    "lesion_table",
    "roi_from_outline",
    "roi_on_grid",
]
