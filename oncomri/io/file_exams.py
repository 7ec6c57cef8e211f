"""NIfTI and NRRD files as exams."""

import functools
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from oncomri.blocks import Progress
from oncomri.errors import InputError
from oncomri.io import sidecars
from oncomri.io.exams import Exam, Given, Kind, LeftOut, Survey, settled_bvalues, settled_times, summary
from oncomri.io.formats import open_image, open_placed, stem
from oncomri.io.frame_labels import FrameValues, gradient_bvalues, label_values, multivolume_values
from oncomri.io.image import Image, damage_named
from oncomri.io.nrrd import measurement_to_ras
from oncomri.series import DCESeries, DWISeries, Source


def survey_file(path: Path, name: str) -> Survey:
    """`name` is what the user calls the file."""
    try:
        image = open_image(path)
    except InputError as error:
        if sidecars.sidecar(path, "bval") is None:
            return Survey(left_out=(LeftOut(name, str(error), (path,)),))
        return Survey((_exam("dwi", path, name),))
    if "Segment0_ID" in image.fields:
        return Survey(left_out=(LeftOut(name, "a segmentation", (path,)),))
    if image.shape[0] == 1:
        single = (_exam("dwi", path, name),) if sidecars.sidecar(path, "bval") else ()
        return Survey((), (LeftOut(name, "a single volume", (path,)),), single)
    if (
        sidecars.sidecar(path, "bval")
        or "DWMRI_b-value" in image.fields
        or _labels(image).bvalues is not None
    ):
        return Survey((_exam("dwi", path, name),))
    dynamic = _exam("dce", path, name)
    if _is_dynamic(image):
        return Survey((dynamic,), (), (_exam("dwi", path, name),))
    why = f"{image.shape[0]} volumes with no b-values or times; give them to read it"
    return Survey((), (LeftOut(name, why, (path,)),), (_exam("dwi", path, name), dynamic))


def _is_dynamic(image: Image) -> bool:
    try:
        content = sidecars.read_json(image)
    except InputError:
        return False
    return _labels(image).times is not None or bool(sidecars.json_times(content) or sidecars.json_tr(content))


def _exam(kind: Kind, path: Path, name: str) -> Exam:
    load = functools.partial(_load_dwi if kind == "dwi" else _load_dce, path)
    try:
        image = open_image(path)
        values = _found_bvalues(image) if kind == "dwi" else _found_times(image)[0]
        if values is not None:
            settle = settled_bvalues if kind == "dwi" else settled_times
            values = settle(None, values, image.shape[0], path.name)
    except InputError as error:
        return Exam(kind, f"{name}: cannot be read", stem(path), (path,), load, str(error))
    return Exam(kind, f"{name}: {summary(kind, image.shape, values)}", stem(path), (path,), load)


def _load_dwi(path: Path, given: Given, progress: Progress | None) -> DWISeries:
    image = open_placed(path)
    found = _found_bvalues(image) if given.bvalues is None else None
    bvalues = settled_bvalues(given.bvalues, found, image.shape[0], path.name)
    if "DWMRI_b-value" in image.fields:
        with damage_named(path):
            directions = _gradients(image) @ measurement_to_ras(image.fields).T
    else:
        directions = sidecars.read_directions(image)
    if directions is not None:
        directions[bvalues == 0] = 0
    notes = image.notes + ("The b-values were given by the user.",) * (given.bvalues is not None)
    return DWISeries(
        image.read(progress),
        bvalues,
        directions if directions is not None and directions.any() else None,
        image.ijk_to_ras,
        source=Source(stem(path), notes=notes),
    )


def _load_dce(path: Path, given: Given, progress: Progress | None) -> DCESeries:
    image = open_placed(path)
    labels, content = _labels(image), sidecars.read_json(image)
    found, notes = (
        _found_times(image) if given.times is None else (None, ("The times were given by the user.",))
    )
    times = settled_times(given.times, found, image.shape[0], path.name)
    flip_angle = labels.flip_angle or sidecars.json_number(content, "FlipAngle")
    return DCESeries(
        image.read(progress),
        times,
        flip_angle if given.flip_angle is None else given.flip_angle,
        (labels.tr or sidecars.json_tr(content)) if given.tr is None else given.tr,
        image.ijk_to_ras,
        source=Source(stem(path), notes=image.notes + notes),
    )


def _found_bvalues(image: Image) -> np.ndarray | None:
    if "DWMRI_b-value" in image.fields:
        with damage_named(image.path):
            return gradient_bvalues(float(image.fields["DWMRI_b-value"]), _gradients(image))
    beside = sidecars.read_bvalues(image)
    return _labels(image).bvalues if beside is None else beside


def _found_times(image: Image) -> tuple[ArrayLike | None, tuple[str, ...]]:
    content = sidecars.read_json(image)
    listed = _labels(image).times
    if listed is not None:
        return listed, ()
    if sidecars.json_times(content):
        return sidecars.json_times(content), ()
    interval = sidecars.frame_interval(image, content)
    if interval is None:
        return None, ()
    note = f"The file gives one interval, {interval:g} s, so the frames are taken as evenly spaced."
    return interval * np.arange(image.shape[0]), (note,)


def _labels(image: Image) -> FrameValues:
    fields = image.fields
    if "MultiVolume.FrameLabels" in fields:
        return multivolume_values(fields)
    index = next((fields[key] for key in fields if re.fullmatch(r"axis \d index values", key)), "")
    labels = [unquote(label) for label in index.split()]
    return label_values(labels, fields.get("axis label", ""), fields.get("axis unit", ""))


def _gradients(image: Image) -> np.ndarray:
    """One gradient for each volume of a DWI NRRD, whose length squared scales the nominal b."""
    gradients: list[np.ndarray] = []
    while len(gradients) < image.shape[0]:
        number = f"{len(gradients):04d}"
        if text := image.fields.get(f"DWMRI_gradient_{number}"):
            gradient = np.array(text.split(), float).reshape(3)
        elif text := image.fields.get(f"DWMRI_B-matrix_{number}"):
            matrix = np.array(text.split(), float)[[0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(3, 3)
            gradient = np.linalg.eigh(matrix)[1][:, -1] * np.sqrt(abs(np.trace(matrix)))
        else:
            raise ValueError(f"it has {image.shape[0]} volumes but only {len(gradients)} gradients")
        gradients += [gradient] * min(max(int(image.fields.get(f"DWMRI_NEX_{number}", 1)), 1), image.shape[0])
    if len(gradients) > image.shape[0] or f"DWMRI_gradient_{len(gradients):04d}" in image.fields:
        raise ValueError(f"it has more gradients than its {image.shape[0]} volumes")
    return np.array(gradients)
