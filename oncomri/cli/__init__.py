"""The `oncomri` command."""

from typing import Any

import click

from oncomri import __version__
from oncomri.cli.demo import demo
from oncomri.cli.info import info
from oncomri.cli.nicedwi import nicedwi
from oncomri.errors import InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, commands=[info, nicedwi, demo], context_settings={"show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Quantitative cancer MRI. For research use only."""
