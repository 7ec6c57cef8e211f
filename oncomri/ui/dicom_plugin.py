"""Offers diffusion and dynamic exams in Slicer's DICOM browser, read by OncoMRI's own reader."""

import logging
from types import SimpleNamespace
from typing import Any

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin
from slicer.i18n import tr as _

from oncomri import io
from oncomri.errors import InputError
from oncomri.scene import exams, frames, nodes
from oncomri.scene.nodes import Node

# Slicer's MultiVolume importer claims 1, and on a tie the browser would load the exam twice.
_CONFIDENCE = 1.01
_SERIES_UID = "0020,000E"


class OncoMRIDICOMPlugin(DICOMPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.loadType = _("OncoMRI exam")

    def examineForImport(self, fileLists: list[list[str]]) -> list[Any]:
        """All series are looked at together, since one exam may span several."""
        modality = self.tags["modality"]
        series = [
            files
            for files in fileLists
            if files and slicer.dicomDatabase.fileValue(files[0], modality) == "MR"
        ]
        files = [file for files in series for file in files]
        if not files:
            return []
        loadables = self.getCachedLoadables(files)
        if loadables is None:
            try:
                loadables = [part for exam in io.survey(files).exams for part in _loadables(exam)]
            except InputError:
                # Other plugins may still make something of these files.
                loadables = []
            self.cacheLoadables(files, loadables)
        return list(loadables)

    def load(self, loadable: Any) -> Node | None:
        whole = loadable.whole
        if not nodes.is_in_scene(whole.node):
            try:
                whole.node = exams.add(whole.exam.read(), in_folder=False)
            except InputError as error:
                # The browser shows what a plugin logs while it loads.
                logging.error(str(error))
                return None
            self.addSeriesInSubjectHierarchy(loadable, frames.shown_as(whole.node))
        return frames.shown_as(whole.node)


def _loadables(exam: io.Exam) -> list[Any]:
    """One for each of the exam's series: the browser gives a series that nobody claims to another plugin."""
    by_series: dict[str, list[str]] = {}
    for file in map(str, exam.files):
        by_series.setdefault(slicer.dicomDatabase.fileValue(file, _SERIES_UID), []).append(file)
    whole, loadables = SimpleNamespace(exam=exam, node=None), []
    for number, files in enumerate(by_series.values(), 1):
        loadable = DICOMLoadable()
        loadable.whole, loadable.files, loadable.tooltip = whole, files, exam.label
        part = _(" (series {} of {})").format(number, len(by_series)) if number > 1 else ""
        loadable.name = (exam.description or exam.label) + part
        loadable.warning = exam.fault or ""
        loadable.confidence = 0.1 if exam.fault else _CONFIDENCE
        loadable.selected = not exam.fault
        loadables.append(loadable)
    return loadables
