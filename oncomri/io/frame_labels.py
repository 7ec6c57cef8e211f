"""What Slicer's labels on the frames of a 4-D image mean, in files and in node attributes alike."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from oncomri.series import PLAUSIBLE_FRAME_INTERVAL

# Clocks that ran during the scan. SeriesTime and ContentTime tell when images were reconstructed, and
# labels from any other tag are counted or made up by the importer.
_CLOCKS = ("acquisitiontime", "acquisitiondatetime", "triggertime", "deltastarttime", "time")
_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
_B_NAME = re.compile(r"(\w+\.)?(diffusion)?b(values?)?")
_B_UNITS = {"": 1.0, "s/mm2": 1.0, "sec/mm2": 1.0, "ms/um2": 1000.0, "s/m2": 1e-6}
_GE_B_OFFSET = 1e9
# With this, Slicer's DICOM importer makes up each time as TR times the frame's number.
_INVENTED = "TemporalPosition_via_InstanceNumber*RepetitionTime"


@dataclass(frozen=True, eq=False)
class FrameValues:
    """b-values in s/mm², times in s from the first frame, flip angle in degrees, TR in ms; None if unsaid."""

    bvalues: np.ndarray | None = None
    times: np.ndarray | None = None
    flip_angle: float | None = None
    tr: float | None = None


def label_values(labels: Sequence[str | float], name: str, unit: str) -> FrameValues:
    """Labels as b-values or times, by the `name` of their tag or sequence index, and its `unit`."""
    try:
        values = np.array(labels, float)
    except ValueError:
        return FrameValues()
    if not values.size or not np.isfinite(values).all():
        return FrameValues()
    name = re.sub(r"[-_ ]", "", name.lower().partition("+")[0])
    unit = re.sub(r"[\s^]", "", unit.lower()).translate(str.maketrans("²µμ", "2uu"))
    if _B_NAME.fullmatch(name) and unit in _B_UNITS:
        values = values % _GE_B_OFFSET if name.startswith("ge.") else values
        return FrameValues(bvalues=values * _B_UNITS[unit])
    # A new Slicer sequence is "time" in "s" and counts its frames, whatever they hold.
    counted = name == "time" and np.array_equal(np.diff(values), np.ones(len(values) - 1))
    # Labels that the importer made up from TR may outlive the attribute that says so.
    made_up = (name, unit) == ("time", "ms") and (np.diff(values) < 1000 * PLAUSIBLE_FRAME_INTERVAL[0]).all()
    if name in _CLOCKS and unit in _SECONDS and not (counted or made_up):
        return FrameValues(times=(values - values[0]) * _SECONDS[unit])
    return FrameValues()


def multivolume_values(attributes: Mapping[str, str]) -> FrameValues:
    """What the `MultiVolume.*` attributes of a node, or fields of a file, really say."""

    def text(name: str) -> str:
        return unquote(attributes.get("MultiVolume." + name) or "")

    def positive(name: str) -> float | None:
        try:
            return value if (value := float(text(name))) > 0 else None
        except ValueError:
            return None

    labels = [] if text("ParseStrategy") == _INVENTED else re.findall(r"[^,\s]+", text("FrameLabels"))
    found = label_values(labels, text("FrameIdentifyingDICOMTagName"), text("FrameIdentifyingDICOMTagUnits"))
    return replace(found, flip_angle=positive("DICOM.FlipAngle"), tr=positive("DICOM.RepetitionTime"))


def gradient_bvalues(nominal_b: float, gradients: ArrayLike) -> np.ndarray:
    """b = DWMRI_b-value × |g|² for (n, 3) gradients, rounded.

    The nominal b is the highest, so gradients longer than 1, such as (1, 1, 0), are first scaled to it.
    """
    weights = np.square(np.asarray(gradients, float)).sum(axis=1)
    return rounded_bvalues(nominal_b * weights / (weights.max() if weights.max() > 1.01 else 1.0))


def rounded_bvalues(bvalues: ArrayLike) -> np.ndarray:
    """To the nearest whole s/mm² (hundredth, below 10), so that one shell's gradients give one b-value."""
    values = np.asarray(bvalues, float)
    return np.where(values < 10, values.round(2), values.round())
