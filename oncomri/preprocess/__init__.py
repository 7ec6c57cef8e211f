"""Denoising and motion correction, before a fit. docs/preprocessing.md gives the methods and their limits."""

from oncomri.preprocess.denoising import denoise
from oncomri.preprocess.pipeline import MOTION, prepare
from oncomri.preprocess.registration import register

__all__ = ["MOTION", "denoise", "prepare", "register"]
