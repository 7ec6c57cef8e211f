"""`oncomri repeatability`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from oncomri import io, repeatability
from oncomri.cli import shared
from oncomri.cli.results import write_findings
from oncomri.errors import InputError
from oncomri.tables import Columns, key


@click.command("repeatability")
@shared.table_argument
@shared.out_option
@click.option("--model", type=shared.PATH, help="Test each pair for change, by this noise-model.json.")
@click.option("--variable", multiple=True, metavar="NAME", help="Use this column. Repeat it for more.")
@click.option("--segment", multiple=True, metavar="NAME", help="Use only this segment. Repeat it for more.")
@click.option("--method", metavar="NAME", help="Use only the rows of this method.  [default: the model's]")
@shared.visits_option
@click.option("--bootstraps", type=int, default=1000)
@click.option("--datasets", type=int, default=2000, help="Data sets in the Monte Carlo of classification.")
@shared.seed_option
@shared.report_option
@shared.threads_option
def command(
    table: Path,
    out: Path,
    model: Path | None,
    variable: Sequence[str],
    segment: Sequence[str],
    visits: Sequence[str] | None,
    with_report: bool,
    threads: int | None,
    **options: Any,
) -> None:
    """From repeat pairs: each variable's noise, and how well tumours can be told apart.

    TABLE (.csv or .xlsx) is long, with a row per subject, segment and visit, or wide, with a column per
    visit. With --model, its two visits are before and after treatment.
    """
    rows = io.read_table(table)
    chosen: dict[str, Any] = {"variables": variable or None, "segment": segment or None, "visits": visits}
    if model is None:
        analyse(rows, out, with_report, threads, **chosen, **options)
        return
    noise = repeatability.NoiseModel.from_json(io.read_text(model))
    if options["method"] and key(options["method"]) != key(noise.method):
        raise InputError(f"{model.name} is not a model of '{options['method']}'. Leave out --method.")
    change = repeatability.assess_change(noise, rows, **chosen)
    write_findings(out, "repeatability --model", "Change", change, chosen, with_report)


def analyse(
    rows: Columns, out: Path, with_report: bool = True, threads: int | None = None, **options: Any
) -> None:
    with shared.step("Analysing") as progress:
        found = repeatability.analyse(rows, threads=threads, progress=progress, **options)
    models = {"noise-model.json": found.model.to_json()}
    write_findings(out, "repeatability", "Repeatability", found, options, with_report, models)
