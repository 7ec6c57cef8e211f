"""The noise of an exam, from the residuals of a sample of its voxels."""

from dataclasses import dataclass

import numpy as np

from oncomri.ivim import least_squares
from oncomri.ivim.curves import Curves, Limits

# The noise of the exam never counts for more degrees of freedom than this against a voxel's own residuals.
_MAX_DOF = 12.0


@dataclass(frozen=True)
class Noise:
    """The typical SD of one acquisition, and the degrees of freedom that say how alike voxels are in it."""

    sd: float
    dof: float

    @property
    def floor(self) -> float:
        """The SD of the noise that lifts magnitudes. Residuals that differ between voxels are motion."""
        return self.sd * min(max(self.dof / 4 - 1, 0), 1) ** 0.5

    @classmethod
    def learn(cls, samples: list[Curves], limits: Limits) -> "Noise":
        """From least-squares residuals. Their spread beyond chance gives `dof`, as in Smyth 2004.

        Both are 0 if no voxel leaves a residual.
        """
        from scipy.special import gammaincinv, polygamma

        sds, dofs = [np.empty(0)], [np.empty(0)]
        for curves in samples:
            best = least_squares.rough(curves, limits)
            sds.append(np.sqrt(best.rss + curves.scatter + least_squares.LEAST_RSS) * curves.scale)
            # A parameter at a bound takes up no noise. With four images, only such voxels have a residual.
            dofs.append(curves.images - 4 + limits.reached(best.d, best.f, best.q, 1e-5))
        sd, dof = np.concatenate(sds), np.concatenate(dofs)
        known = (dof > 0) & np.isfinite(sd)
        if not known.any():
            return cls(0.0, 0.0)
        distinct, index = np.unique(dof[known], return_inverse=True)
        logs = 2 * np.log(sd[known]) - np.log(2 * gammaincinv(distinct / 2, 0.5))[index]
        chance = polygamma(1, distinct / 2)[index].mean()
        excess = logs.var() - chance + 2 * chance / np.sqrt(len(logs))
        candidates = np.geomspace(_MAX_DOF, 1, 64)
        alike = np.interp(excess, polygamma(1, candidates / 2), candidates) * (1 - 1 / len(logs))
        return cls(float(np.exp(np.median(logs) / 2)), float(alike))
