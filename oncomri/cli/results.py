"""Writes an analysis's folder: its maps, the record of its settings, and its report. All of them, or none."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import __version__, io
from oncomri.blocks import for_each
from oncomri.cli.shared import step
from oncomri.errors import InputError
from oncomri.maps import Quantity
from oncomri.report.document import Report
from oncomri.series import DCESeries, DWISeries

RECORD_FORMAT = 1


def write_results(
    out: Path,
    analysis: str,
    exam: DWISeries | DCESeries,
    maps: Mapping[Quantity, np.ndarray],
    settings: Mapping[str, Any],
    table: Mapping[str, Sequence[Any]] | None,
    report: Report | None,
    file_format: str,
    threads: int | None,
) -> None:
    if file_format == "dicom" and not exam.source.dicom_files:
        raise InputError("DICOM maps need a DICOM exam, whose study they join. Choose another --format.")
    names = {
        quantity: quantity.key + ("" if file_format == "dicom" else f".{file_format}") for quantity in maps
    }
    record = {
        "format": RECORD_FORMAT,
        "oncomri": __version__,
        "analysis": analysis,
        "settings": settings,
        "notes": exam.source.notes,
        "maps": {name: {"quantity": q.name, "unit": q.unit} for q, name in names.items()},
        "segments": {
            name: [_json_value(value) for value in column] for name, column in (table or {}).items()
        },
    }
    with io.staged_folder(out) as staging:

        def write_map(quantity: Quantity) -> None:
            values, path = maps[quantity], staging / names[quantity]
            if file_format == "dicom":
                description = f"{quantity.name} ({settings['method']})"
                files = exam.source.dicom_files
                io.export_dicom(
                    values, exam.ijk_to_ras, files, path, description=description, unit=quantity.unit
                )
            else:
                fields = {"quantity": quantity.name, "unit": quantity.ucum, "method": settings["method"]}
                io.write_map(path, values, exam.ijk_to_ras, fields=fields)

        with step("Writing") as progress:
            for_each(write_map, list(maps), threads, progress)
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
        (staging / "settings.json").write_text(text + "\n", encoding="utf-8")
        if report is not None:
            with step("Reporting"):
                # Importing matplotlib takes longer than most fits.
                from oncomri.report import html

                (staging / "report.html").write_text(html.render(report), encoding="utf-8")
    click.echo(f"Wrote {out / 'report.html' if report else out}")


def _json_value(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
