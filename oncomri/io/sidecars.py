"""The .bval, .bvec and .json files beside an image, as dcm2niix and FSL write them."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.io.formats import is_nifti, stem, storable
from oncomri.io.image import Image
from oncomri.io.nifti import write_nifti
from oncomri.io.staging import staged_folder
from oncomri.io.text import parse_numbers, parse_rows, read_text
from oncomri.series import PLAUSIBLE_FRAME_INTERVAL, PLAUSIBLE_TR, DCESeries, DWISeries


def sidecar(path: Path, kind: str) -> Path | None:
    """The "bval", "bvec" or "json" file that belongs to an image."""
    endings = [f".{kind}", f".{kind}s", f".{kind.upper()}", f".{kind}.txt"]
    # FSL keeps data.nii.gz beside plain "bvals" and "bvecs".
    names = [stem(path) + ending for ending in endings] + [kind + "s"] * (stem(path) == "data")
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def read_bvalues(image: Image) -> np.ndarray | None:
    path = sidecar(image.path, "bval")
    if path is None:
        return None
    bvalues = parse_numbers(read_text(path), f"b-values in {path.name}")
    if len(bvalues) != image.shape[0]:
        raise InputError(
            f"{path.name} holds {len(bvalues)} b-values, but {image.path.name} holds {image.shape[0]} "
            "images. Give one for each image."
        )
    return bvalues


def read_directions(image: Image) -> np.ndarray | None:
    path = sidecar(image.path, "bvec")
    if path is None:
        return None
    # Some converters write NaN for the direction of a b = 0 image.
    rows = parse_rows(read_text(path).lower().replace("nan", "0"), f"directions in {path.name}")
    lengths, count = [len(row) for row in rows], image.shape[0]
    if lengths not in ([count] * 3, [3] * count):
        raise InputError(
            f"{path.name} must hold 3 rows of {count} numbers, one for each image of {image.path.name}. "
            "Correct it, or remove it to read the exam without directions."
        )
    vectors = np.array(rows) if len(rows) == 3 else np.array(rows).T
    return (_fsl_to_ras(image.ijk_to_ras) @ vectors).T


def _fsl_to_ras(ijk_to_ras: np.ndarray) -> np.ndarray:
    """FSL's vectors follow the voxel axes, with the first reversed if the axes are right-handed."""
    axes = ijk_to_ras[:3, :3] / np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    return axes * [-1 if np.linalg.det(axes) > 0 else 1, 1, 1]


def read_json(image: Image) -> dict[str, Any]:
    path = sidecar(image.path, "json")
    if path is None:
        return {}
    text = read_text(path)
    try:
        content = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}. Correct it or remove it.") from None
    return content if isinstance(content, dict) else {}


def json_number(content: dict[str, Any], key: str) -> float | None:
    try:
        value = float(content.get(key, 0))
    except (TypeError, ValueError, OverflowError):
        return None
    return value if value > 0 else None


def json_tr(content: dict[str, Any]) -> float | None:
    """The time between pulses in ms. Where RepetitionTime is long, it is the time between volumes."""
    if excitation := json_number(content, "RepetitionTimeExcitation"):
        return round(1000 * excitation, 9)
    repetition = round(1000 * (json_number(content, "RepetitionTime") or 0), 9)
    return repetition if 0 < repetition < PLAUSIBLE_TR[1] else None


def json_times(content: dict[str, Any]) -> list[float] | None:
    return next((content[key] for key in ("VolumeTiming", "FrameTimesStart") if content.get(key)), None)


def frame_interval(image: Image, content: dict[str, Any]) -> float | None:
    """The one time between volumes that the files state, in s, unless that is only TR or a default."""
    interval = json_number(content, "RepetitionTime") or image.frame_interval
    if interval is None or (interval == 1 and "RepetitionTime" not in content):
        return None
    is_tr = np.isclose(1000 * interval, json_tr(content) or 0, rtol=1e-3)
    return interval if interval >= PLAUSIBLE_FRAME_INTERVAL[0] and not is_tr else None


def write_dwi(path: str | os.PathLike[str], dwi: DWISeries) -> None:
    """Write an exam as .nii or .nii.gz, with its .bval and, if it has directions, its .bvec."""
    path, tables = Path(path), {"bval": dwi.bvalues[None]}
    if dwi.directions is not None:
        tables["bvec"] = np.linalg.solve(_fsl_to_ras(dwi.ijk_to_ras), dwi.directions.T) + 0.0
    lines = {kind: [" ".join(f"{x:.17g}" for x in row) for row in rows] for kind, rows in tables.items()}
    _write(path, dwi, {kind: "\n".join(rows) for kind, rows in lines.items()})
    if dwi.directions is None:
        # Directions left by the exam that this one replaces would be read as its own.
        path.with_name(f"{stem(path)}.bvec").unlink(missing_ok=True)


def write_dce(path: str | os.PathLike[str], exam: DCESeries) -> None:
    """Write the dynamic frames as .nii or .nii.gz, with their times, flip angle and TR in a .json."""
    values = {
        "VolumeTiming": exam.times.tolist(),
        "FlipAngle": exam.flip_angle,
        "RepetitionTimeExcitation": exam.tr and exam.tr / 1000,
    }
    _write(Path(path), exam, {"json": json.dumps({key: value for key, value in values.items() if value})})


def _write(path: Path, exam: DWISeries | DCESeries, sidecars: dict[str, str]) -> None:
    if not is_nifti(path):
        raise InputError(f"{path.name} cannot be written. End the name in .nii or .nii.gz.")
    with staged_folder(path.parent) as folder:
        write_nifti(folder / path.name, storable(exam.signal), exam.ijk_to_ras, {})
        for kind, text in sidecars.items():
            (folder / f"{stem(path)}.{kind}").write_text(text + "\n")
