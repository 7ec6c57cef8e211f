"""Work split so that its slow part can leave the main thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from oncomri.blocks import Progress

Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    """`work` may run on any thread, so it touches no node. `finish` puts its outcome into the scene."""

    work: Callable[[Progress | None], Any]
    finish: Callable[[Any], Result]

    def run(self) -> Result:
        return self.finish(self.work(None))

    @staticmethod
    def at_once(step: Callable[[], Result]) -> "Task[Result]":
        """A task with no slow part."""
        return Task(lambda _: None, lambda _: step())
