"""Synthetic exams with known truth."""

from oncomri.phantoms.breast import BreastPhantom, breast, breast_cohort
from oncomri.phantoms.cohorts import DCECohort, dce_cohort, ivim_cohort
from oncomri.phantoms.liver import LiverPhantom, liver
from oncomri.phantoms.pancreas import PancreasPhantom, pancreas
from oncomri.phantoms.whole_body import WholeBodyPhantom, whole_body

__all__ = [
    "BreastPhantom",
    "DCECohort",
    "LiverPhantom",
    "PancreasPhantom",
    "WholeBodyPhantom",
    "breast",
    "breast_cohort",
    "dce_cohort",
    "ivim_cohort",
    "liver",
    "pancreas",
    "whole_body",
]
