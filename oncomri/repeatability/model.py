"""The noise of a cohort's repeat pairs, in a form that can be saved and applied to other tumours."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from oncomri.errors import InputError
from oncomri.repeatability.headings import is_often_zero
from oncomri.repeatability.pairs import Pairs
from oncomri.repeatability.power import MAX_THETA, MIN_PAIRS, fit_power, restore, transform
from oncomri.wording import counted, listed

FORMAT = "OncoMRI noise model"
VERSION = 1


@dataclass(frozen=True)
class VariableNoise:
    """`sd` is the RMS difference between repeats of ((x/scale)^θ − 1)/θ, over `pairs` pairs.

    `zeros` more pairs were left out. The values ran from `lowest` to `highest`, and the logarithms of the
    pairs' levels had the SD `log_sd`. A variable with negative values is not transformed: its θ is 1.
    """

    name: str
    theta: float
    theta_low: float
    theta_high: float
    scale: float
    sd: float
    log_sd: float
    lowest: float
    highest: float
    pairs: int
    zeros: int

    @property
    def signed(self) -> bool:
        return self.lowest < 0

    def transform(self, values: np.ndarray | float) -> np.ndarray:
        return transform(values / self.scale, self.theta)

    def restore(self, transformed: np.ndarray) -> np.ndarray:
        return self.scale * (transformed + 1 if self.signed else restore(transformed, self.theta))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """`correlation` is that of the variables' transformed differences, over `pairs` complete pairs."""

    variables: tuple[VariableNoise, ...]
    correlation: np.ndarray
    pairs: int
    method: str = ""

    def to_json(self) -> str:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "pairs": self.pairs,
            "variables": [asdict(variable) for variable in self.variables],
            "correlation": self.correlation.tolist(),
        }
        return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "NoiseModel":
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError("This is not a noise model. Give the JSON file of a repeatability analysis.")
        version = _field(content, "version", int)
        if version > VERSION:
            raise InputError(
                f"The noise model has format version {version}, and this OncoMRI reads up to {VERSION}. "
                "Update OncoMRI."
            )
        _require(version > 0, "version")
        variables = tuple(map(_read_variable, _field(content, "variables", list)))
        _require(0 < len({variable.name for variable in variables}) == len(variables), "variables")
        pairs = _field(content, "pairs", int)
        _require(pairs >= MIN_PAIRS, "pairs")
        correlation = _read_correlation(_field(content, "correlation", list), len(variables))
        return cls(variables, correlation, pairs, _field(content, "method", str))


def fit_noise(pairs: Pairs) -> tuple[NoiseModel, list[str]]:
    """The model of those variables that show noise, and notes on what it leaves out."""
    if len(pairs) < MIN_PAIRS:
        problem = f"Too few repeat pairs: {len(pairs)}. The noise needs {MIN_PAIRS} or more, so add subjects."
        raise InputError(" ".join((problem, *pairs.notes)))
    variables, differences, notes = [], [], []
    for name, first, second in zip(pairs.variables, pairs.first.T, pairs.second.T, strict=True):
        complete = np.isfinite(first + second)
        first, second = first[complete], second[complete]
        if reason := _unusable(name, first, second):
            notes.append(f"'{name}' is left out: {reason}.")
            continue
        variable = _fit_variable(name, first, second)
        notes += _remarks(variable)
        change = variable.transform(second) - variable.transform(first)
        difference = np.full(len(pairs), np.nan)
        difference[complete] = np.where(_noisy(name, first, second), change / variable.sd, 0)
        variables.append(variable)
        differences.append(difference)
    if not variables:
        raise InputError(
            f"No variable can be analysed. {' '.join(notes)} Give other variables or more pairs."
        )
    scores = np.array(differences)
    complete = np.isfinite(scores).all(axis=0)
    if complete.sum() < MIN_PAIRS:
        gaps = [variable.name for variable, row in zip(variables, scores, strict=True) if np.isnan(row).any()]
        raise InputError(
            f"Of {len(pairs)} pairs, {complete.sum()} have all variables, and {MIN_PAIRS} are needed. "
            f"Fill in or leave out {listed(gaps)}."
        )
    if not complete.all():
        notes.append(
            f"Counted only for the variables that they have, since cells are empty: "
            f"{counted((~complete).sum(), 'tumour')}, {listed(pairs.names(~complete))}."
        )
    products = scores[:, complete] @ scores[:, complete].T
    norms = np.sqrt(np.diag(products)).clip(1e-100)
    correlation = products / np.outer(norms, norms)
    np.fill_diagonal(correlation, 1)
    return NoiseModel(tuple(variables), correlation, int(complete.sum()), pairs.method), notes


def _noisy(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which of these complete pairs show the variable's noise, and not the floor at 0."""
    if min(first.min(), second.min()) < 0:
        return np.ones(len(first), bool)
    return first + second > 0 if is_often_zero(name) else (first > 0) & (second > 0)


def _unusable(name: str, first: np.ndarray, second: np.ndarray) -> str:
    if len(first) < MIN_PAIRS:
        return f"it has values for {counted(len(first), 'pair')}, and {MIN_PAIRS} are needed"
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return "it is constant"
    used = _noisy(name, first, second)
    if used.sum() < MIN_PAIRS:
        return f"it is above 0 in {counted(used.sum(), 'pair')}, and {MIN_PAIRS} are needed"
    if np.ptp((first - second)[used]) <= 1e-9 * abs(first).max():
        return "it is the same at both visits, or differs by a constant, so it shows no noise"
    return ""


def _fit_variable(name: str, first: np.ndarray, second: np.ndarray) -> VariableNoise:
    both = np.array([first, second])
    lowest, highest = float(both.min()), float(both.max())
    if lowest < 0:
        scale = highest - lowest
        sd = float(np.sqrt(np.mean((first - second) ** 2))) / scale
        return VariableNoise(name, 1.0, 1.0, 1.0, scale, sd, 0.0, lowest, highest, len(first), 0)
    fit = fit_power(first, second, keep_zeros=is_often_zero(name))
    one, other = transform(both[:, fit.used] / fit.scale, fit.theta)
    sd = float(np.sqrt(np.mean((one - other) ** 2)))
    return VariableNoise(
        name, fit.theta, *fit.interval, fit.scale, sd, fit.log_sd, lowest, highest, len(one), fit.zeros
    )


def _remarks(variable: VariableNoise) -> list[str]:
    notes = []
    if variable.signed:
        notes.append(f"'{variable.name}' has negative values, so it is not transformed.")
    if variable.zeros:
        kind = "two zeros" if is_often_zero(variable.name) else "a zero"
        notes.append(
            f"'{variable.name}': θ is above 0, and leaves out {counted(variable.zeros, 'pair')} with {kind}."
        )
    if variable.theta_high - variable.theta_low > 2:
        notes.append(f"'{variable.name}': θ is poorly known, since the pairs are few or their levels alike.")
    return notes


def _read_variable(content: Any) -> VariableNoise:
    _require(isinstance(content, dict), "variables")
    variable = VariableNoise(*(_field(content, field.name, field.type) for field in fields(VariableNoise)))
    _require(-MAX_THETA <= variable.theta_low <= variable.theta <= variable.theta_high <= MAX_THETA, "theta")
    _require(variable.theta == 1 if variable.signed else variable.lowest > 0 or variable.theta > 0, "theta")
    _require(variable.scale > 0, "scale")
    _require(variable.sd > 0, "sd")
    _require(variable.log_sd >= 0, "log_sd")
    _require(variable.lowest < variable.highest, "lowest")
    _require(variable.pairs >= MIN_PAIRS, "pairs")
    _require(variable.zeros >= 0, "zeros")
    return variable


def _read_correlation(rows: list[Any], size: int) -> np.ndarray:
    _require(
        len(rows) == size and all(isinstance(row, list) and len(row) == size for row in rows), "correlation"
    )
    _require(all(_is_a(cell, float) for row in rows for cell in row), "correlation")
    matrix = np.array(rows, float)
    symmetric = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    _require(symmetric and np.linalg.eigvalsh(matrix)[0] > -1e-9, "correlation")
    return matrix


def _field(content: dict[str, Any], name: str, kind: Any) -> Any:
    _require(_is_a(content.get(name), kind), name)
    return content[name]


def _is_a(value: Any, kind: Any) -> bool:
    if kind is float:
        return type(value) in (int, float) and abs(value) < 1e300
    return type(value) is kind and (kind is not int or abs(value) < 2**53)


def _require(valid: bool, name: str) -> None:
    if not valid:
        raise InputError(
            f"The noise model is damaged: '{name}' is missing or wrong. Save it again from its cohort."
        )
