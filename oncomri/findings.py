"""What every statistic on a table gives, for the scene, the command and the report to show."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from oncomri.plots import Lines
from oncomri.tables import Columns


class Findings(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """What was left out, and why."""

    def tables(self) -> Mapping[str, Columns]:
        """By title."""

    def plots(self) -> Sequence[Lines]: ...
