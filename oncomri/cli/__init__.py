"""The `oncomri` command."""

from typing import Any

import click

from oncomri import __version__
from oncomri.cli import ivim, lesion, repeatability
from oncomri.cli.analysis import as_command
from oncomri.cli.batch import batch
from oncomri.cli.batch.jobs import ANALYSES
from oncomri.cli.demo import demo
from oncomri.cli.info import info
from oncomri.errors import InputError, SeveralExams

_STATISTICS = (ivim.compare_methods, lesion.cohort, lesion.readers, repeatability.command)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except SeveralExams as error:
            raise click.ClickException(f"{error}\nGive its number as --exam.") from None
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[info, *map(as_command, ANALYSES.values()), *_STATISTICS, batch, demo],
    context_settings={"show_default": True},
)
@click.version_option(__version__)
def main() -> None:
    """Quantitative cancer MRI. For research use only."""
