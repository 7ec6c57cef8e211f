"""Histograms and Bland-Altman plots, as lines and points."""

from collections.abc import Mapping

import numpy as np

from oncomri.plots import Curve, Lines


def histogram(title: str, x_label: str, groups: Mapping[str, np.ndarray]) -> Lines:
    """A step curve per group, on the same bins."""
    count = int(np.clip(1.5 * np.sqrt(max(map(len, groups.values()))), 5, 40))
    edges = np.histogram_bin_edges(np.concatenate(list(groups.values())), count)
    curves = [
        Curve(name, edges.repeat(2), np.pad(np.histogram(values, edges)[0].repeat(2), 1).astype(float))
        for name, values in groups.items()
    ]
    return Lines(title, x_label, "Tumours", curves)


def bland_altman(title: str, unit: str, first: np.ndarray, second: np.ndarray) -> Lines:
    means, differences = (first + second) / 2, second - first
    ends = np.array([means.min(), means.max()])
    bias, reach = differences.mean(), 1.96 * differences.std(ddof=1)
    lines = {"Mean": bias, "+1.96 SD": bias + reach, "−1.96 SD": bias - reach}
    curves = [Curve("Tumours", means, differences, points=True)]
    curves += [Curve(name, ends, np.full(2, level)) for name, level in lines.items()]
    suffix = f" ({unit})" if unit else ""
    return Lines(title, f"Mean of the visits{suffix}", f"Second − first{suffix}", curves)
