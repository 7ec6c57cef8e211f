"""A trained classifier, the settings to which it belongs, and its file."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oncomri.errors import InputError
from oncomri.lesion.analysis import Lesion, checked_cut
from oncomri.lesion.directional import UNWEIGHTED_B, same_b

FORMAT, VERSION = "oncomri-lesion-classifier", 1


@dataclass(frozen=True)
class Classifier:
    """logit P(malignant) = `intercept` + Σ `coefficients`[feature] × feature, with SDAC and ACMB in mm².

    A setting is None if the cohort did not state it. Such a classifier is neither saved nor applied.
    """

    intercept: float
    coefficients: Mapping[str, float]
    bvalues: tuple[float, float] | None
    cut: float | None
    directions: int | None
    malignant: int
    benign: int

    def mismatch(self, lesion: Lesion) -> str:
        """Why this classifier cannot score the lesion, or "" if it can."""
        if self.bvalues is None or self.cut is None or self.directions is None:
            return self._unstated()
        differences = []
        if not same_bvalues(lesion.bvalues, self.bvalues):
            differences.append(
                "b = {:g} and {:g} s/mm², not {:g} and {:g}".format(*self.bvalues, *lesion.bvalues)
            )
        if not same_cut(lesion.cut, self.cut):
            differences.append(f"a cut of {self.cut:g} mm²/s, not {lesion.cut:g}")
        if len(lesion.vois) != self.directions:
            differences.append(f"{self.directions} direction(s), not {len(lesion.vois)}")
        return f"The classifier was trained with {'; '.join(differences)}." if differences else ""

    def probability(self, lesion: Lesion) -> float:
        """The probability of malignancy, where cancers are as common as in the training cohort."""
        if problem := self.mismatch(lesion):
            raise InputError(problem)
        features = {"SDAC": lesion.sdac, "ACMB": lesion.acmb}
        logit = self.intercept + sum(weight * features[name] for name, weight in self.coefficients.items())
        return math.exp(min(logit, 0)) / (1 + math.exp(-abs(logit)))

    @property
    def usable(self) -> bool:
        """Whether it knows how its features were made, without which it cannot be saved or applied."""
        return not self._unstated()

    def to_json(self) -> str:
        if problem := self._unstated():
            raise InputError(problem)
        content = {
            "format": FORMAT,
            "version": VERSION,
            **vars(self),
            "coefficients": dict(self.coefficients),
        }
        return json.dumps(content, indent=2, allow_nan=False) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Classifier":
        try:
            content = json.loads(text.removeprefix("\ufeff"), parse_int=float)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError("This is not a lesion classifier. Choose a JSON file saved after training one.")
        if (version := _count(content, "version")) > VERSION:
            raise InputError(
                f"The classifier has format version {version}, and this OncoMRI reads up to {VERSION}. "
                "Update OncoMRI."
            )
        bvalues, weights = content.get("bvalues"), content.get("coefficients")
        directions = _count(content, "directions")
        if not (isinstance(bvalues, list) and len(bvalues) == 2):
            raise _damaged("bvalues")
        low, high = (_number(b, "bvalues") for b in bvalues)
        if not 0 <= low < high:
            raise _damaged("bvalues")
        if not (isinstance(weights, dict) and set(weights) == set(features_for(directions))):
            raise _damaged("coefficients")
        return cls(
            intercept=_number(content.get("intercept"), "intercept"),
            coefficients={name: _number(weight, "coefficients") for name, weight in weights.items()},
            bvalues=(low, high),
            cut=checked_cut(_number(content.get("cut"), "cut")),
            directions=directions,
            malignant=_count(content, "malignant"),
            benign=_count(content, "benign"),
        )

    def _unstated(self) -> str:
        settings = {"b-values": self.bvalues, "cut": self.cut, "number of directions": self.directions}
        missing = " or ".join(f"the {name}" for name, value in settings.items() if value is None)
        return missing and (
            f"The cohort's table does not state {missing} behind its features. "
            "Give them, and train again, to save or use the classifier."
        )


def features_for(directions: int) -> tuple[str, ...]:
    return ("SDAC", "ACMB") if directions > 1 else ("ACMB",)


def same_bvalues(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return all(same_b(a, b) or max(a, b) <= UNWEIGHTED_B for a, b in zip(first, second, strict=True))


def same_cut(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-4)


def _damaged(name: str) -> InputError:
    return InputError(f"The classifier's '{name}' is missing or damaged. Train and save it again.")


def _number(value: Any, name: str) -> float:
    if not (isinstance(value, float) and math.isfinite(value)):
        raise _damaged(name)
    return value


def _count(content: Mapping[str, Any], name: str) -> int:
    value = _number(content.get(name), name)
    if value < 1 or not value.is_integer():
        raise _damaged(name)
    return int(value)
