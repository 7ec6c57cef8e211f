"""The options and the progress bar that the commands have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from oncomri import io
from oncomri.blocks import Progress


class _Numbers(click.ParamType[Any]):
    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return io.parse_numbers(value, f"values of {param.opts[0] if param else 'the option'}")


NUMBERS = _Numbers()
PATH = click.Path(path_type=Path)

exam_argument = click.argument("path", metavar="INPUT", type=PATH)
out_option = click.option("--out", type=PATH, required=True, metavar="DIR", help="Folder for the results.")
exam_option = click.option(
    "--exam", type=int, help="Which exam of several to read, as `oncomri info` lists them."
)
bvalues_option = click.option(
    "--bvalues", type=NUMBERS, help="One b-value per image, in s/mm², in place of the file's: 50,400,800."
)
segments_option = click.option("--segments", type=PATH, help="A label map or .seg.nrrd, on any grid.")
format_option = click.option(
    "--format",
    "file_format",
    type=click.Choice(["nrrd", "nii", "nii.gz", "dicom"]),
    default="nrrd",
    help="Format of the maps.",
)
report_option = click.option("--report/--no-report", "with_report", default=True, help="Write report.html.")
threads_option = click.option(
    "--threads", type=click.IntRange(1), help="Threads to use.  [default: the cores]"
)


@contextmanager
def step(label: str) -> Iterator[Progress]:
    """One line of progress on standard error."""
    layout = "{desc:<12}{percentage:3.0f}% |{bar:30}| {elapsed}"
    with tqdm(desc=label, total=1.0, bar_format=layout) as bar:
        yield lambda done: bar.update(done - bar.n)
        bar.update(1 - bar.n)
