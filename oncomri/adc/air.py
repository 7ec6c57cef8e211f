"""Tells air from tissue in a fitted slice.

Air does not decay, so half of its ADCs are negative, and those show how bright and how noisy air is. A voxel
is air only if it is as dark as that and decays no more than that. An image without air loses nothing.
"""

import numpy as np

# mm²/s. Below this the images are equal but for rounding.
LEAST_ADC = 1e-6
# Fewer negative ADCs than this in a slice are stray voxels, not air.
_MIN_EVIDENCE = 20
# About this many voxels of a slice are looked at.
_SAMPLE_SIZE = 4096
# The sample misses the brightest air.
_LEVEL_MARGIN = 1.3
# In mean sizes of the negative decays: 5 SD.
_DECAY_LIMIT = 6.3


def find_air(adc: np.ndarray, s0: np.ndarray, mean_b: float) -> np.ndarray:
    """The air of slices (k, j, i), each judged alone because stations differ in gain and noise."""
    # At the mean b, the fitted signal is independent of the fitted slope.
    level = s0 * np.exp(adc * np.float32(-mean_b))
    # An odd step does not fall on the same columns of every row.
    sample = np.s_[:: (adc[0].size // _SAMPLE_SIZE) | 1]
    limits = [_limits(*(m.ravel()[sample] for m in maps)) for maps in zip(adc, level, strict=True)]
    highest_level, highest_decay = np.array(limits, np.float32).T[..., None, None]
    return (level <= highest_level) & (adc * level <= highest_decay)


def _limits(adc: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    """The highest level of air, and its highest decay in signal units, which is what noise limits."""
    order = np.argsort(level)[: np.count_nonzero(np.isfinite(level))]
    adc, level = adc[order], level[order]
    # Rises while over a quarter of the voxels do not decay, which is while most of them are air.
    score = np.cumsum(4 * (adc <= LEAST_ADC) - 1)
    if score.max(initial=0) < _MIN_EVIDENCE:
        return 0.0, 0.0
    end = int(score.argmax()) + 1
    rising = (adc * level)[:end][adc[:end] < -LEAST_ADC]
    return _LEVEL_MARGIN * level[end - 1], -_DECAY_LIMIT * rising.sum() / max(len(rising), 1)
