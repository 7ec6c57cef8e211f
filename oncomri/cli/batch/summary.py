"""A batch's table of segments and its report, from what the jobs have left in their folders."""

from collections.abc import Mapping
from typing import Any

from oncomri import io
from oncomri.cli.batch import jobs
from oncomri.cli.batch.jobs import Job, Output
from oncomri.cli.results import results_folder
from oncomri.report.document import Report, Section, StoredPicture
from oncomri.tables import from_rows


def write_summary(output: Output, fingerprints: Mapping[Job, str]) -> list[Job]:
    """Returns the jobs that have no result. Their causes name files, and so stay out of the report."""
    by_analysis: dict[str, list[dict[str, Any]]] = {}
    every_row, exams, pictures, failed = [], [], [], []
    for job, wanted in fingerprints.items():
        marker = jobs.finished(job, output, wanted)
        exam = {"Row": job.row, "Exam": job.title, "Result": job.folder if marker else "Failed"}
        exams.append(exam | {"Notes": " ".join(marker.get("notes", ()))})
        if not marker:
            failed.append(job)
            continue
        rows = jobs.rows(job, marker)
        by_analysis.setdefault(job.analysis, []).extend(rows)
        every_row += [{"Analysis": job.analysis} | row for row in rows]
        if jobs.THUMBNAIL in marker["sizes"]:
            pictures.append(StoredPicture(job.title, output.out / job.folder / jobs.THUMBNAIL))
    tables = {name: from_rows(rows) for name, rows in by_analysis.items() if rows}
    counts = f"{len(exams) - len(failed)} of {len(exams)} exams have results."
    report = Report(
        "Cohort",
        [
            Section("Exams", [counts], table=from_rows(exams)),
            Section("Quality control", ["Each exam's segments are outlined."], figures=pictures),
            *(Section(f"Segments: {name}", table=table) for name, table in tables.items()),
        ],
    )
    with results_folder(output.out, "batch", {"exams": exams}, lambda: report) as staging:
        if len(tables) == 1:
            io.write_table(staging / "segments.csv", *tables.values())
        elif tables:
            io.write_table(staging / "segments.csv", from_rows(every_row))
            for name, table in tables.items():
                io.write_table(staging / f"segments-{name}.csv", table)
    return failed
