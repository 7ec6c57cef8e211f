"""IVIM test inputs, and the fits written the plain, slow way."""

import numpy as np
from scipy.io import loadmat
from scipy.optimize import curve_fit, minimize
from scipy.special import expit, i0e, logit

from oncomri import DWISeries, ivim

B = np.array([0, 10, 20, 30, 40, 50, 75, 100, 150, 250, 400, 600.0])
RANGES = ((0.8e-3, 2.5e-3), (0.02, 0.35), (0.015, 0.1))
NAMES = ("d", "f", "d_star")


def acquire(truth, snr, b=B, seed=0, s0=1.0):
    """An exam of one row of voxels, with Rician noise."""
    clean = ivim.signal(b, *truth, s0)
    real, imaginary = np.random.default_rng([seed, 1]).normal(0, np.max(s0) / snr, (2, *clean.shape))
    return DWISeries(np.hypot(clean + real, imaginary).astype(np.float32)[:, None, None], b)


def workload(count, snr, b=B, ranges=RANGES, seed=0):
    random = np.random.default_rng(seed)
    truth = np.array([random.uniform(*limits, count) for limits in ranges])
    return acquire(truth, snr, b, seed), truth


def parameters(fit, names=NAMES):
    return np.array([getattr(fit, name).ravel() for name in names], float)


def rmse(fit, truth):
    return np.sqrt(np.mean((parameters(fit) - truth) ** 2, axis=1))


def coverage(fit, truth):
    low, high = np.array([fit.interval(name) for name in NAMES]).reshape(3, 2, -1).swapaxes(0, 1)
    return ((low <= truth) & (truth <= high)).mean(axis=1)


def abdomen(path):
    """The bipolar images of a volunteer, the abdomen's mask and the organs' labels."""
    data = loadmat(path)
    b, time, shape = (data[name].ravel().astype(float) for name in ("b", "T", "betta"))
    keep = (b == 0) | ((shape == 1) & (time >= 70))
    return DWISeries(data["data"][keep][:, None], b[keep]), data["mask"][None] > 0, data["rois"][None]


def held_out_error(dwi, mask, method):
    """The RMS error in predicting every other image of each b-value from the rest, both ways round."""
    order, squares = np.argsort(dwi.bvalues, kind="stable"), []
    for seen, unseen in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        fit = ivim.fit(DWISeries(dwi.signal[seen], dwi.bvalues[seen]), method, mask)
        predicted = ivim.signal(dwi.bvalues[unseen], fit.d[mask], fit.f[mask], fit.d_star[mask], fit.s0[mask])
        squares.append(np.mean((predicted - dwi.signal[unseen][:, mask]) ** 2))
    return np.sqrt(np.mean(squares))


def model(b, d, f, d_star, s0):
    return s0 * (f * np.exp(-b * d_star) + (1 - f) * np.exp(-b * d))


def scipy_fit(b, y, bounds, fixed_d_star=None):
    """(D, f, D*, S0) from `curve_fit`."""
    low, high = np.array([bounds.d, bounds.f, bounds.d_star, (0, np.inf)]).T
    start = np.array([1.5e-3, 0.15, 0.05, y.max()])
    if fixed_d_star is None:
        return curve_fit(model, b, y, start, bounds=(low, high), maxfev=5000)[0]
    free = [0, 1, 3]
    found = curve_fit(
        lambda b, d, f, s0: model(b, d, f, fixed_d_star, s0),
        b,
        y,
        start[free],
        bounds=(low[free], high[free]),
    )
    return np.insert(found[0], 2, fixed_d_star)


def rician_cost(values, b, y, noise):
    clean = model(b, *values)
    return np.sum((y - clean) ** 2 / (2 * noise**2) - np.log(i0e(y * clean / noise**2)))


def scipy_mle(b, y, bounds, noise):
    unit = np.array([1e-3, 0.1, 0.05, y.max()])
    limits = np.array([bounds.d, bounds.f, bounds.d_star, (0, np.inf)]) / unit[:, None]
    start = scipy_fit(b, y, bounds) / unit
    return unit * minimize(lambda x: rician_cost(x * unit, b, y, noise), start, bounds=limits).x


def transformed(values):
    return np.array([np.log(values[0]), logit(values[1]), np.log(values[2])])


def sample_posterior(b, y, bounds, start, prior=None, steps=2500, walkers=32, seed=0):
    """Draws (3, draws, voxels) by Metropolis steps along the differences between walkers.

    They are of (D, f, D*) under a uniform prior, or of their transforms under a (mean, covariance).
    """
    random = np.random.default_rng(seed)
    low, high = np.array([bounds.d, bounds.f, bounds.d_star]).T[..., None, None]

    def log_density(x):
        values = np.array([np.exp(x[0]), expit(x[1]), np.exp(x[2])])
        shape = model(b[:, None, None], *values, 1)
        rss = (y * y).sum(axis=0) - (y[:, None] * shape).sum(axis=0) ** 2 / (shape * shape).sum(axis=0)
        if prior is None:
            log_prior = x[0] + x[2] + np.log(values[1] * (1 - values[1]))
        else:
            offset = x - prior[0][:, None, None]
            log_prior = -0.5 * np.einsum("iwv,ij,jwv->wv", offset, np.linalg.inv(prior[1]), offset)
        inside = ((values >= low) & (values <= high)).all(axis=0)
        return np.where(inside, log_prior - len(b) / 2 * np.log(rss), -np.inf), values

    x = transformed(start)[:, None] + random.normal(0, 0.003, (3, walkers, y.shape[1]))
    with np.errstate(all="ignore"):
        height, values = log_density(x)
        draws = []
        for step in range(steps):
            # Half of the walkers move, along lines drawn from the half that stands still.
            still = np.arange(step % 2, walkers, 2)
            jump = x[:, random.choice(still, walkers)] - x[:, random.choice(still, walkers)]
            jump[:, still] = 0
            trial = x + jump * random.choice([0.2, 0.6, 1.0])
            trial_height, trial_values = log_density(trial)
            accept = np.log(random.random(height.shape)) < trial_height - height
            x, values = np.where(accept, trial, x), np.where(accept, trial_values, values)
            height = np.where(accept, trial_height, height)
            if step > steps // 4 and step % 3 == 0:
                draws.append(values if prior is None else x)
    return np.concatenate(draws, axis=1)


def organ_with_lesion(voxels, snr):
    """A well-perfused organ, and the mask of its 100 voxels with D = 0.7e-3 mm²/s and f = 0.04."""
    truth = np.random.default_rng(0).normal((1.5e-3, 0.28, 0.07), (1e-4, 0.03, 0.01), (voxels, 3))
    truth[:100] = 0.7e-3, 0.04, 0.02
    return acquire(truth.T, snr), (np.arange(voxels) < 100)[None, None]
