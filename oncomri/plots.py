"""Plots described as data, for the scene and the report to draw."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# For the curves of a plot, in turn. They stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    x: np.ndarray
    y: np.ndarray
    points: bool = False


@dataclass(frozen=True, eq=False)
class Lines:
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]


@dataclass(frozen=True, eq=False)
class Surface:
    """`values[m, n]` lies at `y[m]`, `x[n]`. `diverging` gives colour limits around an ideal value."""

    title: str
    x_label: str
    y_label: str
    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    diverging: tuple[float, float] | None = None
    log_y: bool = False


Plot = Lines | Surface


def wrapped(title: str) -> str:
    """In lines that fit over a plot."""
    return textwrap.fill(title, 50)
