"""The Logic of a model that is fitted voxel by voxel, inside segments that may be edited meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oncomri import preprocess
from oncomri.blocks import Progress, stage
from oncomri.errors import InputError
from oncomri.masks import Masks
from oncomri.plots import Lines
from oncomri.regions import Regions
from oncomri.report import maps as content
from oncomri.report.document import Report, Section
from oncomri.scene import charts, exams, frames, layouts, nodes, results, segments, tables, views, volumes
from oncomri.scene.nodes import Node
from oncomri.scene.segments_logic import SegmentsLogic
from oncomri.scene.settings import Settings
from oncomri.scene.task import Task
from oncomri.tables import Columns

# Settings that say where to fit, and move no voxel's value.
REGIONAL = {"segmentation", "unusedSegments", "wholeBody"}


@dataclass(frozen=True, eq=False)
class Session:
    """What is kept between edits: the voxels' fits, with the keys of what they were computed from."""

    key: Any
    series_key: Any
    regions: Regions = field(repr=False)


class MapsLogic(SegmentsLogic):
    """A subclass supplies the model. Its parameters also have `wholeBody`, `motion` and `shownMap`."""

    title: str
    _session: Session | None = None

    def fit(
        self,
        exam: Node | str | None = None,
        segmentation: Node | str | None = None,
        segments: Sequence[str] | None = None,
        **settings: Any,
    ) -> Node:
        """Fit the named segments, or all of them, or with no segmentation the body. Returns the table.

        The maps replace the exam's earlier ones. A setting that is not given takes its default.
        """
        settings.setdefault("wholeBody", segmentation is None)
        return self._task(*self._request(exam, segmentation, segments, settings), anew=True).run()

    def update(self) -> Node:
        """Bring the maps and the table up to date with the segments, fitting only new voxels."""
        return self.updateTask().run()

    def updateTask(self, anew: bool = False) -> Task[Node]:
        """Fit as the parameter node says. `anew` also learns again what the model takes from the image."""
        return self._task(self._exam(None), self._currentSettings(), anew)

    def prepareTask(self) -> Task[Regions]:
        """Make the model ready for `plotAt` without fitting a map."""
        exam = self._exam(None)

        def finish(session: Session) -> Regions:
            results.check_still_there(exam)
            self._session = session
            return session.regions

        return Task(self._resume(exam, self._currentSettings()), finish)

    def isPrepared(self) -> bool:
        exam = self.getParameterNode().exam
        return bool(exam and self._session and self._session.key == self._key(exam, self._currentSettings()))

    def forgetResult(self) -> None:
        """Free the memory that makes edits quick."""
        self._session = None

    def getFit(self) -> Any:
        """The library's result for the exam on show. It may hold more voxels than the maps do."""
        return self._covering(self._fittedExam(), self._currentSettings())(None).regions.fit

    def getMaps(self, exam: Node | str | None = None) -> dict[str, Node]:
        """The exam's maps, by name."""
        return results.named_maps(self._exam(exam), self.group)

    def showMap(self, name: str | None = None) -> Node:
        """Show this map over the exam, beside the plot and above the table."""
        exam, maps, parameters = self._fittedExam(), self.getMaps(), self.getParameterNode()
        if not maps or (name and name not in maps):
            raise InputError(f"There is no map '{name}'. The exam has: {', '.join(maps) or 'none'}.")
        name = name or parameters.shownMap
        parameters.shownMap = name if name in maps else next(iter(maps))
        layouts.use(layouts.MAPS)
        views.show_volume(frames.shown_as(exam) or maps[parameters.shownMap], maps[parameters.shownMap])
        views.show_table(self.getTable())
        views.show_chart(results.part(exam, self.group, "chart"))
        return maps[parameters.shownMap]

    def plotAt(self, ras: Sequence[float]) -> Node | None:
        """Plot the curve and its fit at a world position. Returns the chart, or None outside the exam."""
        index = volumes.voxel_at(frames.reference(self._exam(None)), ras)
        return self._showPlot(self._prepared().plot(index)) if index else None

    def plotSegment(self, segment: str) -> Node:
        """Plot a segment's mean curve and its fit. Returns the chart."""
        mask = self._mask(self._exam(None), self._currentSettings(), segment)
        return self._showPlot(self._prepared().segment_plot(segment, mask))

    def _reader(self, exam: Node) -> Callable[[], Any]:
        raise NotImplementedError

    def _learner(self, exam: Node, settings: Settings) -> Callable[[Any, Progress | None], Any]:
        """Read the scene now, and return what makes a Fitter from a series on any thread."""
        raise NotImplementedError

    def _tabulate(self, fit: Any, masks: Masks) -> Columns:
        raise NotImplementedError

    def _summary(self, fit: Any) -> str:
        return str(fit.summary())

    def showResult(self) -> None:
        if self.getMaps():
            self.showMap()

    def _showPlot(self, plot: Lines) -> Node:
        chart = results.part_or_new(self._exam(None), self.group, "chart", charts.CLASS_NAME, "plot")
        charts.store(chart, plot)
        views.show_chart(chart)
        return chart

    def _prepared(self) -> Regions:
        return self._session.regions if self._session and self.isPrepared() else self.prepareTask().run()

    def _reportContent(self) -> Callable[[], Report]:
        cover = self._covering(self._fittedExam(), self._currentSettings())

        def build() -> Report:
            regions = cover(None).regions
            table = self._tabulate(regions.fit, regions.masks)
            return content.report(self.title, regions, table, self._moreSections(regions))

        return build

    def _moreSections(self, regions: Regions) -> Sequence[Section]:
        return ()

    def _key(self, exam: Node, settings: Settings) -> Any:
        model = {name: value for name, value in settings.items() if name not in REGIONAL}
        for name, value in model.items():
            if name in self.helperSettingNames and value:
                model[name] = segments.fingerprint(settings["segmentation"], value, frames.reference(exam))
            elif nodes.is_node(value):
                data = value.GetTable() if value.IsA(tables.CLASS_NAME) else value.GetImageData()
                model[name] = value.GetID(), value.GetMTime(), data and data.GetMTime()
        return exams.version(exam), model

    def _resume(
        self, exam: Node, settings: Settings, anew: bool = False
    ) -> Callable[[Progress | None], Session]:
        """What gives the session for these settings, redoing only what they have changed."""
        old, key = self._session, self._key(exam, settings)
        if old and old.key == key and not anew:
            return lambda _: old
        steps = _preprocessing(settings)
        series_key, learn = (exams.version(exam), steps), self._learner(exam, settings)
        read = None if old and old.series_key == series_key else self._reader(exam)

        def work(progress: Progress | None) -> Session:
            if read:
                series = preprocess.prepare(read(), **steps, progress=stage(progress, 0, 0.8))
            elif old:
                series = old.regions.series
            return Session(key, series_key, Regions(series, learn(series, stage(progress, 0.8, 1))))

        return work

    def _covering(
        self, exam: Node, settings: Settings, anew: bool = False
    ) -> Callable[[Progress | None], Session]:
        resume, masks = self._resume(exam, settings, anew), self._masks(exam, settings)

        def work(progress: Progress | None) -> Session:
            session = resume(stage(progress, 0, 0.3))
            regions = session.regions.covering(masks, settings["wholeBody"], progress=stage(progress, 0.3, 1))
            return replace(session, regions=regions)

        return work

    def _task(self, exam: Node, settings: Settings, anew: bool) -> Task[Node]:
        cover, old = self._covering(exam, settings, anew), self._session
        same_model = bool(old and not anew and old.key == self._key(exam, settings) and old.regions.fit)
        inputs, has_maps = self._inputs(exam, settings), bool(results.maps_of(exam, self.group))
        same_model = same_model and has_maps
        # While the user only draws, the views and the windows stay as they are.
        drawing = has_maps and not anew and self._changedSettings(exam, settings) <= REGIONAL
        drawing = drawing and self._record(exam).get("inputs", inputs)["exam"] == inputs["exam"]

        def work(progress: Progress | None) -> tuple[Session, Any, Columns]:
            session = cover(progress)
            regions = session.regions
            unchanged = same_model and old and np.array_equal(old.regions.shown, regions.shown)
            return session, None if unchanged else regions.maps(), self._tabulate(regions.fit, regions.masks)

        def finish(outcome: tuple[Session, Any, Columns]) -> Node:
            results.check_still_there(exam)
            self._session, maps, columns = outcome
            fit = self._session.regions.fit
            if maps:
                method = fit.settings()["method"]
                results.store_overlays(exam, self.group, maps, fit.ijk_to_ras, method, not drawing)
            table = self._storeResult(
                exam, settings, inputs, columns, self._summary(fit), fit.settings() | _preprocessing(settings)
            )
            if anew:
                # It was hidden if it served another exam before.
                self._swapDrawings(())
            if not drawing or self.getParameterNode().shownMap not in self.getMaps():
                self.showMap()
            if not same_model:
                self._showFirst(exam, self._session.regions, go=not drawing)
            return table

        return Task(work, finish)

    def _showFirst(self, exam: Node, regions: Regions, go: bool) -> None:
        """Plot the first segment, and with `go` move the slices to it."""
        name, mask = regions.masks[0]
        if mask.any():
            self._showPlot(regions.segment_plot(name, mask))
            if go:
                views.bring_into_view(frames.reference(exam), mask)


def _preprocessing(settings: Settings) -> Settings:
    return {name: settings[name] for name in ("denoise", "motion") if name in settings}
