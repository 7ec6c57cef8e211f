"""Each source of the input function, and the verdict on its quality."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.tofts_oracle import PAPER_TIMES, exam, population, signal_of

from oncomri import InputError, dce

SERIES, TRUTH = exam()
ARTERY = np.isnan(TRUTH[0])
CLOCK = np.arange(0, 400.0)
BLOOD = dce.parker(CLOCK, 30)


def gain(fit):
    """The fitted over the true Ktrans and ve."""
    return np.nanmedian([fit.ktrans / TRUTH[0], fit.ve / TRUTH[1]], axis=(1, 2, 3))


def with_artery(blood):
    signal = SERIES.signal.copy()
    signal[:, ARTERY] = signal_of(blood, 1440)[:, None]
    return replace(SERIES, signal=signal)


@pytest.mark.parametrize(
    "aif",
    [
        "parker",
        "auto",
        ARTERY,
        {"Time (s)": CLOCK, "Blood (mM)": BLOOD},
        {"t [min]": CLOCK / 60, "Plasma (µM)": 1000 * BLOOD / 0.58},
        {"time_ms": 1000 * PAPER_TIMES, "Cp (mmol/L)": population(PAPER_TIMES)},
        {"Time (s)": CLOCK, "Blood (mM)": dce.parker(CLOCK, 2)},
    ],
    ids=["Parker", "auto", "segment", "blood", "plasma", "at the frames", "another clock"],
)
def test_every_source_gives_the_truth(aif):
    fit = dce.fit(SERIES, aif=aif)
    assert_allclose(gain(fit), 1, atol=0.02)
    assert abs(np.nanmedian(fit.delay - TRUTH[3])) < 0.3
    assert "poor quality" not in " ".join(fit.notes)


def test_the_artery_is_found_and_plotted():
    fitter = dce.Fitter(SERIES, aif="auto")
    assert_array_equal(fitter.artery, ARTERY)
    measured, used, parker = fitter.input_plot().curves
    assert_allclose(measured.y, population(PAPER_TIMES), rtol=0.02, atol=0.02)
    assert_allclose(used.y, parker.y, atol=0.7)
    assert_allclose(parker.y, population(parker.x), atol=0.1)


def test_one_t1_for_the_tissue_is_not_the_bloods():
    fit = dce.fit(SERIES, aif=ARTERY, t1=1000)
    assert fit.found["blood_t1"] == dce.BLOOD_T1
    assert_allclose(gain(fit), 1, atol=0.02)


@pytest.mark.parametrize(
    ("aif", "options", "factor"),
    [
        ("parker", {"haematocrit": 0.5}, 0.5 / 0.58),
        ("parker", {"dose": 0.2}, 0.5),
        ("parker", {"relaxivity": 6}, 0.75),
        (ARTERY, {"haematocrit": 0.5}, 0.5 / 0.58),
        (ARTERY, {"relaxivity": 6, "dose": 0.08}, 1),
        ({"Time (s)": CLOCK, "Plasma (mM)": BLOOD / 0.58}, {"haematocrit": 0.5}, 1),
    ],
)
def test_each_constant_counts_once_and_is_recorded(aif, options, factor):
    fit = dce.fit(SERIES, aif=aif, **options)
    assert_allclose(gain(fit), factor, rtol=0.02)
    assert options.items() <= fit.settings().items()


@pytest.mark.parametrize(
    ("blood", "verdict"),
    [
        (0.3 * dce.parker(PAPER_TIMES, 30), "partial volume"),
        (2.5 * dce.parker(PAPER_TIMES, 30), "wrong T1"),
        (dce.parker(PAPER_TIMES, 30).clip(0, 1.3), "first pass is lost"),
        (dce.parker(PAPER_TIMES, 30) * np.random.default_rng(0).normal(1, 0.25, 75), "its noise"),
        (dce.parker(PAPER_TIMES, 60), "as veins and tissue do"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_poor_curve_is_said_to_be(blood, verdict):
    notes = " ".join(dce.Fitter(with_artery(blood), aif=ARTERY, arrival=30).notes)
    assert "poor quality" in notes and verdict in notes


def test_too_few_voxels_or_tissue_are_poor():
    assert "only 2 voxels" in dce.Fitter(SERIES, aif=ARTERY & (np.arange(16) < 2)).notes[-1]
    assert "first pass is lost" in dce.Fitter(SERIES, aif=~ARTERY).notes[-1]


@pytest.mark.parametrize(
    ("aif", "message"),
    [
        ("weinmann", "no input function"),
        (np.ones((2, 3, 4)), "shape"),
        (np.zeros_like(ARTERY), "no voxel"),
        ({"Time": CLOCK, "Blood (mM)": BLOOD}, "no known unit"),
        ({"Time (s)": CLOCK, "AIF (mM)": BLOOD}, "blood or plasma"),
        ({"Time (s)": CLOCK / 60, "Blood (mM)": BLOOD}, "unit of its times"),
        ({"Time (min)": CLOCK, "Blood (mM)": BLOOD}, "unit of its times"),
        ({"Time (s)": CLOCK * 1000, "Blood (mM)": BLOOD}, "unit of its times"),
        ({"Time (s)": CLOCK[:100], "Blood (mM)": BLOOD[:100]}, "Extend the table"),
        ({"Time (s)": CLOCK, "Blood (mM)": BLOOD * 1000}, "as no artery does"),
        ({"Time (s)": CLOCK[::-1], "Blood (mM)": BLOOD}, "Sort the rows"),
        ({"Time (s)": CLOCK, "Blood (mM)": np.where(CLOCK == 9, np.nan, BLOOD)}, "empty"),
    ],
)
def test_bad_input(aif, message):
    with pytest.raises(InputError, match=message):
        dce.Fitter(SERIES, aif=aif)


def test_an_artery_that_gives_no_curve_is_refused():
    with pytest.raises(InputError, match="does not enhance"):
        dce.Fitter(with_artery(np.zeros(75)), aif=ARTERY)
    with pytest.raises(InputError, match="no solution"):
        dce.Fitter(SERIES, aif=ARTERY, t1=1000, blood_t1=400)
    with pytest.raises(InputError, match="No artery was found"):
        dce.Fitter(exam(artery=0, low=(0.05, 0.4, 0, 0), high=(0.2, 0.6, 0.01, 5))[0], aif="auto")
