"""`oncomri batch`"""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from oncomri.blocks import thread_count
from oncomri.cli import shared
from oncomri.cli.analysis import input_paths
from oncomri.cli.batch import jobs, workers
from oncomri.cli.batch.jobs import Job, Output
from oncomri.cli.batch.manifest import Manifest
from oncomri.cli.batch.summary import write_summary
from oncomri.cli.results import check_folder
from oncomri.errors import InputError
from oncomri.io.staging import remove_leftovers, user_path


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("manifest", type=shared.PATH)
@click.argument("common", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF THE ANALYSIS]")
@shared.out_option
@click.option("--analysis", type=shared.choice(jobs.ANALYSES), help="For rows that name none.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column into the table of segments.")
@click.option(
    "--workers", "count", type=click.IntRange(1), help="Exams at a time.  [default: the cores, up to 8]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@shared.format_option
@click.option("--exam-reports", is_flag=True, help="Write a report for each exam too.")
def batch(
    manifest: Path,
    common: Sequence[str],
    out: Path,
    analysis: str | None,
    keep: Sequence[str],
    count: int | None,
    scheduler: str | None,
    file_format: str,
    exam_reports: bool,
) -> None:
    """Analyse a cohort. Run again, it does only what is missing or has changed.

    MANIFEST (.csv or .xlsx) has a row per exam, with the columns Subject, Visit, Exam and Segments. Its paths
    are relative to it. A column named after an option of the analysis sets that option for the row.
    """
    listed = Manifest(manifest, analysis, common, keep)
    wanted, output = listed.jobs(), Output(user_path(out).absolute(), file_format, exam_reports)
    _check_apart(output.out, wanted)
    check_folder(output.out, "batch")
    if listed.ignored:
        click.echo(
            f"Columns that are not used: {', '.join(listed.ignored)}. --keep copies one into the results."
        )
    for label in listed.dated:
        click.echo(f"The dates under {label} become 1, 2, … for each subject, so that results hold no date.")
    prints = {job: jobs.fingerprint(job, output) for job in wanted}
    missing = [job for job in wanted if not jobs.finished(job, output, prints[job])]
    click.echo(f"{len(wanted) - len(missing)} of {len(wanted)} exams are already done.")
    if missing:
        count = min(count or thread_count(None), len(missing))
        threads = 1 if scheduler else max(thread_count(None) // count, 1)
        calls = [partial(jobs.work, job, output, prints[job], threads) for job in missing]
        answers = workers.on_cluster(calls, scheduler) if scheduler else workers.local(calls, count)
        with shared.step("Exams") as progress, contextlib.closing(answers):
            for number, (index, fault) in enumerate(answers, 1):
                if fault:
                    click.echo(
                        f"\nRow {missing[index].row} ({missing[index].title}) failed: {fault}", err=True
                    )
                progress(number / len(missing))
    remove_leftovers(output.out)
    if failed := write_summary(output, prints):
        rows = ", ".join(str(job.row) for job in failed)
        raise InputError(
            f"{len(failed)} of {len(wanted)} exams failed, in rows {rows}. The others are in the results."
        )


def _check_apart(out: Path, wanted: Sequence[Job]) -> None:
    for job in wanted:
        for _, path in input_paths(job.options):
            if path.resolve() in (out.resolve(), *out.resolve().parents):
                raise InputError(
                    f"{out} lies in {path}, an input of row {job.row}. Choose a folder outside it."
                )
