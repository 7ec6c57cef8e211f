"""Synthetic exams with known truth."""

from oncomri.phantoms.pancreas import PancreasPhantom, pancreas
from oncomri.phantoms.whole_body import WholeBodyPhantom, whole_body

__all__ = ["PancreasPhantom", "WholeBodyPhantom", "pancreas", "whole_body"]
