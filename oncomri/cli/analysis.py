"""An analysis of one exam: its options and its outcome. A command and a batch run the same one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import io
from oncomri.blocks import for_each
from oncomri.cli import shared
from oncomri.cli.results import check_folder, results_folder
from oncomri.errors import InputError
from oncomri.maps import Quantity
from oncomri.report.document import Report
from oncomri.series import DCESeries, DWISeries
from oncomri.tables import Columns


@dataclass(frozen=True, eq=False)
class Outcome:
    """`settings` are ready for JSON, and name a "method". `notes` say what to beware of."""

    analysis: str
    exam: DWISeries | DCESeries
    maps: Mapping[Quantity, np.ndarray]
    settings: Mapping[str, Any]
    table: Columns
    report: Callable[[], Report]
    notes: Sequence[str] = ()

    def write(
        self,
        out: Path,
        file_format: str = "nrrd",
        with_report: bool = True,
        threads: int | None = None,
        own: bool = False,
    ) -> None:
        exam, method, is_dicom = self.exam, self.settings["method"], file_format == "dicom"
        if is_dicom and not exam.source.dicom_files:
            raise InputError("DICOM maps need a DICOM exam, whose study they join. Choose another --format.")
        names = {quantity: quantity.key + ("" if is_dicom else f".{file_format}") for quantity in self.maps}
        record = {
            "settings": self.settings,
            "notes": [*exam.source.notes, *self.notes],
            "maps": {name: {"quantity": q.name, "unit": q.unit} for q, name in names.items()},
            "segments": self.table,
        }
        with results_folder(out, self.analysis, record, self.report if with_report else None, own) as staging:

            def write_map(quantity: Quantity) -> None:
                values, path, grid = self.maps[quantity], staging / names[quantity], exam.ijk_to_ras
                if is_dicom:
                    about = {"description": f"{quantity.name} ({method})", "unit": quantity.unit}
                    io.export_dicom(values, grid, exam.source.dicom_files, path, **about)
                else:
                    fields = {"quantity": quantity.name, "unit": quantity.ucum, "method": method}
                    io.write_map(path, values, grid, fields=fields)

            with shared.step("Writing") as progress:
                for_each(write_map, list(names), threads, progress)
            if self.table:
                io.write_table(staging / "segments.csv", self.table)


class Analysis(click.Command):
    """Its function takes `threads` beside the options. `check` finds their faults, reading no image."""

    def __init__(self, *arguments: Any, check: Callable[..., object], **more: Any) -> None:
        super().__init__(*arguments, **more)
        self._check = check

    def check(self, options: Mapping[str, Any]) -> None:
        if not options["segments"]:
            for name in ("segment", "prior_segment", "artery", "best_contrast"):
                if options.get(name):
                    raise InputError(f"--{name.replace('_', '-')} needs --segments, their file.")
        self._check(**options)

    def run(self, options: Mapping[str, Any], threads: int | None) -> Outcome:
        assert self.callback
        self.check(options)
        outcome: Outcome = self.callback(threads=threads, **options)
        return outcome


def input_paths(options: Mapping[str, Any]) -> list[tuple[str, Path]]:
    """Each input, with the name of its option."""
    listed = {name: value if isinstance(value, tuple) else [value] for name, value in options.items()}
    return [(name, item) for name, items in listed.items() for item in items if isinstance(item, Path)]


def as_command(analysis: Analysis) -> click.Command:
    @click.command(analysis.name, params=list(analysis.params), help=analysis.help)
    @shared.out_option
    @shared.format_option
    @shared.report_option
    @shared.threads_option
    def command(out: Path, file_format: str, with_report: bool, threads: int | None, **options: Any) -> None:
        check_folder(out, str(analysis.name), [path for _, path in input_paths(options)])
        outcome = analysis.run(options, threads)
        for note in outcome.notes:
            click.echo(note)
        outcome.write(out, file_format, with_report, threads)

    return command
