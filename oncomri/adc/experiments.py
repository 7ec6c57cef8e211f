"""The paper's Monte Carlo of bias and variance, and its sweep over the SIWLS box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncomri.adc.fitting import ENOUGH_DOF, fit
from oncomri.adc.noise import chi_mean
from oncomri.adc.trace import trace_average
from oncomri.blocks import Progress, for_each
from oncomri.errors import InputError
from oncomri.plots import Curve, Lines, Surface
from oncomri.series import DWISeries, checked_mask

SNR_GRID = np.geomspace(1, 300, 20)
ADC_GRID = np.linspace(0, 4e-3, 21)
MONTE_CARLO_METHODS = ("DWLS", "IWLS", "IWLS on averages")


@dataclass(frozen=True, eq=False)
class MonteCarlo:
    """Each statistic has the axes (method, snr, adc).

    `adc_bias` is in mm²/s. `sigma_ratio` is the mean σ̂ over the true scatter of the ADCs, and
    `variance_ratio` is the variance of σ̂ that theory predicts over the one observed: both should be 1.
    """

    methods: tuple[str, ...]
    snr: np.ndarray
    adc: np.ndarray
    adc_bias: np.ndarray
    sigma_ratio: np.ndarray
    sigma_variance: np.ndarray
    variance_ratio: np.ndarray

    def plots(self) -> list[Surface]:
        statistics = (
            ("ADC bias (10⁻³ mm²/s)", 1e3 * self.adc_bias, (-0.2, 0.2)),
            ("mean σ̂ / true SD", self.sigma_ratio, (0.8, 1.2)),
            ("predicted / true Var σ̂", self.variance_ratio, (0.0, 2.0)),
        )
        axes = ("ADC (10⁻³ mm²/s)", "SNR at b = 0", 1e3 * self.adc, self.snr)
        return [
            Surface(f"{method}: {title}", *axes, values[index], diverging=limits, log_y=True)
            for title, values, limits in statistics
            for index, method in enumerate(self.methods)
        ]


def monte_carlo(
    snr: ArrayLike = SNR_GRID,
    adc: ArrayLike = ADC_GRID,
    bvalues: Sequence[float] = (50, 600, 900),
    repeats: int = 9,
    samples: int = 10_000,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> MonteCarlo:
    """Fit `samples` Rician voxels with S0 = 1 at every SNR and ADC."""
    # Not at the top: the phantoms import the science.
    from oncomri.phantoms.noise import rician

    snr, adc = np.atleast_1d(snr).astype(float), np.atleast_1d(adc).astype(float)
    if not (snr > 0).all() or samples < 2:
        raise InputError("The Monte Carlo needs positive SNRs and two or more samples.")
    b = np.repeat(np.asarray(bvalues, float), repeats)
    statistics = np.empty((4, len(MONTE_CARLO_METHODS), len(snr), len(adc)))

    def simulate(cell: tuple[int, ...]) -> None:
        noise, true_adc = 1 / snr[cell[0]], adc[cell[1]]
        clean = np.exp(-b * true_adc)
        voxels = np.broadcast_to(clean[:, None, None, None], (len(b), 1, 1, samples))
        dwi = DWISeries(rician(voxels, noise, np.random.default_rng([seed, *cell])), b)
        weights = clean**2
        true_variance = noise**2 / (weights @ (b - np.average(b, weights=weights)) ** 2)
        runs = ((dwi, "dwls"), (dwi, "iwls"), (trace_average(dwi, threads=1), "iwls"))
        for index, (series, method) in enumerate(runs):
            result = fit(series, method, threads=1)
            sigma_variance = np.nanvar(result.sigma, dtype=float)
            statistics[:, index, cell[0], cell[1]] = (
                np.nanmean(result.adc, dtype=float) - true_adc,
                np.nanmean(result.sigma, dtype=float) / np.nanstd(result.adc, dtype=float),
                sigma_variance,
                (1 / chi_mean(len(series.bvalues) - 2) ** 2 - 1) * true_variance / sigma_variance,
            )

    for_each(simulate, list(np.ndindex(len(snr), len(adc))), threads, progress)
    return MonteCarlo(MONTE_CARLO_METHODS, snr, adc, *statistics)


@dataclass(frozen=True, eq=False)
class BoxSweep:
    """`rmse[region][box, slice]` in mm²/s, over the slices that hold the region."""

    box_mm: np.ndarray
    rmse: dict[str, np.ndarray]

    def best_box_mm(self, region: str = "tissue") -> float:
        return float(self.box_mm[np.median(self.rmse[region], axis=1).argmin()])

    def plots(self) -> list[Lines]:
        curves = [Curve(name, self.box_mm, 1e6 * np.median(rmse, axis=1)) for name, rmse in self.rmse.items()]
        return [Lines("SIWLS against IWLS", "Box width Ω (mm)", "Median RMSE of σ_ADC (10⁻⁶ mm²/s)", curves)]


def box_sweep(
    dwi: DWISeries,
    box_mm: ArrayLike | None = None,
    disease: ArrayLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> BoxSweep:
    """Per slice, how far σ_ADC from SIWLS on the trace images is from that of IWLS on all images.

    The default boxes are 1 to 50 pixels wide.
    """
    trace = trace_average(dwi, threads)
    if len(dwi.bvalues) - 2 < ENOUGH_DOF or len(trace.bvalues) < 3:
        raise InputError(
            f"The sweep needs the unaveraged exam: {ENOUGH_DOF + 2} or more images at 3 or more b-values."
        )
    boxes = np.arange(1, 51) * dwi.spacing[-1] if box_mm is None else np.atleast_1d(box_mm).astype(float)
    standard = fit(dwi, "iwls", threads=threads)
    regions = {"tissue": standard.tissue}
    if disease is not None:
        regions["disease"] = checked_mask(disease, dwi.shape, "disease mask")
    if not all(region.any() for region in regions.values()):
        raise InputError("The exam holds no tissue, or the disease mask is empty.")
    rmse: dict[str, list[np.ndarray]] = {name: [] for name in regions}

    def measure(box: float) -> None:
        squares = (fit(trace, "siwls", box_mm=box, threads=threads).sigma - standard.sigma) ** 2
        for name, region in regions.items():
            known = region & np.isfinite(squares)
            held = region.any(axis=(1, 2))
            total = squares.sum(axis=(1, 2), where=known, dtype=float)
            rmse[name].append(np.sqrt(total / np.maximum(known.sum(axis=(1, 2)), 1))[held])

    for_each(measure, boxes.tolist(), 1, progress)
    return BoxSweep(boxes, {name: np.array(rows) for name, rows in rmse.items()})
