"""The model at given D and D*: it is linear in the two amplitudes, and close to linear in the rest."""

import numpy as np

from oncomri.ivim.curves import TINY, Curves, Limits, Range, dot, lifted

# Rounding leaves this share of a float32 sum of squares, after a nearly equal one is taken from it.
ROUNDING = 5e-7


class Pair:
    """The best mix of a slow (s) and a fast (f) decay, from their products with each other and the signal."""

    def __init__(
        self, ss: np.ndarray, sf: np.ndarray, ff: np.ndarray, ys: np.ndarray, yf: np.ndarray
    ) -> None:
        self.ys, self.yf = ys, yf
        both = ss * ff
        self.det = np.maximum(both - sf * sf, ROUNDING * both)
        self.a_slow = (ff * ys - sf * yf) / self.det
        self.a_fast = (ss * yf - sf * ys) / self.det
        self.total = self.a_slow + self.a_fast
        gap = ss - sf
        self._apart = np.maximum(gap + (ff - sf), ROUNDING * ss)
        self._shortest = gap / self._apart
        self._least_norm = self.det / self._apart

    @classmethod
    def of(cls, curves: Curves, slow: np.ndarray, fast: np.ndarray) -> "Pair":
        return cls(
            dot(slow, slow), dot(slow, fast), dot(fast, fast), dot(curves.y, slow), dot(curves.y, fast)
        )

    def best_f(self, limits: Range) -> np.ndarray:
        return (self.a_fast / self.total.clip(1e-12, np.inf)).clip(*limits)

    def norm(self, f: np.ndarray) -> np.ndarray:
        """The squared length of the mix (1 − f)·slow + f·fast."""
        norm = f - self._shortest
        norm *= norm
        norm *= self._apart
        norm += self._least_norm
        return norm

    def half_slope(self, f: np.ndarray) -> np.ndarray:
        """The product of the mix with its derivative in f."""
        return (f - self._shortest) * self._apart

    def overlap(self, f: np.ndarray) -> np.ndarray:
        """The product of the mix with the signal."""
        overlap = f * (self.yf - self.ys)
        overlap += self.ys
        return overlap


class Tangent:
    """The fit at (d, f, q) with its best S0, and the normal equations for a step from there.

    Without `f`, the best one within `limits` is taken. `g_x` is the residual's product with the derivative in
    x, and `h_xy` the product of two derivatives, after S0 has taken its part of each (`s0_x`).
    """

    def __init__(
        self, curves: Curves, limits: Limits, d: np.ndarray, fast: np.ndarray, f: np.ndarray | None = None
    ) -> None:
        slow = curves.decay(d)
        pair = Pair.of(curves, slow, fast)
        self.f = f = pair.best_f(limits.f) if f is None else f
        self.norm = norm = pair.norm(f)
        self.s0 = s0 = pair.overlap(f) / norm
        self._a_fast = s0 * f
        self._a_slow = a_slow = s0 - self._a_fast
        self._residual = residual = curves.residual(slow, fast, a_slow, self._a_fast)
        self.rss = dot(residual, residual)

        self._b = lifted(curves.b, slow)
        self._fast, self._u = fast, slow * self._b
        self._u_fast = dot(self._u, fast)
        u_slow = dot(self._u, slow)
        self._u_mix = u_mix = u_slow + f * (self._u_fast - u_slow)
        self._tilt = pair.half_slope(f) / norm
        uu = dot(self._u, self._u)
        spread = s0 * pair.det / norm
        self.g_d, self.g_f = -a_slow * dot(self._u, residual), spread * (pair.a_fast - f * pair.total)
        self.h_dd = a_slow * a_slow * np.maximum(uu - u_mix * u_mix / norm, ROUNDING * uu)
        self.h_df = a_slow * s0 * (u_slow - self._u_fast + self._tilt * u_mix)
        self.h_ff = s0 * spread + TINY

    def with_q(self, rate: np.ndarray) -> "Tangent":
        """Add the terms in q, where `rate` is exp(q)."""
        self._v = v = self._fast * self._b
        self._rate, gain = rate, self._a_fast * rate
        v_fast, vv = dot(v, self._fast), dot(v, v)
        self._v_mix = v_mix = self._u_fast + self.f * (v_fast - self._u_fast)
        self.g_q = -gain * dot(v, self._residual)
        self.h_qq = gain * gain * np.maximum(vv - v_mix * v_mix / self.norm, ROUNDING * vv)
        self.h_dq = self._a_slow * gain * (dot(self._u, v) - self._u_mix * v_mix / self.norm)
        self.h_fq = gain * self.s0 * (self._u_fast - v_fast + self._tilt * v_mix)
        return self

    def bending(self) -> tuple[np.ndarray, np.ndarray]:
        """What the model's own curvature adds to h_dd and h_qq. It matters where noise outweighs f."""
        weighted = self._residual * self._b
        return -self._a_slow * dot(weighted, self._u), -self._a_fast * self._rate**2 * dot(weighted, self._v)

    def s0_slopes(self) -> np.ndarray:
        """How the best S0 follows d, f and q."""
        slopes = self._a_slow * self._u_mix, -self.s0 * self._tilt * self.norm
        return np.array([*slopes, self._a_fast * self._rate * self._v_mix]) / self.norm

    def gradient(self) -> np.ndarray:
        return np.array([self.g_d, self.g_f, self.g_q])

    def normal(self) -> np.ndarray:
        """The 3 × 3 matrix over (d, f, q)."""
        return np.array(
            [
                [self.h_dd, self.h_df, self.h_dq],
                [self.h_df, self.h_ff, self.h_fq],
                [self.h_dq, self.h_fq, self.h_qq],
            ]
        )


def tangent_at(
    curves: Curves, limits: Limits, d: np.ndarray, q: np.ndarray, f: np.ndarray | None = None
) -> Tangent:
    rate = np.exp(q)
    return Tangent(curves, limits, d, curves.decay(rate), f).with_q(rate)


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Of positive definite matrices (3, 3, ...), by L·D·Lᵀ, with pivots kept clear of rounding."""
    (a, b, c), (_, d, e), (_, _, f) = matrix
    l10, l20 = b / a, c / a
    second = np.maximum(d - l10 * b, ROUNDING * d)
    l21 = (e - l10 * c) / second
    third = np.maximum(f - l20 * c - l21 * l21 * second, ROUNDING * f)
    m20 = l10 * l21 - l20
    i22 = 1 / third
    i02, i12 = m20 * i22, -l21 * i22
    i01 = m20 * i12 - l10 / second
    i00, i11 = 1 / a + l10 * l10 / second + m20 * i02, 1 / second - l21 * i12
    return np.array([[i00, i01, i02], [i01, i11, i12], [i02, i12, i22]])
