"""An abdomen that can be imaged in any position without resampling, the real exams, and their measures."""

import nibabel
import numpy as np
from scipy.io import loadmat
from scipy.optimize import curve_fit
from scipy.spatial.transform import Rotation
from support.shared_data import shared_data

from oncomri import DCESeries, DWISeries
from oncomri.phantoms.noise import rician
from oncomri.series import FlipAngleSeries

BVALUES = (0, 10, 20, 40, 70, 100, 200, 400, 600, 800)
# Centre and radii (k, j, i) in mm, S0, D, f, and the height and time constant (s) of the enhancement.
ORGANS = {
    "muscle": ((0, 0, 0), (900, 98, 138), 45, 1.5e-3, 0.08, 0.3, 120),
    "liver": ((10, -8, -62), (75, 62, 56), 70, 1.1e-3, 0.25, 1.2, 35),
    "spleen": ((15, 22, 92), (45, 36, 24), 150, 0.8e-3, 0.1, 2.0, 8),
    "cortex": ((-12, 52, 42), (44, 24, 22), 170, 2.0e-3, 0.2, 3.0, 5),
    "medulla": ((-12, 50, 40), (32, 14, 12), 170, 1.7e-3, 0.12, 3.0, 70),
    "stomach": ((8, -48, 48), (35, 22, 34), 240, 3.0e-3, 0.0, 0.0, 1),
    "aorta": ((0, 22, 6), (900, 10, 10), 110, 2.5e-3, 0.8, 6.0, 1),
    "spine": ((0, 62, -6), (900, 17, 19), 25, 0.5e-3, 0.05, 0.4, 60),
    "rim": ((0, -28, -70), (19, 19, 19), 70, 1.1e-3, 0.25, 3.0, 10),
    "core": ((0, -27, -68), (12, 12, 12), 110, 1.9e-3, 0.03, 0.2, 150),
    "lesion": ((0, 22, -72), (7, 6, 6), 70, 0.7e-3, 0.05, 2.5, 12),
}
S0, D, F, HEIGHT, UPTAKE = np.array([organ[2:] for organ in ORGANS.values()]).T


class Abdomen:
    def __init__(self, shape=(5, 80, 96), thickness=5.0, texture=0.1):
        self.spacing = np.array([thickness, 260 / shape[1], 312 / shape[2]])
        self.ijk_to_ras = np.diag([*self.spacing[::-1], 1])
        axes = [(np.arange(n) - (n - 1) / 2) * step for n, step in zip(shape, self.spacing, strict=True)]
        self.points = np.stack(np.meshgrid(*axes, indexing="ij"), dtype=np.float32)
        self.texture = texture
        self.still = self.shares(self.points)
        self.body = self.still.sum(axis=0) > 0.5

    def shares(self, points):
        """How much of each organ each voxel holds, times a texture that moves with it."""
        shares = np.zeros((len(ORGANS), *points.shape[1:]), np.float32)
        for n, (centre, radii, *_) in enumerate(ORGANS.values()):
            offset = (points.T - np.float32(centre)) / np.float32(radii)
            radius = np.linalg.norm(offset, axis=-1) + 1e-6
            slope = np.linalg.norm(offset * np.float32(self.spacing / radii), axis=-1) / radius + 1e-6
            shares[n] = (0.5 + 0.5 * np.tanh(1.6 * (1 - radius) / slope)).T
            shares[:n] *= 1 - shares[n]
        k, j, i = points
        return shares * (1 + self.texture * np.sin(j / 5 + k / 9) * np.sin(i / 6 + np.sin(j / 17) - k / 11))

    def region(self, organ):
        return self.still[list(ORGANS).index(organ)] > 0.7 * self.still.sum(axis=0).clip(0.5)

    def images(self, signals, motion, size, seed):
        """Noise-free images of `signals` (n, organ). All but the first move by about `size` mm."""
        random = np.random.default_rng(seed)
        free = np.array([len(self.body) > 1, 1, 1])
        images = []
        for n, signal in enumerate(signals):
            shares = self.still
            if motion != "none" and n:
                shift = np.float32(random.uniform(-size, size, 3) * free * [0.5, 1, 1])[:, None, None, None]
                if motion == "rigid":
                    turn = Rotation.from_rotvec([random.uniform(-size, size) / 150, 0, 0]).as_matrix()
                    points = np.einsum("ab,b...->a...", np.float32(turn), self.points) + shift
                else:  # Breathing: the liver and the front move, the back stays.
                    _, j, i = self.points
                    points = self.points + 1.5 * shift * np.exp(-((j + 40) ** 2 + (i + 40) ** 2) / 90**2 / 2)
                shares = self.shares(points)
            images.append(np.einsum("o,o...->...", np.float32(signal), shares))
        return np.stack(images)

    def dwi(self, noise=0.0, motion="none", size=6.0, bvalues=BVALUES, seed=0):
        b = np.array(bvalues, float)[:, None]
        clean = self.images(S0 * (F * np.exp(-b * 0.05) + (1 - F) * np.exp(-b * D)), motion, size, seed)
        return DWISeries(rician(clean, noise, np.random.default_rng(seed)), bvalues, None, self.ijk_to_ras)

    def dce(self, noise=0.0, motion="none", size=6.0, frames=14, seed=0):
        times = np.arange(frames) * 8.0
        since = (times[:, None] - 20).clip(0)
        uptake = HEIGHT * (1 - np.exp(-since / UPTAKE)) * (0.4 + 0.6 * np.exp(-since / (15 * UPTAKE)))
        baseline = 6000 / (S0 + 30)
        signals = np.vstack([baseline * (1 + uptake), 30 + S0 / 10, 0.8 * baseline + S0 / 6, baseline])
        signal = rician(self.images(signals, motion, size, seed), noise, np.random.default_rng(seed))
        vfa = FlipAngleSeries(signal[frames:], np.array([2.0, 10.0, 20.0]), 4.0)
        return DCESeries(signal[:frames], times, 20, 4, self.ijk_to_ras, vfa)


def volunteer(number):
    """The bipolar images of a real abdomen, its body and its liver. The voxel size is a guess."""
    file = loadmat(shared_data("ivim", "abdomen_invivo", f"volunteer{number}.mat"))
    b = file["b"].ravel().astype(float)
    keep = (b == 0) | ((file["betta"].ravel() == 1) & (file["T"].ravel() >= 70))
    dwi = DWISeries(file["data"][keep, None], b[keep], None, np.diag([3.5, 3.5, 7, 1]))
    return dwi, file["mask"][None] > 0, file["rois"][None] == 2


def dynamic_exam():
    """A real abdominal exam and its tumour."""

    def read(*names):
        files = [shared_data("dce", "madym_invivo", f"{name}.hdr") for name in names]
        return np.stack(
            [nibabel.AnalyzeImage.from_filename(f).dataobj.get_unscaled().squeeze().T for f in files]
        )

    vfa = FlipAngleSeries(read("vfa/FA_1", "vfa/FA_2", "vfa/FA_3"), np.array([2.0, 10, 20]), 4)
    signal = read(*(f"dynamic/dyn_{n + 1}" for n in range(75)))
    return DCESeries(signal, np.arange(75) * 4.98, 20, 4, np.diag([2.93, 2.93, 4, 1]), vfa), read(
        "roi/tumour"
    )[0] > 0


def decay_parameters(dwi, region):
    """D and f of a region's mean signal, by scipy."""

    def model(b, s0, d, f, d_star):
        return s0 * (f * np.exp(-b * d_star) + (1 - f) * np.exp(-b * d / 1000))

    mean = dwi.signal[:, region].mean(axis=1, dtype=float)
    _, d, f, _ = curve_fit(
        model, dwi.bvalues, mean, (mean.max(), 1, 0.2, 0.05), bounds=(0, [np.inf, 5, 1, 1])
    )[0]
    return d / 1000, f


def scatter(dwi, region):
    """The SD among the repeats of a b-value."""
    return np.sqrt(np.mean([dwi.signal[dwi.bvalues == b][:, region].var(axis=0) for b in set(dwi.bvalues)]))


def jitter(frames):
    """How far frames lie from the mean of their two neighbours."""
    return np.diff(frames.astype(float), 2, axis=0).std() / 2
