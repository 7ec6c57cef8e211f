"""What diffusion and dynamic exams share: a label, a source, and faults that wait until the exam is read."""

from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.io.dicom.model import Frame, sentence, series_names
from oncomri.io.dicom.pixels import unreadable
from oncomri.io.dicom.series import Part
from oncomri.io.exams import Exam, Given, Kind, settled_bvalues, settled_times, summary
from oncomri.series import DCESeries, DWISeries, Source


@dataclass(eq=False)
class Candidate:
    """Parts that belong together. A `doubtful` one is offered only where there is no other."""

    kind: ClassVar[Kind]

    parts: list[Part]
    doubtful: bool = False
    notes: list[str] = field(default_factory=list)
    fault: InputError | None = None

    @property
    def frames(self) -> list[Frame]:
        return [frame for part in self.parts for frame in part.frames]

    @property
    def name(self) -> str:
        return sentence(series_names(self.frames))

    def arrange(self) -> tuple[tuple[int, ...], ArrayLike | None]:
        """Place every frame. Returns the exam's shape, and its b-values or times if it has them."""
        raise NotImplementedError

    def read(self, given: Given, progress: Progress | None) -> DWISeries | DCESeries:
        raise NotImplementedError

    def own_notes(self, given: Given) -> list[str]:
        """How the arranged exam is put together, with no patient detail."""
        raise NotImplementedError

    def source(self, given: Given) -> Source:
        files = list(dict.fromkeys(frame.file for frame in self.frames))
        return Source(
            self.parts[0].protocol.description,
            tuple(file.path for file in files),
            tuple(file.uid for file in files),
            tuple(self.own_notes(given) + self.notes),
        )

    def exam(self, whose: str) -> Exam:
        frames = self.frames
        description = frames[0].protocol.description
        implausible = None
        try:
            if self.fault:
                raise self.fault
            if damaged := next((frame.file for frame in frames if frame.file.fault), None):
                raise unreadable(damaged.path, str(damaged.fault))
            shape, values = self.arrange()
            content = summary(self.kind, shape, values)
            if values is not None:
                # Values from the user can mend this fault, so `read` is left to find it again.
                implausible = _implausible(self.kind, values, shape[0], self.name)
            notes = tuple(self.own_notes(Given()))
        except InputError as error:
            self.fault, content, notes = error, "cannot be read", ()
        title = f"{whose}{self.name}" + f" “{description}”" * bool(description)
        files = tuple(dict.fromkeys(frame.file.path for frame in frames))
        fault = str(self.fault) if self.fault else implausible
        series = frozenset(frame.protocol.series.uid for frame in frames)
        return Exam(self.kind, f"{title}: {content}", description, files, self._load, fault, series, notes)

    def _load(self, given: Given, progress: Progress | None) -> DWISeries | DCESeries:
        if self.fault:
            raise InputError(str(self.fault))
        return self.read(given, progress)


def _implausible(kind: Kind, values: ArrayLike, count: int, name: str) -> str | None:
    try:
        (settled_bvalues if kind == "dwi" else settled_times)(None, values, count, name)
    except InputError as error:
        return str(error)
    return None
