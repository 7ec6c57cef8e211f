"""Writes a report as one HTML file that needs nothing beside it."""

import base64
import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2

from oncomri import __version__
from oncomri.io import staged_folder
from oncomri.report import figures
from oncomri.report.document import Report


def write(report: Report, path: Path) -> None:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["cell"] = _cell
    environment.filters["png"] = lambda item: base64.b64encode(figures.png(item)).decode()
    environment.globals["zip"] = zip
    parts = environment.get_template("report.html").stream(report=report, version=__version__)
    with staged_folder(path.parent) as staging:
        parts.dump(str(staging / path.name), "utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        number = float(value)
        return "–" if math.isnan(number) else f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
    return str(value)
