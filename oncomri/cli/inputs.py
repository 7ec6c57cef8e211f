"""Reads what the analyses' common options name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oncomri import io
from oncomri.cli import shared
from oncomri.masks import find_name
from oncomri.series import DCESeries, DWISeries


def diffusion(
    path: Path, exam: int | None, bvalues: np.ndarray | None, averages: np.ndarray | None
) -> DWISeries:
    with shared.step("Reading") as progress:
        dwi = io.read_dwi(path, exam=exam, bvalues=bvalues, progress=progress)
    return dwi if averages is None else replace(dwi, averages=averages)


def masks(path: Path | None, names: Sequence[str], series: DWISeries | DCESeries) -> dict[str, np.ndarray]:
    """The named segments, or all."""
    return io.read_segments(path, series.ijk_to_ras, series.shape, names) if path else {}


def masks_and_helper(
    path: Path | None, names: Sequence[str], helper: str | None, series: DWISeries | DCESeries
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """The segments to measure, and apart from them the one that only serves the fit."""
    found = masks(path, [*names, helper] if helper and names else names, series)
    return found, found.pop(find_name(helper, found)) if helper else None
