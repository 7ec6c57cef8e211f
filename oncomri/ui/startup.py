"""What a module announces to the rest of Slicer."""

from collections.abc import Callable

import slicer


def when_ready(register: Callable[[], object]) -> None:
    """Run `register` once all modules are loaded: now, if this one was added to a running Slicer."""
    if slicer.util.mainWindow():
        register()
    else:
        slicer.app.connect("startupCompleted()", register)


def add_sample(name: str, thumbnail: str, load: Callable[[], object]) -> None:
    """List a phantom in Sample Data. It is computed, not downloaded."""
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="OncoMRI",
        sampleName=name,
        uris=[],
        fileNames=[],
        thumbnailFileName=thumbnail,
        customDownloader=lambda _source: load(),
    )


def add_dicom_plugin() -> None:
    from oncomri.ui.dicom_plugin import OncoMRIDICOMPlugin

    slicer.modules.dicomPlugins["OncoMRIDICOMPlugin"] = OncoMRIDICOMPlugin
