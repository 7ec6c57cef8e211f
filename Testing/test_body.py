from dataclasses import replace

import numpy as np
import pytest
from ivim.reference import B, abdomen, acquire, workload
from support.shared_data import shared_data

from oncomri import DCESeries, DWISeries, phantoms
from oncomri.body import find_body
from oncomri.phantoms.noise import rician

SHAPES = [(1, 1, 1), (1, 1, 30), (1, 1, 6000), (6000, 1, 1), (3, 40, 50), (60, 10, 10)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("snr", [5, 20, 1e9])
@pytest.mark.parametrize("b", [B, B[[0, -1]], np.repeat([0, 50, 200, 800], [12, 1, 1, 1])])
def test_an_image_without_air_loses_nothing(shape, snr, b):
    dwi, _ = workload(np.prod(shape), snr, b)
    assert find_body(DWISeries(dwi.signal.reshape(-1, *shape), b)).all()


@pytest.mark.parametrize("snr", [10, 20, 50])
def test_dark_and_slowly_decaying_tissue_is_not_air(snr):
    random = np.random.default_rng(0)
    truth = [random.uniform(*limits, 4000) for limits in ((0.1e-3, 1e-3), (0, 0.1), (0.005, 0.05))]
    assert find_body(acquire(truth, snr, s0=random.uniform(0.4, 1, 4000))).all()


def test_a_flat_image_is_not_air():
    assert find_body(DWISeries(np.full((len(B), 2, 40, 40), 100), B)).all()


@pytest.mark.parametrize("shape", [(4, 48, 64), (6, 20, 24)])
@pytest.mark.parametrize("noise", [0, 5, 20])
def test_parts_the_phantom_from_its_air(shape, noise):
    phantom = phantoms.pancreas(shape, noise=noise)
    body, tissue = find_body(phantom.dwi), phantom.labels > 0
    assert body[tissue].mean() > 0.999
    assert body[~tissue].mean() < 0.01
    assert np.array_equal(find_body(phantom.dwi, threads=1), body)


def test_voxels_without_signal_or_unmeasured_are_no_body():
    dwi, _ = workload(50, 30)
    dwi.signal[:, 0, 0, :3] = 0, np.nan, -1
    dwi.signal[2, 0, 0, 10] = np.nan
    measured = (np.arange(50) != 3)[None, None]
    assert np.flatnonzero(~find_body(replace(dwi, measured=measured))).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("air", [0, 20])
def test_a_dynamic_exam_keeps_tissue_that_does_not_enhance(air):
    clean = np.full((30, 2, 40, 60), 200, np.float32)
    clean[8:, :, :20] *= 2
    clean[..., :air] = 0
    body = find_body(DCESeries(rician(clean, 8, np.random.default_rng(0)), 5.0 * np.arange(30)))
    assert body[..., air:].all()
    assert body[..., :air].sum() <= 0.01 * body[..., :air].size


@pytest.mark.parametrize("number", range(1, 7))
def test_real_abdomens(number):
    dwi, inside, organs = abdomen(shared_data("ivim", "abdomen_invivo", f"volunteer{number}.mat"))
    body = find_body(dwi)
    assert body[organs > 0].all()
    assert body[inside].mean() > 0.98
    assert body[0, 2:10, 10:-10].mean() < 0.3
