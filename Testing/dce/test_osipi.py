"""Every vector of OSIPI's DCE collection, at its tolerances, through the public functions with no options."""

from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.dce_data import osipi

from oncomri import dce


@pytest.mark.parametrize(
    ("name", "count", "tr_in_ms", "rate"),
    [
        ("brain", 76, 1000, lambda row: row["R1"]),
        ("quiba", 45, 1000, lambda row: 1000 * row["R1"]),
        ("prostate", 50, 1, lambda row: 1000 / row["T1 nonlinear"]),
    ],
)
def test_t1(name, count, tr_in_ms, rate):
    rows = osipi(f"t1_{name}_data.csv")
    found = [1000 / dce.fit_t1(row["s"], row["FA"], row["TR"] * tr_in_ms).t1 for row in rows]
    assert len(found) == count
    assert_allclose(found, [rate(row) for row in rows], atol=0.05, rtol=0.05)


def test_t1_with_b1():
    for row in osipi("t1_prostate_data.csv"):
        found = dce.fit_t1(row["s"], row["FA"], row["TR"], row["B1"])
        assert_allclose(found.t1, row["T1 nonlinear B1cor"], rtol=0.002)


def test_concentration():
    rows = osipi("SI2Conc_data.csv")
    assert len(rows) == 5
    for row in rows:
        baseline = row["s"][1 : int(row["numbaselinepts"])].mean()
        found = dce.concentration(
            row["s"], baseline, 1000 * row["T1base"], row["FA"], 1000 * row["TR"], row["r1"]
        )
        assert_allclose(found[1:], row["conc"][1:], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "count", "atol", "rtol"), [("ref", 11, 1e-4, 0.01), ("ref_with_delay", 9, 0.1, 0.1)]
)
def test_parker(name, count, atol, rtol):
    rows = osipi(f"ParkerAIF_{name}.csv")
    assert len({row["label"] for row in rows}) == count
    found = [dce.parker(60 * row["time"], row["delay"]) for row in rows]
    assert_allclose(found, [row["Cb"] for row in rows], atol=atol, rtol=rtol)


TOLERANCES = {"ktrans": (0.005, 0.1), "ve": (0.05, 0), "vp": (0.025, 0), "delay": (1, 0)}


@pytest.mark.parametrize(
    ("name", "count", "options", "checked"),
    [
        ("extended_tofts", 15, {}, TOLERANCES),
        ("tofts", 25, {"model": "plain"}, TOLERANCES),
        # The default model on the other's curves. At vp = 0 a later bolus and a little vp are the same curve.
        ("tofts", 25, {}, ["ktrans", "ve", "vp"]),
    ],
)
def test_tofts_as_given_and_5_s_late(name, count, options, checked):
    rows = osipi(f"dce_DRO_data_{name}.csv")
    assert len(rows) == count
    for _, group in groupby(rows, lambda row: row["ca"].tobytes()):
        cases = list(group)
        times, curves = cases[0]["t"], np.array([row["C"] for row in cases]).T
        shift = round(5 / (times[1] - times[0]))
        late = np.pad(curves[:-shift], [(shift, 0), (0, 0)])
        found = dce.fit_tofts(np.stack([curves, late], axis=1), times, cases[0]["ca"], **options)
        truth = {key.lower(): [row.get(key, 0) for row in cases] for key in ("Ktrans", "ve", "vp")}
        truth["delay"] = [[0], [5]]
        for key in checked:
            atol, rtol = TOLERANCES[key]
            expected = np.broadcast_to(truth[key], found.ve.shape)
            assert_allclose(getattr(found, key), expected, rtol, atol, err_msg=f"{key}, {cases[0]['label']}")
