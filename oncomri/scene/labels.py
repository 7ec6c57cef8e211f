"""The b-values or times that a node from elsewhere says by itself. Nothing is guessed."""

from dataclasses import asdict
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from oncomri import io
from oncomri.scene.nodes import Node


def read(exam: Node) -> dict[str, Any]:
    if exam.IsA("vtkMRMLDiffusionWeightedVolumeNode"):
        return _gradients(exam)
    found = [io.multivolume_values({name: exam.GetAttribute(name) for name in exam.GetAttributeNames()})]
    # Slicer's DICOM importer leaves its attributes on a sequence, and they say more than the index does.
    if exam.IsA("vtkMRMLSequenceNode") and not exam.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagName"):
        index = [exam.GetNthIndexValue(n) for n in range(exam.GetNumberOfDataNodes())]
        found.append(io.label_values(index, exam.GetIndexName(), exam.GetIndexUnit()))
    said = ((key, value) for values in found for key, value in asdict(values).items() if value is not None)
    return {key: np.asarray(value).tolist() for key, value in said}


def _gradients(exam: Node) -> dict[str, Any]:
    bvalues = numpy_support.vtk_to_numpy(exam.GetBValues())
    if not bvalues.any():
        return {}
    frame = vtk.vtkMatrix4x4()
    exam.GetMeasurementFrameMatrix(frame)
    gradients = numpy_support.vtk_to_numpy(exam.GetDiffusionGradients())
    directions = gradients @ slicer.util.arrayFromVTKMatrix(frame)[:3, :3].T
    return {
        "bvalues": io.rounded_bvalues(bvalues).tolist(),
        "directions": directions.tolist(),
    }
