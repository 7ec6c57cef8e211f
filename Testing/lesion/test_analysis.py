import json
from dataclasses import replace

import numpy as np
import pytest
from support.shared_data import scanner_case

from oncomri import DWISeries, InputError, lesion, phantoms, read_dwi

X, Y, Z = np.eye(3)
NONE = np.zeros(3)
GRID = np.diag([2.0, 1.5, 4.0, 1.0])


def exam(images, **more):
    """Uniform images, each given as (b, direction, signal)."""
    b, directions, signal = zip(*images, strict=True)
    return DWISeries(np.ones((2, 4, 4)) * np.reshape(signal, (-1, 1, 1, 1)), b, directions, **more)


def adcs(maps):
    return [float(values[0, 0, 0]) for key, values in maps.maps().items() if key.key.startswith("adc")]


def square(cancer_rows=(4, 2, 0), grid=GRID):
    """A bright 4 × 4 core in a 6 × 6 ROI. The first row of the rim is cancer-like."""
    s0, roi = np.full((3, 12, 12), 100.0), np.zeros((3, 12, 12), bool)
    s0[1, 4:8, 4:8], roi[1, 3:9, 3:9], roi[0, 4:6, 4:6] = 1000, True, True
    adc = np.full((len(cancer_rows), *s0.shape), 2e-3)
    for of_direction, rows in zip(adc, cancer_rows, strict=True):
        of_direction[1, 4 : 4 + rows, 4:8] = of_direction[1, 3, 3:9] = 1e-3
    directions = [NONE, X, Y, Z, X + Y, X + Z, Y + Z][: len(adc) + 1]
    return DWISeries([s0, *s0 * np.exp(-800 * adc)], [0] + [800] * len(adc), directions, grid), roi


def test_features_worked_by_hand():
    found = lesion.analyse(*square())
    assert found.index_slice == 1 and found.area == 36 * 3 and not found.oversized and not found.notes
    assert found.core.sum(axis=(1, 2)).tolist() == [16] * 3 and found.periphery.sum() == 3 * 20
    assert found.jaccard == pytest.approx([16 / 36] * 3)
    assert found.thresholds == pytest.approx([1, 1, 2])
    assert found.sdac == pytest.approx(np.std([48, 24, 0], ddof=1))
    assert found.acmb == pytest.approx(3 * (6 - 14) * 3)
    assert found.mean_adc == pytest.approx(2e-3 - 1e-3 * (6 + 8) / 36)
    assert json.loads(json.dumps(found.settings())) == {"bvalues": [0, 800], "cut": 1.37e-3, "directions": 3}
    assert [curve.y.max() for curve in found.plot().curves[:3]] == found.jaccard.tolist()
    assert lesion.analyse(*square(), cut=2.5e-3).acmb == pytest.approx(3 * 20 * 3)


def test_a_small_cancer_like_core_gives_no_sdac():
    assert lesion.analyse(*square((1, 0, 0))).sdac == 0
    assert lesion.analyse(*square((1, 1, 0))).sdac > 0


@pytest.mark.parametrize("rows", [(4,), (4, 2), (4, 2, 0, 1, 2, 3)])
def test_acmb_keeps_its_scale_with_any_number_of_directions(rows):
    found = lesion.analyse(*square(rows))
    assert found.acmb == pytest.approx(-72) and len(found.core) == len(rows) and found.notes
    assert np.isnan(found.sdac) if len(rows) == 1 else found.sdac == pytest.approx(12 * np.std(rows, ddof=1))


def test_a_large_lesion_is_marked():
    found = lesion.analyse(*square(grid=np.diag([5, 5, 1, 1])))
    assert found.oversized and "7.5 cm²" in found.notes[0]
    assert lesion.lesion_table([("A", found)])["Over 7.5 cm²"] == ["yes"]


def test_directions_keep_their_order_and_repeats_are_averaged():
    images = [(800, Z, 300), (0, NONE, 900), (800, NONE, 1), (800, X, 200), (800, -Z, 500), (0, X, 1100)]
    maps = lesion.Maps(exam([*images, (800, X, 0)], averages=[3, 1, 1, 1, 1, 1, 1]))
    assert maps.directions.tolist() == [Z.tolist(), X.tolist()]
    assert adcs(maps) == pytest.approx(np.log([1000 / 350, 1000 / 200]) / 800)
    adc, augmented = maps.of_direction(1).values()
    assert augmented.dtype == adc.dtype == np.float32 and np.allclose(augmented, 1000 * adc)


def test_the_lowest_b_and_the_one_nearest_800_are_used():
    images = [(b, v, 1000 * np.exp(-b * d)) for b in (1500, 50, 400, 900) for v, d in ((X, 1e-3), (Y, 2e-3))]
    maps = lesion.Maps(exam(images))
    assert maps.bvalues == (50, 900) and adcs(maps) == pytest.approx([1e-3, 2e-3])
    assert "published cut" in maps.notes[-1]
    assert lesion.Maps(exam(images), (1500, 400)).bvalues == (400, 1500)
    for pair, message in (
        ((0, 900), "no image at b = 0"),
        ((50, 50), "must differ"),
        ((50,), "two b-values"),
    ):
        with pytest.raises(InputError, match=message):
            lesion.Maps(exam(images), pair)
    with pytest.raises(InputError, match="two distinct"):
        lesion.Maps(exam(images[:2]))


def test_each_direction_may_have_its_own_b():
    images = [(b, v, np.exp(-b * 1e-3)) for b, v in ((5, X), (795, X), (800, Y), (810, Z))]
    maps = lesion.Maps(exam(images))
    assert adcs(maps) == pytest.approx([1e-3] * 3) and not maps.notes


def test_unknown_directions_are_not_guessed():
    dwi, roi = square()
    found = lesion.analyse(replace(dwi, directions=None), roi)
    assert len(found.core) == 1 and np.isnan(found.sdac) and "no gradient direction" in found.notes[0]


def test_pixels_without_an_adc_are_in_no_core_and_of_no_kind():
    dwi, roi = square()
    dwi.signal[0, 1, 7, 4:8], dwi.signal[1, 1, 8, 3:5] = [0, np.nan, np.inf, -5], [0, np.nan]
    dwi.signal[1:, 1, 7, 7] = -1
    measured = np.ones(dwi.shape, bool)
    measured[1, 6, 4] = False
    found = lesion.analyse(replace(dwi, measured=measured), roi)
    assert found.core.sum(axis=(1, 2)).tolist() == [11] * 3
    assert (found.cancer_like | found.benign_like).sum(axis=(1, 2)).tolist() == [29, 31, 31]
    assert np.isfinite(found.mean_adc) and "7 of the ROI's 36" in found.notes[0]


def test_bad_input_is_refused():
    dwi, roi = square()
    for arguments, cut, message in (
        ((dwi, roi & False), 1e-3, "empty"),
        ((dwi, roi[1]), 1e-3, "shape"),
        ((replace(dwi, signal=0 * dwi.signal), roi), 1e-3, "no signal"),
        ((dwi, roi), 1.37, "mm²/s"),
        ((dwi, roi), np.nan, "mm²/s"),
    ):
        with pytest.raises(InputError, match=message):
            lesion.analyse(*arguments, cut=cut)


def test_the_phantoms_lesions_are_found_from_loose_rois():
    phantom = phantoms.breast((24, 128, 128))
    cancer, benign = (lesion.analyse(phantom.dwi, roi) for roi in phantom.rois.values())
    for found, name in ((cancer, "cancer"), (benign, "benign")):
        truth, voi = phantom.region(name), found.vois[0].on_grid(phantom.dwi.shape)
        assert voi[truth].mean() > 0.9 and voi.sum() < 1.5 * truth.sum()
    assert cancer.sdac > 10 > benign.sdac and cancer.acmb > 0 > benign.acmb
    *lines, limit = cancer.plot().curves
    assert limit.points and limit.y.max() <= cancer.jaccard.max() and len(lines) == 3
    air = np.zeros(phantom.dwi.shape, bool)
    air[3, 2:8, 2:8] = True
    assert 0 < lesion.analyse(phantom.dwi, air).jaccard.min() < 0.6


def test_a_real_trace_exam_gives_the_scanners_adc_and_no_sdac():
    path, expected = scanner_case("siemens_vd11_prostate")
    dwi, scanner = read_dwi(path), expected["scanner_adc"]
    angles = np.linspace(0, 2 * np.pi, 40)
    circle = 9 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) + scanner["box_centre_ras_mm"]
    found = lesion.analyse(dwi, lesion.roi_from_outline(circle, dwi.ijk_to_ras, dwi.shape))
    assert found.area == pytest.approx(np.pi * 81, rel=0.1) and found.bvalues == (50, 800)
    assert found.mean_adc == pytest.approx(1e-6 * scanner["median"], rel=0.1) and np.isnan(found.sdac)


def test_two_readers_dice():
    dwi, roi = square()
    tight = np.zeros_like(roi)
    tight[1, 4:8, 4:8] = True
    first, second, elsewhere = (lesion.analyse(dwi, mask) for mask in (roi, tight, np.roll(tight, 1, 0)))
    table = lesion.agreement_table([("A", first, second), ("B", first, elsewhere)])
    assert table["ROI Dice"] == pytest.approx([32 / 52, 0]) and table["Core Dice"] == [1, 0]
    assert "row 2" in lesion.compare_readers(table).notes[0]
    with pytest.raises(InputError, match="differ"):
        lesion.agreement_table([("A", first, lesion.analyse(*square(grid=np.eye(4))))])


def test_a_classifier_scores_only_lesions_with_its_settings():
    classifier = lesion.Classifier(-1.0, {"SDAC": 0.1, "ACMB": 0.01}, (0, 800), 1.37e-3, 3, 30, 30)
    dwi, roi = square()
    found = lesion.analyse(dwi, roi)
    assert classifier.probability(found) == pytest.approx(1 / (1 + np.exp(1 - 2.4 + 0.72)))
    assert replace(classifier, intercept=-1e4).probability(found) == 0
    assert not any("Probability" in heading for heading in lesion.lesion_table([("A", found)]))
    for other, message in (
        (lesion.analyse(dwi, roi, cut=1.2e-3), "cut"),
        (lesion.analyse(*square((4,))), "direction"),
        (lesion.analyse(replace(dwi, bvalues=[0, 1000, 1000, 1000]), roi), "1000"),
    ):
        assert np.isnan(lesion.lesion_table([("A", other)], classifier)["Probability of malignancy"][0])
        with pytest.raises(InputError, match=message):
            classifier.probability(other)


def test_a_classifier_saved_as_version_1_opens():
    classifier = lesion.Classifier.from_json(
        """{
          "format": "oncomri-lesion-classifier", "version": 1,
          "intercept": -1.0, "coefficients": {"SDAC": 0.1, "ACMB": 0.01},
          "bvalues": [0.0, 800.0], "cut": 0.00137, "directions": 3, "malignant": 34, "benign": 29
        }"""
    )
    assert classifier == lesion.Classifier(-1.0, {"SDAC": 0.1, "ACMB": 0.01}, (0, 800), 1.37e-3, 3, 34, 29)
    assert classifier.probability(lesion.analyse(*square())) == pytest.approx(0.66374, abs=1e-5)


def test_lesion_tables_are_a_cohort():
    rows = [(4, 0, 0), (4, 1, 0), (3, 0, 0), (0, 0, 0), (2, 2, 1), (1, 1, 1)]
    lesions = [("Segment_1", lesion.analyse(*square(each))) for each in rows]
    table = lesion.lesion_table(lesions) | {"Subject": list("abcdef"), "Pathology": [1, 1, 1, 0, 0, 0]}
    classifier = lesion.Classifier.from_json(lesion.evaluate(table).classifier.to_json())
    assert [classifier.probability(found) > 0.5 for _, found in lesions] == [True] * 3 + [False] * 3
