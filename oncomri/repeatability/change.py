"""Whether a tumour's change between two visits exceeds the noise of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncomri.errors import InputError
from oncomri.plots import Curve, Lines
from oncomri.repeatability import headings
from oncomri.repeatability.model import NoiseModel, VariableNoise
from oncomri.repeatability.pairs import Names, Pairs, as_pairs, layout, read_pairs
from oncomri.tables import Columns, Table, key, split_unit
from oncomri.wording import listed

LEVEL = 0.05
# A value this many times outside the cohort's range says more about its unit than about the tumour.
_FAR = 10


@dataclass(frozen=True, eq=False)
class Change:
    """`lower`, `upper` and `p` have the axes (tumour, variable), and are NaN where there is no verdict.

    With no real change, the second value lies between the limits 95% of the time.
    `joint_f` is the joint test's statistic, over `joint_count` variables.
    """

    pairs: Pairs
    variables: tuple[VariableNoise, ...]
    lower: np.ndarray
    upper: np.ndarray
    p: np.ndarray
    joint_count: np.ndarray
    joint_f: np.ndarray
    joint_limit: np.ndarray
    joint_p: np.ndarray
    notes: tuple[str, ...]

    @property
    def changed(self) -> np.ndarray:
        return self.p < LEVEL

    @property
    def jointly_changed(self) -> np.ndarray:
        return self.joint_p < LEVEL

    def tables(self) -> dict[str, Columns]:
        pairs, count = self.pairs, len(self.variables)
        before, after = pairs.first.ravel(), pairs.second.ravel()
        percent = np.divide(100 * (after - before), before, np.full(len(before), np.nan), where=before > 0)
        return {
            "Change in all variables together": {
                "Subject": list(pairs.subjects),
                "Segment": list(pairs.segments),
                "Verdict": _verdicts(self.joint_p, "Changed"),
                "Variables": self.joint_count.tolist(),
                "F": self.joint_f.tolist(),
                "F limit (95%)": self.joint_limit.tolist(),
                "p": self.joint_p.tolist(),
            },
            "Change in each variable": {
                "Subject": np.repeat(pairs.subjects, count).tolist(),
                "Segment": np.repeat(pairs.segments, count).tolist(),
                "Variable": list(pairs.variables) * len(pairs),
                "Verdict": _verdicts(self.p.ravel(), np.where(after > before, "Increase", "Decrease")),
                "Before": before.tolist(),
                "After": after.tolist(),
                "Change (%)": percent.tolist(),
                "Lower limit (95%)": self.lower.ravel().tolist(),
                "Upper limit (95%)": self.upper.ravel().tolist(),
                "p": self.p.ravel().tolist(),
            },
        }

    def plots(self) -> list[Lines]:
        plots = []
        for index, variable in enumerate(self.variables):
            before, after = self.pairs.first[:, index], self.pairs.second[:, index]
            span = np.concatenate(
                [before[np.isfinite(self.p[:, index])], [variable.lowest, variable.highest]]
            )
            levels = np.linspace(span.min(), span.max(), 100)
            top = 2 * np.nanmax(abs(np.concatenate([span, after])))
            curves = [
                Curve(name, levels[limit < top], limit[limit < top])
                for name, limit in zip(("Lower limit", "Upper limit"), _limits(variable, levels), strict=True)
            ]
            groups = {"Within noise": self.p[:, index] >= LEVEL, "Changed": self.changed[:, index]}
            curves += [Curve(name, before[at], after[at], points=True) for name, at in groups.items()]
            drawn = [curve for curve in curves if len(curve.x)]
            plots.append(Lines(f"Change in {variable.name}", "Before", "After", drawn))
        return plots


def assess_change(
    model: NoiseModel,
    table: Columns | Pairs,
    variables: Names = None,
    *,
    segment: Names = None,
    visits: Sequence[object] | None = None,
) -> Change:
    """Test each tumour, whose first visit is before treatment and whose second is after it."""
    from scipy import special

    pairs, columns, notes = _read(model, table, variables, segment, visits)
    noises = tuple(model.variables[column] for column in columns)
    lower, upper, p, scores = np.full((4, *pairs.first.shape), np.nan)
    for index, noise in enumerate(noises):
        before, after = pairs.first[:, index], pairs.second[:, index]
        known = _assessable(noise, pairs, before, after, notes)
        before, after = before[known], after[known]
        sd, dof = _predicted(noise, before)
        t = (noise.transform(after) - noise.transform(before)) / sd
        tail = special.stdtr(dof, -abs(t))
        p[known, index] = 2 * tail
        lower[known, index], upper[known, index] = _limits(noise, before)
        # The score that would have this p if θ were known, which is what Hotelling's test assumes.
        score = -np.sign(t) * special.stdtrit(model.pairs, tail.clip(1e-30))
        scores[known, index] = np.where((before == 0) & (after == 0), np.nan, score)
    joint = _joint(scores, model.correlation[np.ix_(columns, columns)], model.pairs)
    if (joint[0] >= model.pairs).any():
        notes.append("The joint test needs a model with more pairs than variables. Choose fewer variables.")
    return Change(pairs, noises, lower, upper, p, *joint, tuple(notes))


def _predicted(noise: VariableNoise, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SD of the transformed change from each level, and the degrees of freedom with which it is known.

    Fitting θ is a regression of the log variance on the log level. At leverage h its prediction has the
    variance 2h, as would a variance from 1/h pairs, and it is biased by −2/N where that one would be by −h.
    """
    if noise.signed:
        return np.full(len(before), noise.sd), np.full(len(before), float(noise.pairs))
    # Noise alone lifts a value of 0 to about this level.
    floor = noise.restore(noise.transform(0.0) + noise.sd / 2) if noise.theta > 0 else 0
    logs = np.log(np.maximum(before, floor).clip(1e-300) / noise.scale)
    # In SDs of the levels. The first value is noisier than its pair's level, which lies nearer the mean.
    distance = logs * noise.log_sd / (noise.log_sd**2 + noise.sd**2 / 4)
    leverage = np.minimum((1 + distance**2) / noise.pairs, 1)
    return noise.sd * np.exp(1 / noise.pairs - leverage / 2), 1 / leverage


def _limits(noise: VariableNoise, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy import special

    sd, dof = _predicted(noise, before)
    centre, reach = noise.transform(before), sd * special.stdtrit(dof, 1 - LEVEL / 2)
    return noise.restore(centre - reach), noise.restore(centre + reach)


def _joint(
    scores: np.ndarray, correlation: np.ndarray, pairs: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Hotelling's test of each row, on the variables that it has: their count, F, its limit and p."""
    from scipy import special

    counts = np.zeros(len(scores), int)
    f, limit, p = np.full((3, len(scores)), np.nan)
    patterns, groups = np.unique(np.isfinite(scores), axis=0, return_inverse=True)
    for group, known in enumerate(patterns):
        rows = groups.ravel() == group
        counts[rows] = known.sum()
        if 0 < known.sum() < pairs:
            variances, axes = np.linalg.eigh(correlation[np.ix_(known, known)])
            # A variable that only repeats another adds no direction.
            real = variances > 1e-8
            t_squared = ((scores[np.ix_(rows, known)] @ axes[:, real]) ** 2 / variances[real]).sum(axis=1)
            rank, dof = real.sum(), pairs - real.sum() + 1
            f[rows] = t_squared * dof / (pairs * rank)
            limit[rows], p[rows] = special.fdtri(rank, dof, 1 - LEVEL), special.fdtrc(rank, dof, f[rows])
    return counts, f, limit, p


def _assessable(
    noise: VariableNoise, pairs: Pairs, before: np.ndarray, after: np.ndarray, notes: list[str]
) -> np.ndarray:
    often_zero = headings.is_often_zero(noise.name)
    far = abs(before) > _FAR * max(noise.highest, -noise.lowest)
    if not noise.signed and not often_zero:
        far |= (before > 0) & (before < noise.lowest / _FAR)
    if far.all() and (len(far) > 1 or len(pairs.variables) == 1):
        raise InputError(
            f"'{noise.name}' is about {np.median(before):.3g} here, but ran from {noise.lowest:.3g} to "
            f"{noise.highest:.3g} in the model's cohort. Give it in the model's unit."
        )
    zero = (before == 0) & (noise.theta <= 0)
    if not noise.signed and not often_zero:
        # Where repeats gave zeros with no treatment, a new zero is no sign of change.
        zero = (before == 0) | ((after == 0) & (noise.zeros > 0))
    reasons = {
        "a cell is empty": np.isnan(before + after),
        "the model has no negative values": ((before < 0) | (after < 0)) & (not noise.signed),
        "the model does not describe its zeros": zero,
        "the first value is far outside the model's range (check its unit)": far,
    }
    known = np.ones(len(before), bool)
    for reason, applies in reasons.items():
        if (known & applies).any():
            notes.append(
                f"No verdict on '{noise.name}', as {reason}: {listed(pairs.names(known & applies))}."
            )
        known &= ~applies
    if (outside := known & ((before < noise.lowest) | (before > noise.highest))).any():
        notes.append(
            f"'{noise.name}' starts outside the range of the model's cohort, so its limits are less sure: "
            f"{listed(pairs.names(outside))}."
        )
    return known


def _read(
    model: NoiseModel,
    table: Columns | Pairs,
    variables: Names,
    segment: Names,
    visits: Sequence[object] | None,
) -> tuple[Pairs, list[int], list[str]]:
    """The pairs, the index in the model of each of their variables, and notes."""
    if isinstance(table, Pairs):
        columns, notes = _match(model, table.variables, variables)
        pairs = as_pairs(table, list(columns), segment=segment, visits=visits)
    else:
        table = Table.of(table)
        columns, notes = _match(model, list(layout(table)[1]), variables)
        heading = table.find(*headings.METHOD)
        method = model.method if heading and key(model.method) in map(key, table.texts(heading)) else ""
        pairs = read_pairs(table, list(columns), segment=segment, method=method or None, visits=visits)
    if model.method and pairs.method and key(model.method) != key(pairs.method):
        raise InputError(
            f"The model describes the method '{model.method}', and the table holds '{pairs.method}'. "
            "Fit the exams with the model's method."
        )
    return pairs, list(columns.values()), [*pairs.notes, *notes]


def _match(model: NoiseModel, held: Sequence[str], variables: Names) -> tuple[dict[str, int], list[str]]:
    names = [variable.name for variable in model.variables]
    wanted = names if variables is None else headings.find_variables(variables, names, "The model")
    columns, absent = {}, []
    for name in wanted:
        alike = [heading for heading in held if headings.name_key(heading) == headings.name_key(name)]
        same = [heading for heading in alike if headings.unit_key(heading) == headings.unit_key(name)]
        if same:
            columns[name if name in same else same[0]] = names.index(name)
        elif alike:
            ours, theirs = (split_unit(heading)[1] or "no stated unit" for heading in (name, alike[0]))
            raise InputError(
                f"The column '{alike[0]}' is in {theirs}, and the model in {ours}. "
                f"Give it in the model's unit, and name it '{name}'."
            )
        else:
            absent.append(name)
    if not columns:
        raise InputError(
            f"The table has none of the model's variables, {listed(wanted)}. Name its columns so."
        )
    return columns, [f"The table lacks {listed(absent)}, so the tests use the rest."] if absent else []


def _verdicts(p: np.ndarray, changed: str | np.ndarray) -> list[str]:
    return np.where(np.isnan(p), "No verdict", np.where(p < LEVEL, changed, "Within noise")).tolist()
