"""Logistic regression, for all the folds of a cross-validation at once."""

import numpy as np

# Newton's method needs under 15 steps where a best fit exists. With separable classes it never settles.
_STEPS = 25
_SETTLED = 1e-7
# On the coefficients of standardised features: a standard normal prior.
_RIDGE = 1.0


def deal_folds(malignant: np.ndarray, patient: np.ndarray, folds: int, repeats: int, seed: int) -> np.ndarray:
    """Each lesion's fold (repeats, n), with a patient's lesions together and each class spread evenly."""
    held = np.stack([np.bincount(patient, lesions) for lesions in (malignant, ~malignant)], axis=1)
    weights = held / held.sum(axis=0)
    # Patients with many lesions go first, so that the others can even the folds out.
    order = np.argsort(np.random.default_rng(seed).random((repeats, len(held))) - held.sum(axis=1), axis=1)
    load, fold = np.zeros((repeats, folds, 2)), np.empty(order.shape, int)
    every = np.arange(repeats)
    for dealt in order.T:
        crowding = (load * (weights[dealt, None] + 1e-9)).sum(axis=2)
        fold[every, dealt] = emptiest = crowding.argmin(axis=1)
        load[every, emptiest] += held[dealt]
    return fold[:, patient]


def fit(features: np.ndarray, malignant: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit `features` (n, f) on each row of the mask `training` (m, n), by maximum likelihood.

    Gives the intercept and coefficients (m, 1 + f), and which fits had no maximum and took a ridge penalty.
    """
    share = training / training.sum(axis=1, keepdims=True)
    centre = share @ features
    centred = features - centre[:, None]
    spread = np.sqrt(share[:, None] @ centred**2)[:, 0]
    # A constant feature gets a coefficient of 0.
    spread[spread <= 1e-9 * np.abs(centre)] = np.inf
    design = np.concatenate([np.ones((*training.shape, 1)), centred / spread[:, None]], axis=2)
    weights, separable = _newton(design, malignant, training, 0.0)
    weights[separable] = _newton(design[separable], malignant, training[separable], _RIDGE)[0]
    slopes = weights[:, 1:] / spread
    return np.column_stack([weights[:, 0] - (slopes * centre).sum(axis=1), slopes]), separable


def _newton(
    design: np.ndarray, malignant: np.ndarray, training: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import expit

    weights = np.zeros((len(design), design.shape[2]))
    penalty = ridge * (np.arange(design.shape[2]) > 0)
    moving = np.arange(len(design))
    for _ in range(_STEPS):
        rows, used = design[moving], training[moving]
        fitted = expit((rows @ weights[moving, :, None])[..., 0])
        gradient = ((used * (malignant - fitted))[:, None] @ rows)[:, 0] - penalty * weights[moving]
        curvature = (rows.mT * (used * fitted * (1 - fitted))[:, None]) @ rows + np.diag(penalty)
        curvature += np.eye(len(penalty)) * 1e-13 * (1 + curvature[:, :1, :1])
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        weights[moving] += step
        moving = moving[np.abs(step).max(axis=1) > _SETTLED]
        if not len(moving):
            break
    return weights, np.isin(np.arange(len(design)), moving)
