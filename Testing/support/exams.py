"""Small diffusion exams with known truth."""

import numpy as np

from oncomri import DWISeries
from oncomri.phantoms.noise import rician

PAPER_B = np.repeat([50.0, 600.0, 900.0], 9)


def noisy_exam(
    bvalues=PAPER_B, s0=500.0, adc=1e-3, noise=10.0, shape=(2, 40, 50), seed=0, dtype=None, **more
):
    b = np.asarray(bvalues, float)[:, None, None, None]
    clean = np.broadcast_to(s0 * np.exp(-b * adc), (len(b), *shape))
    if more.get("averages") is not None:
        noise = noise / np.sqrt(more["averages"])[:, None, None, None]
    signal = rician(clean, noise, np.random.default_rng(seed))
    return DWISeries(signal if dtype is None else np.rint(signal).astype(dtype), bvalues, **more)


def disc(shape, radius):
    _, j, i = np.indices(shape)
    return np.hypot(j - shape[1] / 2, i - shape[2] / 2) < radius


def random_grid(random, tilt=0.3):
    """An oblique ijk_to_ras with its axes in any order and sense."""
    from scipy.spatial.transform import Rotation

    axes = np.eye(3)[:, random.permutation(3)] * random.choice([-1, 1], 3) * random.uniform(1, 4, 3)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(random.uniform(-tilt, tilt, 3)).as_matrix() @ axes
    matrix[:3, 3] = random.uniform(-50, 50, 3)
    return matrix
