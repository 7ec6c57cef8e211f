import json

import numpy as np
import pytest
from scipy import stats

from oncomri import InputError, lesion, phantoms
from oncomri.lesion.roc import roc

SDAC, ACMB, ADC, AREA = "SDAC (mm²)", "ACMB (mm²)", "Mean ADC (mm²/s)", "Area (mm²)"
SETTINGS = {"bvalues": (0, 800), "cut": 1.37e-3, "directions": 3}


@pytest.fixture
def table():
    return phantoms.breast_cohort()


def labels(table):
    return np.array(table["Pathology"]) == "malignant"


def plain(malignant, sdac, acmb):
    return {"label": list(map(int, malignant)), "sdac": list(sdac), "acmb": list(acmb)}


def test_agrees_with_scikit_learn(table):
    linear_model, metrics = (pytest.importorskip(f"sklearn.{name}") for name in ("linear_model", "metrics"))
    found = lesion.evaluate(table, repeats=3, subgroup_by=["type"])
    x, y = np.column_stack([table[SDAC], table[ACMB]]), labels(table)
    model = linear_model.LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert list(found.classifier.coefficients.values()) == pytest.approx(model.coef_[0], rel=1e-6)
    assert found.classifier.intercept == pytest.approx(model.intercept_[0], rel=1e-6)
    areas = []
    for folds, scores in zip(found.folds, found.scores, strict=True):
        for held in folds == np.arange(5)[:, None]:
            expected = model.fit(x[~held], y[~held]).decision_function(x[held])
            assert scores[held] == pytest.approx(expected, abs=1e-5)
            areas.append(metrics.roc_auc_score(y[held], expected))
    assert found.results["Classifier"].auc == pytest.approx(np.mean(areas))
    groups = {"Under 1 cm²": np.array(table[AREA]) < 100, "Type: mass": np.array(table["Type"]) == "mass"}
    for name, score in (("SDAC", x[:, 0]), ("ACMB", x[:, 1]), ("Mean ADC", -np.array(table[ADC]))):
        false, true, _ = metrics.roc_curve(y, score, drop_intermediate=False)
        assert np.allclose(found.results[name].curve, (false, true))
        assert found.results[name].auc == pytest.approx(metrics.roc_auc_score(y, score))
        assert found.results[name].sensitivity == true[false <= 0.1].max()
        for title, used in groups.items():
            assert found.subgroups[title][name].auc == pytest.approx(
                metrics.roc_auc_score(y[used], score[used])
            )


def test_the_t_tests_agree_with_scipy(table):
    area, y = np.array(table[AREA]), labels(table)
    expected = [stats.ttest_ind(area[y], area[~y], equal_var=pooled).pvalue for pooled in (False, True)]
    found = lesion.evaluate(table, repeats=1)
    assert found.tables()["Lesion size"]["p"] == pytest.approx(expected)
    assert [len(plot.curves) for plot in found.plots()] == [4, 4]


def test_folds_are_seeded_stratified_and_keep_patients_together(table):
    found, y = lesion.evaluate(table), labels(table)
    for folds in found.folds:
        assert len(set(zip(table["Subject"], folds, strict=True))) == 50
        assert np.ptp(np.bincount(folds[y])) <= 1 and np.ptp(np.bincount(folds[~y])) <= 1
    assert len(np.unique(found.folds, axis=0)) == 20
    reversed_rows = lesion.evaluate({heading: cells[::-1] for heading, cells in table.items()})
    assert np.array_equal(reversed_rows.folds[:, ::-1], found.folds)
    assert not np.array_equal(lesion.evaluate(table, seed=1).folds, found.folds)


def test_shuffled_labels_give_an_auc_near_a_half_and_intervals_that_hold_it(table):
    random = np.random.default_rng(0)
    shuffled = (table | {"Pathology": random.permutation(table["Pathology"])} for _ in range(100))
    results = [lesion.evaluate(each, repeats=4).results["Classifier"] for each in shuffled]
    assert np.mean([found.auc for found in results]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([found.interval[0] < 0.5 < found.interval[1] for found in results]) >= 0.9


def test_the_binormal_curve_recovers_known_normals():
    random, y = np.random.default_rng(0), np.arange(20_000) % 2 == 0
    scores = np.where(y, random.normal(1.5, 2, len(y)), random.normal(0, 1, len(y)))
    found = roc(np.exp(scores), y, np.arange(len(y)))
    assert found.binormal_auc == pytest.approx(stats.norm.cdf(1.5 / 5**0.5), abs=0.01)
    assert found.binormal_sensitivity == pytest.approx(stats.norm.sf(stats.norm.ppf(0.9), 1.5, 2), abs=0.015)
    assert np.trapezoid(*found.binormal_curve[::-1]) == pytest.approx(found.binormal_auc, abs=0.002)


@pytest.mark.parametrize("copies", [1, 3])
def test_the_interval_covers_the_truth_even_if_a_patients_lesions_are_alike(copies):
    random, patient = np.random.default_rng(0), np.arange(60).repeat(copies)
    y, truth = patient < 33, stats.norm.cdf(1.3 / 2**0.5)
    intervals = [roc(random.normal(size=60)[patient] + 1.3 * y, y, patient).interval for _ in range(600)]
    assert 0.925 < np.mean([low < truth < high for low, high in intervals]) < 0.975


@pytest.mark.parametrize("overlap", [False, True])
def test_separable_classes_give_a_finite_classifier(overlap):
    y, random = np.arange(40) < 20, np.random.default_rng(0)
    sdac = np.where(y, random.uniform(5, 20, 40), 0) * (np.arange(40) >= 6 * overlap)
    found = lesion.evaluate(plain(y, sdac, random.normal(size=40)), **SETTINGS)
    assert 0 < found.classifier.coefficients["SDAC"] < 1 and any("separate" in note for note in found.notes)
    assert found.results["Classifier"].auc > 0.75 and 0.6 < found.results["SDAC"].interval[0] < 0.9
    assert lesion.Classifier.from_json(found.classifier.to_json()) == found.classifier


def test_small_and_degenerate_cohorts_are_handled():
    random = np.random.default_rng(0)
    found = lesion.evaluate(plain(np.arange(20) < 3, np.zeros(20), random.normal(size=20)))
    assert found.settings()["folds"] == 3 and found.classifier.coefficients["SDAC"] == 0
    for count in (0, 1, 20):
        with pytest.raises(InputError, match="two or more of each"):
            lesion.evaluate(plain(np.arange(20) < count, *random.random((2, 20))))
    for _ in range(150):
        n = random.integers(4, 14)
        features = np.round(random.lognormal(0, random.choice([0.1, 3]), (2, n)))
        table = plain(np.arange(n) % 2, *features) | {"Patient": random.integers(0, n, n), "Lesion": range(n)}
        try:
            found = lesion.evaluate(table, repeats=2)
        except InputError as error:
            assert "two or more of each" in str(error)
        else:
            assert np.isfinite(found.scores).all() and found.tables() and found.plots()


def test_a_hand_made_table_gives_the_same_classifier(table):
    words = {True: ["Cancer", "1", "YES", 1.0, True], False: [" Benign", "0,0", "no", 0, False]}
    typed = {
        "Patient ID": [name.upper() if n % 2 else name for n, name in enumerate(table["Subject"])],
        "label": [words[bool(y)][n % 5] for n, y in enumerate(labels(table))],
        "sdac [cm2]": [f"{value / 100:.4f}".replace(".", ",") for value in table[SDAC]],
        "acmb": table[ACMB],
        "mean ADC (×10⁻³ mm²/s)": [1000 * value for value in table[ADC]],
        "area_cm2": [value / 100 for value in table[AREA]],
    }
    expected, found = (lesion.evaluate(each, repeats=2) for each in (table, typed))
    assert found.classifier.coefficients == pytest.approx(expected.classifier.coefficients)
    for title in ("ROC analysis", "Subgroups"):
        assert found.tables()[title]["AUC"] == pytest.approx(expected.tables()[title]["AUC"])
    with pytest.raises(InputError, match="b-values or the cut or the number"):
        found.classifier.to_json()
    typed["Cut (10⁻³ mm²/s)"] = [1.37] * len(table[SDAC])
    saved = lesion.evaluate(typed, repeats=1, bvalues=(0, 800), directions=3).classifier.to_json()
    assert json.loads(saved)["cut"] == 1.37e-3


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Pathology", "atypical"),
        ("Pathology", ""),
        ("Pathology", -1),
        ("Subject", ""),
        (SDAC, "12 mm"),
        (SDAC, -1),
        (ADC, 1.2),
        ("High b (s/mm²)", 1000),
        ("Low b (s/mm²)", 50),
        ("Cut (mm²/s)", 1.2e-3),
        ("Directions", 1),
        ("Directions", ""),
    ],
)
def test_a_bad_cell_is_named(table, heading, cell):
    table[heading][6] = cell
    with pytest.raises(InputError) as error:
        lesion.evaluate(table)
    assert f"row 7, column '{heading}'" in str(error.value)


def test_spellings_of_a_subgroup_are_one_group_and_signs_are_not(table):
    spellings = ["Spiculé", "spicule\u0301", "SPICULÉ.", "\uff33piculé", "ER+", "ER-"]
    found = lesion.evaluate(table | {"Kind": (spellings * 11)[:62]}, repeats=1, subgroup_by="Kind")
    sizes = {name: of["SDAC"].malignant + of["SDAC"].benign for name, of in found.subgroups.items()}
    assert [sizes[f"Kind: {name}"] for name in ("Spiculé", "ER+", "ER-")] == [42, 10, 10]


def test_conflicts_are_refused(table):
    for changed, arguments, message in (
        ({heading: [*cells, cells[3]] for heading, cells in table.items()}, {}, "rows 4 and 63"),
        (table, {"cut": 1.2e-3}, "states"),
        (table, {"bvalues": (0, 1000)}, "states"),
        (table, {"subgroup_by": ["Grade"]}, "no column"),
        (table, {"subgroup_by": ["Subject"]}, "too many"),
        (table, {"repeats": 0}, "repeats"),
        (table | {SDAC: [""] * 62}, {}, "no value of SDAC"),
        ({h.replace("SDAC (mm²)", "SDAC (pixels)"): cells for h, cells in table.items()}, {}, "mm² or cm²"),
    ):
        with pytest.raises(InputError, match=message):
            lesion.evaluate(changed, **arguments)


def test_what_is_missing_is_left_out_and_said(table):
    table[SDAC][2], table[ADC][5] = "NA", ""
    found = lesion.evaluate(table | {"Age": [*range(30, 91), "NA"]}, repeats=1, subgroup_by="age")
    assert [r.malignant + r.benign for r in found.results.values()] == [61, 61, 61, 60]
    assert "row 3" in found.notes[0] and {"Age: up to 60", "Age: over 60"} < set(found.subgroups)
    trace = lesion.evaluate(table | {SDAC: [np.nan] * 62, "Directions": [1] * 62}, repeats=1)
    assert list(lesion.Classifier.from_json(trace.classifier.to_json()).coefficients) == ["ACMB"]


def test_a_damaged_or_later_classifier_is_refused(table):
    saved = json.loads(lesion.evaluate(table, repeats=1).classifier.to_json())
    with pytest.raises(InputError, match="version 2"):
        lesion.Classifier.from_json(json.dumps(saved | {"version": 2}))
    wrong = (None, "1", True, [1], [800, 0], {"SDAC": 1}, float("nan"), 10**400)
    for text in ("", "[]", "[" * 100_000, *(json.dumps(saved | {k: v}) for k in saved for v in wrong)):
        with pytest.raises(InputError):
            lesion.Classifier.from_json(text)


def test_two_readers_agree_with_scipy():
    random = np.random.default_rng(0)
    drawn = random.uniform(0.4, 0.95, 40)
    core = (drawn + random.normal(0.08, 0.12, 40)).clip(0, 1)
    found = lesion.compare_readers({"roi dice": [*drawn, ""], "core_dice": [*core, 0.5]})
    gained, lost = ((core > 0.8) & (drawn <= 0.8)).sum(), ((core <= 0.8) & (drawn > 0.8)).sum()
    assert found.wilcoxon_p == stats.wilcoxon(drawn, core).pvalue
    assert found.mcnemar_p == pytest.approx(2 * stats.binom.cdf(min(gained, lost), gained + lost, 0.5))
    assert "row 41" in found.notes[0] and found.tables() and found.plots()
    same = lesion.compare_readers({"ROI Dice": [0.5], "Core Dice": [0.5]})
    assert same.wilcoxon_p == same.mcnemar_p == 1
    with pytest.raises(InputError, match="row 1, column 'Core Dice'"):
        lesion.compare_readers({"ROI Dice": [0.5], "Core Dice": [85]})
