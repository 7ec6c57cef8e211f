"""A wrong argument on the console gives an InputError, and leaves the scene as it was."""

import numpy as np
import pytest
import slicer
from support import panels

from oncomri import InputError, phantoms
from oncomri.scene import segments

ABDOMEN, LIVER = phantoms.pancreas((6, 40, 48)), phantoms.liver((8, 48, 48))
TUMOUR = ABDOMEN.region("tumour")
WRONG = {
    "NiceDWI": [
        lambda logic: logic.fit(np.ones(3)),
        lambda logic: logic.fit(nonsense=1),
        lambda logic: logic.fit(trace="no"),
        lambda logic: logic.fit(bValues=5),
        lambda logic: logic.setContrast("high"),
        lambda logic: logic.segmentDisease("half"),
        lambda logic: logic.load(None),
    ],
    "IVIMFit": [
        lambda logic: logic.fit(denoise="no"),
        lambda logic: logic.fit(bValues="low"),
        lambda logic: logic.fit(relaxation=["a"] * 4),
        lambda logic: logic.fit(None, TUMOUR),
        lambda logic: logic.fit(None, logic.getSegmentation(), segments=3),
        lambda logic: logic.addSegments({"Good": TUMOUR, "Bad": np.ones(3)}),
        lambda logic: logic.addSegments(TUMOUR),
        lambda logic: logic.addExam("exam.nii"),
    ],
    "LesionCoreROI": [
        lambda logic: logic.showDirection(1.0),
        lambda logic: logic.addToCohort("S01", "malignant"),
        lambda logic: logic.addToCohort("S01", {}),
        lambda logic: logic.setClassifier(3),
    ],
    "DCEHeterogeneity": [
        lambda logic: logic.fit(b1Map=np.ones(3)),
        lambda logic: logic.setPulse(logic.getParameterNode().exam, "steep"),
        lambda logic: logic.setNoiseModel(None),
        lambda logic: logic.selectVisits(None, None, pairs=3),
    ],
}


@pytest.mark.parametrize("module", WRONG)
def test_wrong_arguments_change_nothing(module):
    logic = slicer.util.getModuleLogic(module)
    series, masks = (LIVER.exam, LIVER.tumours) if "DCE" in module else (ABDOMEN.dwi, {"Tumour": TUMOUR})
    exam, drawn = logic.addExam(series), panels.add_segmentation(masks, series.ijk_to_ras)
    if module == "NiceDWI":
        logic.fit(exam, boxMm=np.float32(30), bValues=np.unique(series.bvalues), box3D=np.True_)
    else:
        (logic.analyse if "Lesion" in module else logic.fit)(exam, drawn)
    before = panels.node_names(), segments.names(drawn)
    for call in WRONG[module]:
        with pytest.raises(InputError):
            call(logic)
        assert (panels.node_names(), segments.names(drawn)) == before
