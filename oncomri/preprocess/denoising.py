"""Rician non-local means for spatially varying noise, with one set of weights for all images of a slice.

After Manjón et al., J Magn Reson Imaging 31:192 (2010). Voxels are alike if their whole decay curves are, so
a lesion that shows at any b-value is kept at all of them. The work is done on principal components.
"""

import math
from dataclasses import replace

import numpy as np

from oncomri.blocks import Progress, for_each, product, spans
from oncomri.errors import InputError
from oncomri.preprocess.noise import estimate_noise, without_bias
from oncomri.series import DWISeries

# Voxels, in the slice.
_SEARCH_RADIUS = 4
# The fewest and the most principal components that patches are compared in.
_COMPONENTS = (3, 8)
# A weight falls by e for each so many standard deviations that a distance lies above that of noise.
_SOFTNESS = 2.0
# The centre's share of a patch's distance, on top of its ninth. It keeps lesions smaller than a patch.
_CENTRE = 0.15
# Values that are averaged at once, to stay in the cache.
_BLOCK = 65_536
# What `_blurred` leaves of the variance of white noise.
_BLURRED_VARIANCE = (6 / 16) ** 2


def denoise(dwi: DWISeries, *, threads: int | None = None, progress: Progress | None = None) -> DWISeries:
    """The exam in float32, with less noise and without the Rician bias.

    Voxels that were not measured, are zero throughout or hold a NaN stay as they are, and affect no others.
    """
    if not isinstance(dwi, DWISeries):
        raise InputError("Only diffusion exams can be denoised. Turn denoising off for this exam.")
    signal = np.empty(dwi.signal.shape, np.float32)
    averages = np.ones(len(signal)) if dwi.averages is None else dwi.averages

    def run(k: int) -> None:
        signal[:, k] = dwi.signal[:, k]
        _denoise_slice(signal[:, k], averages, True if dwi.measured is None else dwi.measured[k])

    for_each(run, range(dwi.shape[0]), threads, progress)
    notes = (*dwi.source.notes, "Denoised by Rician non-local means.")
    return replace(dwi, signal=signal, source=replace(dwi.source, notes=notes))


def _denoise_slice(signal: np.ndarray, averages: np.ndarray, measured: np.ndarray | bool) -> None:
    finite = np.isfinite(signal)
    filled = finite & (signal != 0) & measured
    present = filled.any(axis=(1, 2))
    valid = finite[present].all(axis=0) & filled.any(axis=0)
    if not valid.any():
        return
    images = np.where(valid, signal[present], 0)
    # Equal noise in every image, and squares that float32 can hold.
    gain = (np.sqrt(averages[present]) / np.abs(images).max()).astype(np.float32)[:, None, None]
    images *= gain

    flat = images.reshape(len(images), -1)
    energy, mixtures = _components(flat)
    anatomy = min(max(len(images) // 2, min(len(images) - 1, _COMPONENTS[0])), _COMPONENTS[1])
    noise = estimate_noise(images, valid, mixtures[anatomy:])
    # Marchenko and Pastur's edge: noise alone gives no component more energy than this.
    noise_edge = noise.observed[valid].sum() * (1 + math.sqrt(len(images) / valid.sum())) ** 2
    count = np.clip(np.count_nonzero(energy > noise_edge), *_COMPONENTS)

    components = product(mixtures, flat).reshape(images.shape)
    means, noise_left = _weighted_means(components, components[:count], noise.variance, valid)
    means = _settled(means, noise.observed * noise_left, valid)
    means[:count] += _lost_detail((components[:count] - means[:count]) * valid, noise.variance)
    images = product(mixtures.T, means.reshape(flat.shape)).reshape(images.shape)
    images = without_bias(images, noise.variance * noise.share) / gain
    signal[present] = np.where(valid, images, signal[present])


def _settled(means: np.ndarray, variance: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Lee's filter on each component, for voxels with few like them: at edges, and in rich texture."""
    count = _local_mean(valid.astype(np.float32)) + np.float32(1e-9)
    local = _local_mean(means) / count
    rough = (means - local) * valid
    # A weak component's step at an edge looks like noise, unless it is seen to follow the strongest one.
    lead = rough[0]
    slope = _local_mean(rough[1:] * lead) / (_local_mean(lead * lead + 2 * variance) + np.float32(1e-20))
    rough[1:] -= slope * lead
    energy = _local_mean(rough * rough) / count + np.float32(1e-20)
    return valid * (means - rough * (variance / energy).clip(0, 1))


def _components(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energy of each principal mixture of the images (n, voxels), falling, and the mixtures as rows."""
    precise = flat.astype(float)
    gram = sum(product(precise[:, span], precise[:, span].T) for span in spans(flat.shape[1], 512))
    energy, vectors = np.linalg.eigh(gram)
    return energy[::-1], np.ascontiguousarray(vectors.T[::-1], np.float32)


def _lost_detail(removed: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """What the means took out of each component that is too smooth and too strong to be noise."""
    smooth = _blurred(removed)
    energy = _local_mean(smooth * smooth)
    return smooth * (1 - _BLURRED_VARIANCE * variance / (energy + np.float32(1e-20))).clip(0, 1)


def _local_mean(values: np.ndarray) -> np.ndarray:
    return _blurred(_blurred(values))


def _blurred(values: np.ndarray) -> np.ndarray:
    """Weights 1, 2, 1 along both axes."""
    for axis in (-2, -1):
        lines = values.swapaxes(0, axis)
        total = 2 * lines
        total[1:] += lines[:-1]
        total[:-1] += lines[1:]
        values = total.swapaxes(0, axis)
    return values / 16


def _weighted_means(
    images: np.ndarray, guide: np.ndarray, variance: np.ndarray, valid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's mean over the neighbours whose 3 × 3 patches in `guide` differ from its own by noise,
    and about what share of the noise's variance that mean keeps."""
    rows, columns = valid.shape
    margin = _SEARCH_RADIUS + 2
    stride = columns + margin

    def flat(values: np.ndarray) -> np.ndarray:
        """Rows end to end with margins between them, so that a neighbour is a fixed step away."""
        padded = np.zeros((*values.shape[:-2], rows + 2 * margin, stride), np.float32)
        padded[..., margin:-margin, :columns] = values
        return padded.reshape(*values.shape[:-2], -1)

    steps = [
        down * stride + right
        for down in range(_SEARCH_RADIUS + 1)
        for right in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1)
        if (down, right) > (0, 0) and math.hypot(down, right) <= _SEARCH_RADIUS + 0.5
    ]
    guide, variance, inside = flat(guide), flat(variance) + np.float32(1e-20), flat(valid)
    # A pair of voxels has one weight, which is stored at the first of them.
    weights = np.zeros((len(steps), len(inside)), np.float32)
    for step, weight in zip(steps, weights, strict=True):
        weight[stride + 1 : -step - stride - 1] = _weights(guide, variance, inside, step, stride)

    values = flat(np.concatenate([images, valid[None]]))
    total = np.empty((len(values), rows * stride), np.float32)
    for span in spans(rows * stride, max(_BLOCK // len(values), 1024)):
        start, stop = span.start + margin * stride, span.stop + margin * stride
        block = values[:, start:stop].copy()
        for step, weight in zip(steps, weights, strict=True):
            block += weight[start:stop] * values[:, start + step : stop + step]
            block += weight[start - step : stop - step] * values[:, start - step : stop - step]
        total[:, span] = block
    sums = total.reshape(-1, rows, stride)[..., :columns]
    weight_sum = sums[-1].clip(1, np.inf)
    return sums[:-1] / weight_sum, 1 / weight_sum


def _weights(
    guide: np.ndarray, variance: np.ndarray, inside: np.ndarray, step: int, stride: int
) -> np.ndarray:
    difference = guide[:, step:] - guide[:, :-step]
    pair = inside[step:] * inside[:-step]
    # What each voxel's squared distance has beyond that of noise, which is one for each component.
    excess = np.einsum("cv,cv->v", difference, difference) / (variance[step:] + variance[:-step])
    excess -= len(guide)
    excess *= pair
    across = excess[:-2] + excess[1:-1] + excess[2:]
    centre = slice(stride + 1, -stride - 1)
    patch = across[: -2 * stride] + across[stride:-stride] + across[2 * stride :]
    patch += 9 * _CENTRE * excess[centre]
    spread = math.sqrt(2 * len(guide) * (8 + (1 + 9 * _CENTRE) ** 2))
    patch *= -1 / (spread * _SOFTNESS)
    # The lower limit keeps clear of denormal numbers, which are slow.
    return np.exp(patch.clip(-40, 0)) * pair[centre]
