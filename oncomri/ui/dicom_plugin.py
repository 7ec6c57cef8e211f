"""Offers diffusion and dynamic exams in Slicer's DICOM browser, read by OncoMRI's own reader."""

import logging
from typing import Any

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin
from slicer.i18n import tr as _

from oncomri import io
from oncomri.errors import InputError
from oncomri.scene import exams, frames
from oncomri.scene.nodes import Node

# Slicer's MultiVolume importer claims 1, and on a tie the browser would load the exam twice.
_CONFIDENCE = 1.01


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
                loadables = [_loadable(exam) for exam in io.survey(files).exams]
            except InputError:
                # Other plugins may still make something of these files.
                loadables = []
            self.cacheLoadables(files, loadables)
        return list(loadables)

    def load(self, loadable: Any) -> Node | None:
        try:
            sequence = exams.add(loadable.exam.read(), in_folder=False)
        except InputError as error:
            # The browser shows what a plugin logs while it loads.
            logging.error(str(error))
            return None
        shown = frames.shown_as(sequence)
        self.addSeriesInSubjectHierarchy(loadable, shown)
        return shown


def _loadable(exam: io.Exam) -> Any:
    loadable = DICOMLoadable()
    loadable.exam = exam
    loadable.files = [str(file) for file in exam.files]
    loadable.name = exam.description or exam.label
    loadable.tooltip = exam.label
    loadable.warning = exam.fault or ""
    loadable.confidence = 0.1 if exam.fault else _CONFIDENCE
    loadable.selected = not exam.fault
    return loadable
