"""Two readers: how well their drawings agree, and whether their cores agree better."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.lesion.analysis import Lesion
from oncomri.lesion.cohort import listed_rows, patients, refuse_cells, refuse_repeats
from oncomri.plots import Curve, Lines
from oncomri.tables import Columns, Table, split_unit

SUBSTANTIAL_DICE = 0.8


def agreement_table(pairs: Iterable[tuple[str, Lesion, Lesion]]) -> dict[str, list[Any]]:
    """A row for each lesion. The cores' Dice is the mean over directions.

    Readers whose index slices differ share no voxel, so both of their Dice coefficients are 0.
    """
    columns: dict[str, list[Any]] = {"Segment": [], "ROI Dice": [], "Core Dice": [], "Slices apart": []}
    for name, first, second in pairs:
        if not (
            first.core.shape == second.core.shape
            and first.bvalues == second.bvalues
            and np.allclose(first.ijk_to_ras, second.ijk_to_ras, atol=1e-3)
            and np.allclose(first.directions, second.directions, atol=1e-3)
        ):
            raise InputError(f"The two readings of '{name}' differ in exam or b-values. Analyse both alike.")
        apart = abs(first.index_slice - second.index_slice)
        dice = (0.0, 0.0) if apart else (_dice(first.roi, second.roi), _dice(first.core, second.core))
        for cells, cell in zip(columns.values(), (name, *dice, apart), strict=True):
            cells.append(cell)
    return columns


@dataclass(frozen=True, eq=False)
class Agreement:
    """Each lesion's Dice coefficients, and two-sided tests of the cores' against the drawn ROIs'."""

    roi_dice: np.ndarray
    core_dice: np.ndarray
    wilcoxon_p: float
    mcnemar_p: float
    notes: tuple[str, ...]

    def tables(self) -> dict[str, Columns]:
        both = self.roi_dice, self.core_dice
        return {
            "Agreement of two readers": {
                "Region": ["Drawn ROI", "Core"],
                "Lesions": [len(dice) for dice in both],
                "Mean Dice": [float(dice.mean()) for dice in both],
                "Median Dice": [float(np.median(dice)) for dice in both],
                "Dice over 0.8 (%)": [100 * float(np.mean(dice > SUBSTANTIAL_DICE)) for dice in both],
            },
            "Cores against drawn ROIs": {
                "Test": ["Wilcoxon signed-rank, on Dice", "McNemar's exact, on Dice over 0.8"],
                "p": [self.wilcoxon_p, self.mcnemar_p],
            },
        }

    def plots(self) -> list[Lines]:
        ends = np.array([0.0, 1.0])
        curves = [Curve("Lesions", self.roi_dice, self.core_dice, points=True), Curve("Equal", ends, ends)]
        return [Lines("Agreement of two readers", "Dice of the drawn ROIs", "Dice of the cores", curves)]


def compare_readers(table: Columns) -> Agreement:
    """Test the columns "ROI Dice" and "Core Dice" against each other."""
    from scipy import stats

    table = Table.of(table)
    drawn = _dice_column(table, "ROI Dice", "Dice ROI", "Drawn Dice", "Dice drawn", "Dice of ROIs")
    core = _dice_column(table, "Core Dice", "Dice core", "Dice of cores")
    refuse_repeats(table, patients(table))
    usable, notes = np.isfinite(drawn + core), []
    if not usable.any():
        raise InputError(f"{table.name} has no row with both Dice coefficients. Fill them in.")
    if not usable.all():
        notes.append(f"Left out for want of a Dice coefficient: {listed_rows(table, ~usable)}.")
    if (heading := table.find("Slices apart")) and (apart := table.numbers(heading) > 0).any():
        notes.append(f"The readers' index slices differ, so Dice is 0, in {listed_rows(table, apart)}.")
    drawn, core = drawn[usable], core[usable]
    if len(drawn) < 6:
        notes.append("With fewer than six lesions, neither test can reach p < 0.05.")
    change = (core > SUBSTANTIAL_DICE).astype(int) - (drawn > SUBSTANTIAL_DICE)
    gained, changed = int((change > 0).sum()), int(np.count_nonzero(change))
    return Agreement(
        roi_dice=drawn,
        core_dice=core,
        wilcoxon_p=float(stats.wilcoxon(core, drawn).pvalue) if (core != drawn).any() else 1.0,
        mcnemar_p=float(stats.binomtest(gained, changed).pvalue) if changed else 1.0,
        notes=tuple(notes),
    )


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    shared, *sizes = (mask.sum(axis=(-2, -1)) for mask in (first & second, first, second))
    # Rounding keeps a mean of exactly 0.8 from counting as more.
    return round(float(np.mean(2 * shared / sum(sizes))), 12)


def _dice_column(table: Table, *names: str) -> np.ndarray:
    heading = table.need(*names)
    values = table.numbers(heading) / (100 if split_unit(heading)[1] == "%" else 1)
    refuse_cells(table, heading, (values < 0) | (values > 1), "is not a Dice coefficient, from 0 to 1.")
    return values
