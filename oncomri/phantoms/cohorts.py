"""Tables of repeated measurements with known noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncomri.tables import from_rows

LIVER_TUMOURS = (2,) * 9 + (3,) * 8 + (4,) * 4 + (5,) * 4 + (6,) * 4
# θ, the median, the SD relative to it, the SD over the noise, and the most that the quantity can be.
_DCE = {
    "Median Ktrans (1/min)": (0.2, 0.18, 0.55, 2.7, np.inf),
    "Median ve": (0.3, 0.28, 0.35, 2.4, 1),
    "Median vp": (0.1, 0.02, 0.7, 1.7, 1),
    "Non-enhancing (%)": (0.6, 18, 0.55, 1.9, 100),
}
_IVIM_HEADINGS = ("Mean D (mm²/s)", "Mean f", "Mean D* (mm²/s)")
_IVIM_TISSUES = {"Tumour": (1.3e-3, 0.04, 0.06), "Normal pancreas": (1.45e-3, 0.1, 0.07)}
# The wCV of D, f and D* within a visit. Between visits it is 1.3 times that.
_IVIM_WCV = {"free": (0.07, 0.3, 0.45), "fixed": (0.05, 0.2, np.nan), "bayesian-lin": (0.055, 0.19, 0.12)}


@dataclass(frozen=True, eq=False)
class DCECohort:
    """A long table, and the power that makes each variable's noise uniform."""

    table: dict[str, list[Any]]
    theta: dict[str, float]


def dce_cohort(
    tumours: Sequence[int] = LIVER_TUMOURS,
    *,
    correlation: float = 0.3,
    subject_share: float = 2 / 3,
    change: Sequence[float] = (1, 1, 1, 1),
    seed: int = 0,
) -> DCECohort:
    """Two visits of subjects with these numbers of `tumours`: by default 29 subjects and 102 tumours.

    The variables' errors have this `correlation`, and `subject_share` of the biological variance lies
    between subjects. `change` multiplies the true Ktrans, ve, vp and non-enhancing part at the second visit.
    """
    random = np.random.default_rng(seed)
    theta, median, relative_sd, spread, most = np.array(list(_DCE.values())).T
    subjects = np.repeat(np.arange(len(tumours)), tumours)
    shape = (len(subjects), len(_DCE))
    biology = np.sqrt(subject_share) * random.standard_normal((len(tumours), len(_DCE)))[subjects]
    biology += np.sqrt(1 - subject_share) * random.standard_normal(shape)
    covariance = correlation + (1 - correlation) * np.eye(len(_DCE))
    errors = random.standard_normal((2, *shape)) @ np.linalg.cholesky(covariance).T
    noise = theta * relative_sd / spread
    truth = (1 + noise * np.sqrt(spread**2 - 1) * biology) * np.array([np.ones(len(_DCE)), change])[
        :, None
    ] ** theta
    values = np.minimum(median * np.maximum(truth + noise * errors, 0) ** (1 / theta), most)
    numbers = np.arange(len(subjects)) - np.searchsorted(subjects, subjects) + 1
    rows = [
        {"Subject": f"Subject {subject + 1:02}", "Visit": visit + 1, "Segment": f"Tumour {number}"}
        | dict(zip(_DCE, values[visit, index].tolist(), strict=True))
        for index, (subject, number) in enumerate(zip(subjects, numbers, strict=True))
        for visit in range(2)
    ]
    return DCECohort(from_rows(rows), dict(zip(_DCE, theta.tolist(), strict=True)))


def ivim_cohort(subjects: int = 14, *, seed: int = 0) -> dict[str, list[Any]]:
    """Tumour and normal pancreas by three methods, in two scans at one visit and one at the next.

    The methods' errors are made up: the table shows the comparison, and says nothing about the methods.
    """
    random = np.random.default_rng(seed)
    rows = []
    for subject in range(1, subjects + 1):
        for segment, typical in _IVIM_TISSUES.items():
            truth = np.log(typical) + random.normal(0, (0.1, 0.3, 0.2))
            for method, wcv in _IVIM_WCV.items():
                days = np.sqrt(1.3**2 - 1) * random.standard_normal((2, 3))
                for visit, scan in ((1, 1), (1, 2), (2, 1)):
                    values = np.exp(truth + np.array(wcv) * (days[visit - 1] + random.standard_normal(3)))
                    names = {"Subject": f"Subject {subject:02}", "Visit": visit, "Scan": scan}
                    names |= {"Segment": segment, "Method": method}
                    rows.append(names | dict(zip(_IVIM_HEADINGS, values.tolist(), strict=True)))
    return from_rows(rows)
