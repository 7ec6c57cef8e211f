"""The Tofts model written apart from the library: simulated curves, and a scipy fit for each voxel."""

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from oncomri.dce.model import parker

PAPER_TIMES = 4.97 * np.arange(75)
LOWER, UPPER = (0, 1e-3, 0, -5), (5, 1, 1, 20)


def population(times):
    return parker(times, 30) / 0.58


def curve(times, grid, plasma, ktrans, ve, vp, delay):
    """`plasma` is sampled on the even `grid`. The convolution is exact for straight lines between samples."""
    x = max(ktrans / 60 / ve * (grid[1] - grid[0]), 1e-7)
    decay, mean = np.exp(-x), -np.expm1(-x) / x
    leakage = lfilter([1 - mean, mean - decay], [1, -decay], plasma)
    return np.interp(times - delay, grid, ve * leakage + vp * plasma, left=0)


def fine(times, plasma, step=0.05):
    grid = np.arange(times[0], times[-1] + 6, step)
    return grid, plasma(grid)


def simulate(count, noise, times=PAPER_TIMES, plasma=population, seed=0, low=None, high=None):
    """Curves (frames, count) and their true Ktrans, ve, vp and delay (4, count)."""
    random = np.random.default_rng(seed)
    truth = random.uniform(low or (0.05, 0.1, 0, 0), high or (0.6, 0.6, 0.1, 10), (count, 4))
    grid, samples = fine(times, plasma)
    curves = np.array([curve(times, grid, samples, *row) for row in truth]).T
    return np.ascontiguousarray(curves + random.normal(0, noise, curves.shape)), truth.T


def scipy_fit(values, times, grid, plasma, start=(0.2, 0.3, 0.03, 5)):
    def misfit(parameters):
        return curve(times, grid, plasma, *parameters) - values

    return least_squares(misfit, start, bounds=(LOWER, UPPER), x_scale=(0.2, 0.3, 0.03, 5))
