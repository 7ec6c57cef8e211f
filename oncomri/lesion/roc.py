"""ROC curves, their areas and intervals, for a plain score or a cross-validated one."""

from dataclasses import dataclass, field

import numpy as np

_FALSE_POSITIVE_RATE = 0.1
_Z_95 = 1.959964
_CURVE = np.linspace(0, 1, 201)


@dataclass(frozen=True, eq=False)
class ROC:
    """Sensitivities are at 90% specificity. Curves are (1 − specificity, sensitivity).

    The binormal values are NaN, and that curve is None, where the classes overlap too little to fit it.
    """

    malignant: int
    benign: int
    auc: float
    interval: tuple[float, float]
    sensitivity: float
    binormal_auc: float
    binormal_sensitivity: float
    curve: tuple[np.ndarray, np.ndarray] = field(repr=False)
    binormal_curve: tuple[np.ndarray, np.ndarray] | None = field(repr=False)


def roc(
    scores: np.ndarray, malignant: np.ndarray, patient: np.ndarray, folds: np.ndarray | None = None
) -> ROC:
    """`scores` (n,) rise with suspicion, and both classes are present.

    With `folds` (repeats, n), `scores` (repeats, fold, n) are those of the model trained without each fold.
    The AUC is then the mean of the held-out folds' own, and curves are the mean of the repeats'.
    """
    from scipy.special import ndtr, ndtri

    if folds is None:
        scores, folds = scores[None, None], np.zeros((1, len(scores)), int)
    training_error = _training_error(scores, malignant)
    scores = held_out(scores, folds)
    auc, interval = _area(scores, malignant, patient, folds, training_error)
    curves = [_empirical(repeat, malignant) for repeat in scores]
    curve = curves[0]
    if len(curves) > 1:
        mean = np.mean([np.interp(_CURVE, *points) for points in curves], axis=0)
        curve = np.append(0, _CURVE), np.append(0, mean)
    lines = [line for points in curves if (line := _binormal(*points))]
    offset, slope = np.mean(lines, axis=0) if 2 * len(lines) > len(curves) else (np.nan, np.nan)
    smooth = ndtr((offset + ndtri(np.append(_CURVE, _FALSE_POSITIVE_RATE))) / slope)
    return ROC(
        malignant=int(malignant.sum()),
        benign=int((~malignant).sum()),
        auc=auc,
        interval=interval,
        sensitivity=float(np.mean([y[x <= _FALSE_POSITIVE_RATE + 1e-12].max() for x, y in curves])),
        binormal_auc=float(ndtr(offset / np.hypot(1, slope))),
        binormal_sensitivity=float(smooth[-1]),
        curve=curve,
        binormal_curve=(_CURVE, smooth[:-1]) if np.isfinite(slope) else None,
    )


def held_out(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each lesion's score (repeats, n) from the model that did not see it."""
    return np.take_along_axis(scores, folds[:, None], axis=1)[:, 0]


def _training_error(scores: np.ndarray, malignant: np.ndarray) -> float:
    """The AUC's standard error from the choice of training set, by a jackknife over the folds' models.

    DeLong's error takes the model as fixed, which is far too hopeful where the features are weak.
    """
    areas = [[_share_below(row[malignant], row[~malignant]).mean() for row in repeat] for repeat in scores]
    return float(np.sqrt((scores.shape[1] - 1) * np.var(areas, axis=1).mean()))


def _empirical(scores: np.ndarray, malignant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(step, lesions).cumsum()) for lesions in (~malignant, malignant))
    return false / false[-1], true / true[-1]


def _binormal(false: np.ndarray, true: np.ndarray) -> tuple[float, float] | None:
    """The line z(specificity) = offset − slope · z(sensitivity) through the curve's inner points."""
    from scipy.special import ndtri

    inner = (np.minimum(false, true) > 0) & (np.maximum(false, true) < 1)
    x, y = ndtri(true[inner]), ndtri(1 - false[inner])
    if len(x) < 2 or not (np.ptp(x) and np.ptp(y)):
        return None
    slope = -np.mean((x - x.mean()) * y) / x.var()
    return float(y.mean() + slope * x.mean()), float(slope)


def _area(
    scores: np.ndarray, malignant: np.ndarray, patient: np.ndarray, folds: np.ndarray, training_error: float
) -> tuple[float, tuple[float, float]]:
    """The AUC, and DeLong's 95% interval on the logit scale, with a patient's lesions as one observation."""
    from scipy.special import expit, logit

    areas, placed, times = [], np.zeros(len(malignant)), np.zeros(len(malignant))
    for repeat, fold in zip(scores, folds, strict=True):
        for number in np.unique(fold):
            cancers, others = (np.flatnonzero((fold == number) & kind) for kind in (malignant, ~malignant))
            if len(cancers) and len(others):
                beaten = _share_below(repeat[cancers], repeat[others])
                areas.append(beaten.mean())
                placed[cancers] += beaten
                placed[others] += 1 - _share_below(repeat[others], repeat[cancers])
                times[cancers] += 1
                times[others] += 1
    auc = float(np.mean(areas)) if areas else np.nan
    classes = [kind & (times > 0) for kind in (malignant, ~malignant)]
    patients = [len(np.unique(patient[kind])) for kind in classes]
    if min(patients) < 2:
        return auc, (np.nan, np.nan)
    if auc in (0, 1):
        # DeLong's interval has no width here. This is the exact limit from independent pairs, all in order.
        limit = 0.025 ** (1 / min(patients))
        return auc, (limit, 1.0) if auc else (0.0, 1 - limit)
    influence = np.zeros(len(malignant))
    for kind, count in zip(classes, patients, strict=True):
        placement = placed[kind] / times[kind]
        influence[kind] = (placement - placement.mean()) / len(placement) * np.sqrt(count / (count - 1))
    # The same patients train and test, so the two errors are not independent: they add, not their squares.
    error = np.linalg.norm(np.bincount(patient, influence)) + training_error
    half_width = _Z_95 * error / (auc * (1 - auc))
    return auc, (float(expit(logit(auc) - half_width)), float(expit(logit(auc) + half_width)))


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` under each score. Ties count half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(others))
