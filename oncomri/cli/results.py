"""A command's folder: its files, the record of its settings, and its report. All of them, or none."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from oncomri import __version__, io
from oncomri.cli.shared import step
from oncomri.errors import InputError
from oncomri.findings import Findings
from oncomri.io.staging import check_writable, user_path
from oncomri.masks import distinct_names
from oncomri.report import findings as content
from oncomri.report.document import Report

RECORD, RECORD_FORMAT = "settings.json", 1


@contextmanager
def results_folder(
    out: Path,
    analysis: str,
    record: Mapping[str, Any],
    report: Callable[[], Report] | None,
    own: bool = False,
) -> Iterator[Path]:
    """Yield a folder to write into. Its files then replace those of an earlier run of this analysis.

    Any other file in their way is an error, unless the folder is the program's `own`.
    """
    if own and not read_json(out / RECORD):
        (out / RECORD).unlink(missing_ok=True)
    folder, earlier = user_path(out), set(check_folder(out, analysis).get("files", ()))
    # With the record in place first, a run that is killed leaves no file that passes for the user's.
    with io.staged_folder(out, first=RECORD) as staging:
        yield staging
        if report:
            with step("Reporting"):
                # Importing matplotlib takes longer than most fits.
                from oncomri.report import html

                html.write(report(), staging / "report.html")
        files = {path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()}
        for name in sorted(files - earlier):
            if not own and (folder / name).exists():
                raise _in_the_way(folder / name)
        # Maps in another format were asked for on purpose, and stay.
        kinds = {Path(name).suffix for name in files} | {".html", ".csv"}
        stale = {name for name in earlier - files if Path(name).suffix in kinds}
        head = {"format": RECORD_FORMAT, "oncomri": __version__, "analysis": analysis}
        io.write_text(
            staging / RECORD, json_text({**head, **record, "files": sorted(files | (earlier - stale))})
        )
    for path in (folder / name for name in stale):
        if folder.resolve() in path.resolve().parents:
            with suppress(OSError):
                path.unlink()
    if click.get_current_context(silent=True):
        click.echo(f"Wrote {out / 'report.html' if report else out}")


def check_folder(out: Path, analysis: str, inputs: Iterable[Path] = ()) -> dict[str, Any]:
    """The record in `out`, if there is one. Neither another analysis nor `inputs` are written over."""
    folder = user_path(out)
    check_writable(folder)
    record = read_json(folder / RECORD)
    if "oncomri" not in record:
        if (folder / RECORD).exists():
            raise _in_the_way(out / RECORD)
        return {}
    if record.get("format") != RECORD_FORMAT:
        raise InputError(f"{out} holds the results of a newer OncoMRI. Update it, or choose another folder.")
    if record.get("analysis") != analysis:
        raise InputError(
            f"{out} holds the results of `oncomri {record.get('analysis')}`. Choose another folder."
        )
    earlier = {(folder / name).resolve() for name in record.get("files", ())}
    for path in inputs:
        if user_path(path).resolve() in earlier:
            raise InputError(f"{path} is a result that this run would replace. Choose another folder.")
    return record


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} is not an earlier result, and would be lost. Move it, or choose another folder."
    )


def write_findings(
    out: Path,
    analysis: str,
    title: str,
    findings: Findings,
    settings: Mapping[str, Any],
    with_report: bool = True,
    models: Mapping[str, str] | None = None,
) -> None:
    """A CSV file for each table. `models` are texts by their file names."""
    record = {"settings": settings, "notes": findings.notes}
    for note in findings.notes:
        click.echo(note)
    report = (lambda: content.report(title, findings)) if with_report else None
    with results_folder(out, analysis, record, report) as staging:
        names = distinct_names((slug(name), columns) for name, columns in findings.tables().items())
        for name, columns in names:
            io.write_table(staging / f"{name}.csv", columns)
        for name, text in (models or {}).items():
            io.write_text(staging / name, text)


def slug(text: str) -> str:
    """A short name that any file system takes."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60]


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file of ours, or an empty one if it is absent or damaged."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def json_text(value: Any) -> str:
    return json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
