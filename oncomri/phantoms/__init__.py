"""Synthetic exams with known truth."""

from oncomri.phantoms.whole_body import WholeBodyPhantom, whole_body

__all__ = ["WholeBodyPhantom", "whole_body"]
