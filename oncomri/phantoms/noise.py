"""The noise of magnitude images."""

import numpy as np


def rician(signal: np.ndarray, sigma: float | np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The magnitude of `signal` plus complex Gaussian noise of SD `sigma` per channel, as float32."""
    real, imaginary = random.standard_normal((2, *signal.shape), np.float32) * np.asarray(sigma, np.float32)
    real += signal
    return np.sqrt(real * real + imaginary * imaginary)
