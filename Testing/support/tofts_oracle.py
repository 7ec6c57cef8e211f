"""The Tofts model written apart from the library: simulated curves, and a scipy fit for each voxel."""

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from oncomri.dce.model import parker
from oncomri.series import DCESeries, FlipAngleSeries

PAPER_TIMES = 4.97 * np.arange(75)
LOWER, UPPER = (0, 1e-3, 0, -5), (5, 1, 1, 20)


def population(times):
    return parker(times, 30) / 0.58


def curve(times, grid, plasma, ktrans, ve, vp, delay):
    """`plasma` is sampled on the even `grid`. The convolution is exact for straight lines between samples."""
    x = max(ktrans / 60 / (ve or 1) * (grid[1] - grid[0]), 1e-7)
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


def signal_of(agent, t1=1000.0, angle=20.0, tr=4.0, m0=10_000.0):
    """The spoiled gradient echo with `agent` mM at a relaxivity of 4.5."""
    e1, angle = np.exp(-tr * (1 / t1 + 4.5e-3 * agent)), np.radians(angle)
    return m0 * np.sin(angle) * (1 - e1) / (1 - e1 * np.cos(angle))


def exam(times=PAPER_TIMES, arrival=30.0, noise=4.0, shape=(2, 16, 16), artery=12, b1=1.0, seed=0, **limits):
    """An exam without air, and its true Ktrans, ve, vp and delay (4, k, j, i).

    Its first `artery` voxels are blood with a T1 of 1440 ms, and the rest tissue with one of 1000 ms.
    The tissue's baseline signal is 213. `limits` are `simulate`'s.
    """

    def plasma(at):
        return parker(at, arrival) / 0.58

    agent, truth = simulate(int(np.prod(shape)), 0, times, plasma, seed, **limits)
    agent[:, :artery], truth[:, :artery] = parker(times, arrival)[:, None], np.nan
    t1 = np.where(np.arange(truth.shape[1]) < artery, 1440.0, 1000.0).reshape(shape)
    random = np.random.default_rng([seed, 1])

    def measured(clean, sigma):
        return np.hypot(random.normal(clean, sigma), random.normal(0, sigma, clean.shape)).astype(np.float32)

    angles = np.array([2.0, 10, 20])
    vfa = FlipAngleSeries(
        measured(np.array([signal_of(0, t1, a * b1) for a in angles]), noise / 8), angles, 4
    )
    signal = measured(signal_of(agent.reshape(-1, *shape), t1, 20 * b1), noise)
    return DCESeries(signal, times, 20, 4, np.diag([2, 2, 5, 1]), vfa), truth.reshape(4, *shape)
