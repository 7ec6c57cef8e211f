"""The options and the progress bar that the commands have in common."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from oncomri import io, preprocess
from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.tables import readings


class _Numbers(click.ParamType[Any]):
    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return io.parse_numbers(value, f"values of {param.opts[0] if param else 'the option'}")


class _WordOrFile(click.ParamType[Any]):
    """A path, unless `parse` makes something else of the text."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self.parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        parsed = self.parse(str(value))
        return PATH.convert(value, param, ctx) if parsed is None else parsed


def number_or_file(name: str) -> click.ParamType[Any]:
    def parse(text: str) -> float | None:
        numbers = readings(text)
        if (numbers and "," in text) or re.fullmatch(r"[\d.,]+ ?m?s", text):
            raise InputError(f"Write {text!r} with a decimal point, and no thousands separator or unit.")
        return numbers.get(".")

    return _WordOrFile(name, parse)


def word_or_file(words: Sequence[str]) -> click.ParamType[Any]:
    return _WordOrFile(
        "|".join([*words, "file"]), lambda text: text.lower() if text.lower() in words else None
    )


def names_a_file(kind: click.ParamType[Any], text: str) -> bool:
    return kind.parse(text) is None if isinstance(kind, _WordOrFile) else isinstance(kind, click.Path)


def choice(words: Iterable[str]) -> click.ParamType[Any]:
    return click.Choice(list(words), case_sensitive=False)


NUMBERS = _Numbers()
POSITIVE = click.FloatRange(0, min_open=True)
PATH = click.Path(path_type=Path)

exam_argument = click.argument("path", metavar="INPUT", type=PATH)
table_argument = click.argument("table", type=PATH)
out_option = click.option("--out", type=PATH, required=True, metavar="DIR", help="Folder for the results.")
exam_option = click.option(
    "--exam", type=click.IntRange(1), help="Which exam of several to read, as `oncomri info` lists them."
)
_bvalues_option = click.option(
    "--bvalues", type=NUMBERS, help="One b-value per image, in s/mm², in place of the file's: 50,400,800."
)
_use_b_option = click.option("--use-b", type=NUMBERS, help="Use only these b-values: 400,800.")
_averages_option = click.option("--averages", type=NUMBERS, help="The number of averages of each image.")
segments_option = click.option("--segments", type=PATH, help="A label map or .seg.nrrd, on any grid.")
segment_option = click.option(
    "--segment", multiple=True, metavar="NAME", help="Measure only this segment. Repeat it for more."
)
whole_body_option = click.option("--whole-body", is_flag=True, help="Map the body beyond the segments too.")
motion_option = click.option(
    "--motion", type=choice(preprocess.MOTION), default="none", help="Align the images before the fit."
)
visits_option = click.option(
    "--visits", nargs=2, metavar="FIRST SECOND", help="The two visits to pair, where there are more."
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the random draws.")
format_option = click.option(
    "--format",
    "file_format",
    type=choice(["nrrd", "nii", "nii.gz", "dicom"]),
    default="nrrd",
    help="Format of the maps.",
)
report_option = click.option("--report/--no-report", "with_report", default=True, help="Write report.html.")
threads_option = click.option(
    "--threads", type=click.IntRange(1), help="Threads to use.  [default: the cores]"
)


def diffusion_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return exam_option(_bvalues_option(_use_b_option(_averages_option(command))))


@contextmanager
def step(label: str) -> Iterator[Progress]:
    """One line of progress on standard error. A batch's workers, which run no command, stay silent."""
    if click.get_current_context(silent=True) is None:
        yield lambda _done: None
        return
    layout = "{desc:<12}{percentage:3.0f}% |{bar:30}| {elapsed}"
    with tqdm(desc=label, total=1.0, bar_format=layout) as bar:
        yield lambda done: bar.update(min(done, 1) - bar.n)
        bar.update(1 - bar.n)
