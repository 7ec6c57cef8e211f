"""Several methods on the same voxels."""

from collections.abc import Mapping, Sequence
from typing import Any

from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.ivim.fitting import Fitter
from oncomri.ivim.table import segment_table
from oncomri.masks import Masks
from oncomri.regions import Regions
from oncomri.series import DWISeries
from oncomri.tables import from_rows, to_rows

COMPARED = ("D", "f", "D*")


def fit_methods(
    dwi: DWISeries,
    methods: Sequence[str],
    masks: Masks,
    whole_body: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Regions]:
    """`options` are those of `Fitter`. Every method is checked before any is run."""
    fitters = {method: Fitter(dwi, method, **options) for method in methods}
    if not fitters:
        raise InputError("Choose one or more methods to compare.")
    share = 1 / len(fitters)
    return {
        method: Regions(dwi, fitter).covering(
            masks, whole_body, threads, stage(progress, n * share, (n + 1) * share)
        )
        for n, (method, fitter) in enumerate(fitters.items())
    }


def methods_table(fits: Mapping[str, Regions]) -> dict[str, list[Any]]:
    """A row for each method and segment. With "Subject" and "Visit" added, `compare` takes it."""
    tables = {method: segment_table(regions.fit, regions.masks) for method, regions in fits.items()}
    return from_rows([{"Method": method} | row for method, table in tables.items() for row in to_rows(table)])
