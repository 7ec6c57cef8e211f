"""What a module announces to the rest of Slicer."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate

from oncomri.scene import layouts


def announce(module: Any, title: str, help_text: str, source: str, sample: str) -> None:
    """Describe the module. Once Slicer is ready, list its phantom in Sample Data under the name `sample`."""
    parent = module.parent
    parent.title = title
    parent.categories = [translate("qSlicerAbstractCoreModule", "OncoMRI")]
    parent.dependencies = ["Colors", "Markups", "Plots", "Segmentations", "Sequences", "Tables", "Volumes"]
    parent.contributors = ["OncoMRI developers"]
    parent.helpText = help_text + " " + _("For research use only.")
    parent.acknowledgementText = _("The method is from {source}").format(source=source)

    def show_sample() -> None:
        slicer.util.selectModule(module.moduleName)
        slicer.util.getModuleLogic(module.moduleName).showSample()

    def register() -> None:
        layouts.register()
        _add_dicom_plugin()
        _add_sample(sample, module.resourcePath(f"Icons/{sample}.png"), show_sample)

    # A module that is added to a running Slicer has missed the signal.
    if slicer.util.mainWindow():
        register()
    else:
        slicer.app.connect("startupCompleted()", register)


def _add_sample(name: str, thumbnail: str, load: Callable[[], object]) -> None:
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="OncoMRI",
        sampleName=name,
        uris=[],
        fileNames=[],
        thumbnailFileName=thumbnail,
        customDownloader=lambda _source: load(),
    )


def _add_dicom_plugin() -> None:
    from oncomri.ui.dicom_plugin import OncoMRIDICOMPlugin

    slicer.modules.dicomPlugins["OncoMRIDICOMPlugin"] = OncoMRIDICOMPlugin
