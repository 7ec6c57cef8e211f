import numpy as np
import pytest
from scipy import stats
from support.shared_data import shared_data

from benchmarks.repeatability import group_findings
from oncomri import Cancelled, InputError, phantoms, repeatability
from oncomri.io.tables import read_table
from oncomri.tables import to_rows

QUICK = {"bootstraps": 50, "datasets": 20}


@pytest.fixture(scope="module")
def result():
    return repeatability.analyse(phantoms.dce_cohort().table, threads=2)


def powered(result):
    theta = np.array(list(result.theta.values()))
    return result.pairs.first**theta, result.pairs.second**theta


def test_distances_follow_equations_3_and_4(result):
    v, r = result.pairs.first, result.pairs.second
    fv, fr = powered(result)
    subjects = np.array(result.pairs.subjects)
    assert (len(subjects), len(set(subjects))) == (102, 29)
    for kind, found in result.distances.items():
        j, k = result.complete[found.tumours], result.complete[found.partners]
        chi = ((fv[j] - fr[k]) ** 2 / (fv - fr).var(axis=0, ddof=1)).sum(axis=1)
        assert found.d_stan == pytest.approx(((v[j] - r[k]) ** 2 / v.var(axis=0, ddof=1)).sum(axis=1))
        assert found.d_tran == pytest.approx(np.sqrt(chi / 4))
        assert len(j) == 102 and set(j == k) == {kind == "Same tumour"}
        assert set(subjects[j] == subjects[k]) == {kind != "Between subjects"}


def test_table_1_agrees_with_a_plain_bootstrap(result):
    fv, fr = powered(result)
    ring, random, means = result.distances["Within subject"].partners, np.random.default_rng(5), []
    for _ in range(1000):
        j = random.integers(102, size=102)
        means.append(
            np.sqrt(((fv[j] - fr[ring[j]]) ** 2 / (fv - fr)[j].var(axis=0, ddof=1)).mean(axis=1)).mean()
        )
    test = result.tests[-1]
    assert (test.within, test.within_error) == pytest.approx((np.mean(means), np.std(means)), abs=0.01)
    assert test.d_stat == pytest.approx(
        (test.between - test.within) / np.hypot(test.within_error, test.between_error)
    )
    assert test.p == pytest.approx(stats.norm.sf(test.z)) and test.permutation_p == 1 / 1001
    assert [(t.max_tumours, t.within_count) for t in result.tests[:5]] == [
        (2, 58),
        (3, 78),
        (4, 90),
        (5, 98),
        (6, 102),
    ]


def test_subjects_that_do_not_differ_are_seldom_said_to():
    rates = group_findings([2, 3] * 8, 0, 200).mean(axis=1)
    assert (rates[:2] < 0.05).all()
    assert rates[2:] == pytest.approx(0.05, abs=0.035)


def test_noise_alone_has_unit_spread_and_the_known_distances():
    first, second = (5 + np.random.default_rng(0).normal(0, 0.3, (2, 4, 3000))) ** 2
    table = {f"{x}_1": v for x, v in zip("wxyz", first, strict=True)}
    table |= {f"{x}_2": r for x, r in zip("wxyz", second, strict=True)}
    result = repeatability.analyse(table, **QUICK)
    d_tran = result.distances["Same tumour"].d_tran
    assert result.spread == pytest.approx(1, abs=0.04)
    assert (d_tran.mean(), np.percentile(d_tran, 95)) == pytest.approx((0.940, 1.540), abs=0.025)


def test_accuracy_falls_with_classes_and_rises_with_the_transform_and_snr(result):
    accuracy = result.classification.accuracy
    assert result.classification.classes.tolist() == list(range(2, 31))
    assert (np.diff(accuracy, axis=2) < 0).all()
    assert (accuracy[1] > accuracy[0]).all() and (accuracy[:, 1] > accuracy[:, 0]).all()


@pytest.mark.parametrize("classes", [2, 12])
def test_accuracy_agrees_with_a_plain_simulation(classes):
    result = repeatability.analyse(phantoms.dce_cohort([1] * 60).table, bootstraps=20, datasets=500)
    fv, fr = powered(result)
    both, noise, random = np.vstack([fv, fr]), (fv - fr).std(axis=0, ddof=1), np.random.default_rng(1)
    centres = random.normal(both.mean(axis=0), both.std(axis=0, ddof=1), (20_000, classes, 4))
    measured = centres[:, :1] + random.normal(0, noise / np.sqrt(2), (20_000, 1, 4))
    inverse = 1 / np.array(list(result.theta.values()))
    raw = (measured.clip(1e-9) ** inverse - centres.clip(1e-9) ** inverse) / result.pairs.first.std(axis=0)
    expected = [((d**2).sum(axis=2).argmin(axis=1) == 0).mean() for d in (raw, (measured - centres) / noise)]
    assert result.classification.accuracy[:, 0, classes - 2] == pytest.approx(expected, abs=0.015)


def test_results_depend_on_the_seed_and_not_on_threads(result):
    table = phantoms.dce_cohort().table
    assert repeatability.analyse(table, threads=1).tables() == result.tables()
    assert repeatability.analyse(table, seed=1).tests != result.tests


def test_the_order_of_columns_does_not_matter(result):
    other = repeatability.analyse(dict(reversed(phantoms.dce_cohort().table.items())))
    assert other.classification.accuracy == pytest.approx(result.classification.accuracy)
    assert [test.z for test in other.tests] == pytest.approx([test.z for test in result.tests])


def test_progress_rises_and_can_cancel():
    table, done = phantoms.dce_cohort().table, []
    repeatability.analyse(table, progress=done.append, **QUICK)
    assert done == sorted(done) and done[-1] == pytest.approx(1)

    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        repeatability.analyse(table, progress=cancel)


@pytest.mark.parametrize(("tumours", "kinds"), [([1] * 8, 2), ([8], 2), ([2, 1, 1, 1], 3)])
def test_a_cohort_without_groups_gets_the_rest(tumours, kinds):
    result = repeatability.analyse(phantoms.dce_cohort(tumours).table, **QUICK)
    assert "Within and between subjects" not in result.tables() and "not tested" in " ".join(result.notes)
    assert len(result.distances) == kinds and len(result.plots()) == 18


def test_awkward_columns():
    table = phantoms.dce_cohort().table
    table |= {"flat": [3] * 204, "skew": np.random.default_rng(0).normal(size=204), "none": [""] * 204}
    table["weight"] = np.arange(204) // 2
    table["Median ve"][5], table["Median vp"][7] = "NA", 0
    table["Non-enhancing (%)"][:21] = [0] * 21
    result = repeatability.analyse(table, list(table)[3:], **QUICK)
    summary, notes = result.tables()["Transforms and repeatability"], " ".join(result.notes)
    assert summary["Pairs"] == [102, 101, 102, 102, 102] and summary["Pairs left out of θ"] == [
        0,
        0,
        1,
        10,
        0,
    ]
    assert summary["θ"][4] == 1 and np.isnan(summary["wCV (%)"][4])
    for words in (
        "it is constant",
        "negative values",
        "values for 0 pairs",
        "same at both",
        "Subject 02 / Tumour 1",
    ):
        assert words in notes
    assert all(np.isfinite(test.z) for test in result.tests)
    assert all(np.isfinite([curve.x, curve.y]).all() for plot in result.plots() for curve in plot.curves)


@pytest.mark.parametrize("seed", range(25))
def test_any_small_table_gives_finite_results_or_a_message(seed):
    random = np.random.default_rng(seed)
    table = phantoms.dce_cohort(random.integers(1, 4, random.integers(3, 9)), seed=seed).table
    for heading in list(table)[3:]:
        column = np.round(table[heading], random.integers(1, 4))
        column[random.random(len(column)) < 0.1] = random.choice([0, np.nan])
        table[heading] = column
    try:
        result = repeatability.analyse(table, **QUICK)
    except InputError as error:
        assert "pairs" in str(error)
        return
    assert np.isfinite(result.classification.accuracy).all() and np.isfinite(result.spread).all()
    change = repeatability.assess_change(repeatability.NoiseModel.from_json(result.model.to_json()), table)
    outside = (change.pairs.second < change.lower) | (change.pairs.second > change.upper)
    assert (outside == change.changed).all()
    assert result.tables() and result.plots() and change.tables() and change.plots()


def test_a_treated_cohort_is_pointed_out():
    result = repeatability.analyse(phantoms.dce_cohort(change=(0.7, 1, 1, 1)).table, **QUICK)
    assert "'Median Ktrans (1/min)' is lower at the second visit" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("tumours", "options", "message"),
    [
        ([4], {}, "Too few repeat pairs: 4"),
        ([6], {"bootstraps": 0}, "bootstraps"),
        ([6], {"seed": -1}, "seed"),
    ],
)
def test_bad_requests_are_refused(tumours, options, message):
    with pytest.raises(InputError, match=message):
        repeatability.analyse(phantoms.dce_cohort(tumours).table, **options)


def test_the_real_prostate_table_gives_its_reference_wcv():
    table = read_table(shared_data("dce", "qin_prostate_retest", "pairs.csv"))
    rows = to_rows(repeatability.analyse(table, **QUICK).tables()["Repeatability by segment"])
    assert [round(row["wCV (%)"], 1) for row in rows] == [48.6, 31.9, 18.9, 29.9, 21.6, 35.6, 10.1, 24.3]
    gland = repeatability.analyse(table, segment="whole gland", **QUICK).tables()[
        "Transforms and repeatability"
    ]
    assert gland["Pairs"] == [15, 15] and gland["wCV (%)"] == pytest.approx([10.1, 24.3], abs=0.05)
