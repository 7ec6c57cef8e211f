"""Denoising beside DIPY, and motion correction on phantoms and real exams."""

from dataclasses import replace
from functools import partial

import numpy as np
from dipy.denoise.nlmeans import nlmeans
from preprocess.abdomen import BVALUES, Abdomen, decay_parameters, dynamic_exam, jitter, scatter, volunteer
from support.shared_data import SHARED_DATA

from benchmarks.measure import core_seconds, duration, peak_megabytes, ratio, row, table
from oncomri import DWISeries, phantoms, preprocess
from oncomri.phantoms.noise import rician

# Method and search radius, with 3 × 3 × 3 patches. The second is DIPY's default.
DIPY_SETTINGS = (("blockwise", 1), ("blockwise", 2), ("classic", 2), ("classic", 3))


def error(signal, truth, body):
    return np.sqrt(np.mean(np.square(signal - truth)[:, body]))


def denoising():
    table("Denoising, per core", "Exam", "Filter", "RMSE in the body, in σ", "Time", "Ratio")
    abdomen = Abdomen((8, 80, 96))
    whole_body = phantoms.whole_body((80, 64, 80), repeats=1, noise=0).dwi.signal[:, 26:34].astype(np.float32)
    for name, truth, sigma in (
        ("Abdomen, 10 images, σ = 5", abdomen.dwi().signal, 5.0),
        ("Abdomen, 10 images, σ = 10", abdomen.dwi().signal, 10.0),
        ("Abdomen, 3 images, σ = 8", abdomen.dwi(bvalues=(0, 400, 800)).signal, 8.0),
        ("Abdomen, 2 images, σ = 5", abdomen.dwi(bvalues=(0, 800)).signal, 5.0),
        ("Pelvis, 9 images, σ = 10", whole_body, 10.0),
    ):
        noisy, body = rician(truth, sigma, np.random.default_rng(7)), truth[0] > 20
        # The filter does not use the b-values.
        work = partial(preprocess.denoise, DWISeries(noisy, np.zeros(len(noisy))), threads=1)
        ours = core_seconds(work)
        row(name, "OncoMRI", f"{error(work().signal, truth, body) / sigma:.3f}", duration(ours), "")
        volumes = np.moveaxis(noisy, 0, -1)
        for method, radius in DIPY_SETTINGS:
            work = partial(nlmeans, volumes, sigma, block_radius=radius, num_threads=1, method=method)
            theirs, rmse = core_seconds(work, 1), error(np.moveaxis(work(), -1, 0), truth, body) / sigma
            row("", f"DIPY {method}, radius {radius}", f"{rmse:.3f}", duration(theirs), ratio(theirs / ours))


def bias():
    table("Mean curves, σ = 5, 8 noise draws", "Region", "Voxels", "True D, f", "Noisy", "Denoised")
    abdomen = Abdomen((3, 80, 96))
    truth = abdomen.dwi()
    draws = [abdomen.dwi(5, seed=seed) for seed in range(8)]
    noisy = replace(truth, signal=np.mean([dwi.signal for dwi in draws], axis=0))
    denoised = replace(truth, signal=np.mean([preprocess.denoise(dwi).signal for dwi in draws], axis=0))
    for organ in ("liver", "muscle", "cortex", "lesion"):
        region = abdomen.region(organ)
        fits = (decay_parameters(dwi, region) for dwi in (truth, noisy, denoised))
        row(organ, region.sum(), *(f"{1000 * d:.2f}, {f:.3f}" for d, f in fits))


def motion():
    table("RMSE in the body, σ = 2", "Exam", "Motion", "Before", "Rigid", "Deformable")
    for slices in (1, 5):
        abdomen = Abdomen((slices, 80, 96))
        for name, acquire in (("DWI", abdomen.dwi), ("DCE", abdomen.dce)):
            truth = acquire().signal
            for kind in preprocess.MOTION:
                moving = acquire(2, kind, seed=7)
                results = (preprocess.prepare(moving, motion=used).signal for used in preprocess.MOTION)
                row(f"{name}, {slices}", kind, *(f"{error(r, truth, abdomen.body):.1f}" for r in results))


def real_exams():
    table("Scatter of repeats; liver D, f", "Volunteer", "As acquired", "Denoised", "Deformable")
    for number in range(1, 7):
        dwi, body, liver = volunteer(number)
        cells = []
        for exam in (dwi, preprocess.denoise(dwi), preprocess.register(dwi, "deformable")):
            d, f = decay_parameters(exam, liver)
            cells.append(f"{scatter(exam, body):.1f}; {1000 * d:.2f}, {f:.2f}")
        row(number, *cells)
    table("Jitter of a real dynamic exam", "Correction", "All voxels", "Tumour")
    series, tumour = dynamic_exam()
    for kind in preprocess.MOTION:
        frames = preprocess.prepare(series, motion=kind).signal[15:]
        row(kind, f"{jitter(frames):.1f}", f"{jitter(frames[:, tumour]):.1f}")


def scale():
    table("Time per core and memory", "Step", "Images × grid", "Time", "Peak over the float32 input")
    for slices in (3, 30):
        dwi = Abdomen((slices, 128, 128)).dwi(2, "rigid", bvalues=BVALUES)
        for name, options in (("Denoise", {"denoise": True}), ("Deformable", {"motion": "deformable"})):
            work = partial(preprocess.prepare, dwi, threads=1, **options)
            size = " × ".join(map(str, dwi.signal.shape))
            row(
                name,
                size,
                duration(core_seconds(work, 1)),
                ratio(1e6 * peak_megabytes(work) / dwi.signal.nbytes),
            )


if __name__ == "__main__":
    denoising()
    bias()
    motion()
    if SHARED_DATA.exists():
        real_exams()
    scale()
