import json

import numpy as np
import pytest
from scipy import stats
from support.shared_data import shared_data

from benchmarks.repeatability import false_changes
from oncomri import InputError, phantoms
from oncomri.io import read_table
from oncomri.repeatability import NoiseModel, assess_change, fit_noise, read_pairs
from oncomri.tables import from_rows, to_rows

KTRANS = "Median Ktrans (1/min)"


def fitted(table, **options):
    return fit_noise(read_pairs(table, **options))[0]


@pytest.fixture(scope="module")
def model():
    return fitted(phantoms.dce_cohort().table)


def tumour(before, after, heading=KTRANS):
    return {"Visit": ["post", "pre"], heading: [after, before]}


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_a_model_from_20_pairs_finds_false_changes_5_percent_of_the_time(correlation):
    assert false_changes(20, correlation, 100) == pytest.approx(0.05, abs=0.017)


def test_real_repeats_are_seldom_called_changed_by_the_other_subjects_model():
    rows = to_rows(read_table(shared_data("dce", "qin_prostate_retest", "pairs.csv")))
    verdicts = []
    for subject in {row["subject"] for row in rows}:
        own, others = (
            from_rows([r for r in rows if (r["subject"] == subject) == is_own]) for is_own in (1, 0)
        )
        change = assess_change(fitted(others), own)
        verdicts += np.column_stack([change.changed, change.jointly_changed]).tolist()
    assert len(verdicts) == 48 and (np.sum(verdicts, axis=0) <= stats.binom.ppf(0.95, 48, 0.05)).all()


def test_a_real_change_is_found_in_its_own_variable(model):
    change = assess_change(model, phantoms.dce_cohort(change=(0.3, 1, 1, 1), seed=1).table)
    found = change.changed.mean(axis=0)
    assert found[0] > 0.85 and (found[1:] < 0.12).all() and change.jointly_changed.mean() > 0.8
    assert set(change.tables()["Change in each variable"]["Verdict"][::4]) <= {"Decrease", "Within noise"}


@pytest.mark.parametrize("before", [0.03, 0.2, 0.9])
def test_the_limits_are_where_p_is_5_percent(model, before):
    change = assess_change(model, tumour(before, before))
    assert change.lower[0, 0] < before < change.upper[0, 0] and "lacks 'Median ve'" in " ".join(change.notes)
    for limit in (change.lower[0, 0], change.upper[0, 0]):
        edge = assess_change(model, tumour(before, limit))
        assert (edge.p[0, 0], edge.joint_p[0]) == pytest.approx((0.05, 0.05))


def test_untransformed_variables_get_hotellings_test():
    random = np.random.default_rng(0)
    first, second = random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 2]], (2, 12))
    table = {"x_1": first[:, 0], "y_1": first[:, 1], "x_2": second[:, 0], "y_2": second[:, 1]}
    change, d = assess_change(fitted(table), table), second - first
    t_squared = np.einsum("ni,ij,nj->n", d, np.linalg.inv(d.T @ d / 12), d)
    assert change.joint_p == pytest.approx(stats.f.sf(t_squared * 11 / 24, 2, 11))
    assert change.upper == pytest.approx(first + stats.t.ppf(0.975, 12) * np.sqrt((d**2).mean(axis=0)))


def test_zeros_and_gaps(model):
    table = {"Visit": [1, 2], KTRANS: [0.2, 0], "Median ve": [0.3, ""], "Median vp": [0, 0.02]}
    change = assess_change(model, table | {"Non-enhancing (%)": [0, 0]})
    verdicts = change.tables()["Change in each variable"]["Verdict"]
    assert verdicts == ["Decrease", "No verdict", "No verdict", "Within noise"]
    assert change.joint_count[0] == 1 and change.jointly_changed[0]
    assert assess_change(model, tumour(0, 60, "Non-enhancing (%)")).changed.all()


def test_a_tumour_that_stops_enhancing_is_still_assessed(model):
    table = {"Visit": [1, 2], KTRANS: [0.2, np.nan], "Non-enhancing (%)": [10, 100]}
    assert assess_change(model, table).jointly_changed.all()


@pytest.mark.parametrize("heading", ["median ktrans (min⁻¹)", "Median Ktrans [/min]"])
def test_units_may_be_spelt_otherwise(model, heading):
    assert assess_change(model, tumour(0.2, 0.05, heading)).changed.all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (tumour(0.2, 0.1, "Median Ktrans (1/s)"), "is in 1/s, and the model in 1/min"),
        (tumour(0.2, 0.1, "Median Ktrans"), "no stated unit"),
        (tumour(30, 35, "Median ve"), "model's unit"),
        (tumour(1, 2, "ADC"), "none of the model's variables"),
    ],
)
def test_other_units_are_refused(model, table, message):
    with pytest.raises(InputError, match=message):
        assess_change(model, table)


def test_a_model_keeps_to_its_method():
    table = phantoms.ivim_cohort()
    model = fitted(table, method="fixed", segment="Tumour")
    change = assess_change(model, table, segment="Tumour")
    assert (change.pairs.method, change.p.shape) == ("fixed", (14, 2))
    with pytest.raises(InputError, match="describes the method 'fixed'"):
        assess_change(model, read_pairs(table, method="free"))


def test_a_model_saved_as_version_1_opens():
    model = NoiseModel.from_json(
        """{
          "format": "OncoMRI noise model", "version": 1, "method": "auto", "pairs": 20,
          "variables": [
            {"name": "Median D (mm²/s)", "theta": 0.0, "theta_low": -0.8, "theta_high": 0.7, "scale": 0.001,
             "sd": 0.1, "log_sd": 0.3, "lowest": 0.0005, "highest": 0.002, "pairs": 20, "zeros": 0},
            {"name": "Skew", "theta": 1.0, "theta_low": 1.0, "theta_high": 1.0, "scale": 4.0,
             "sd": 0.05, "log_sd": 0.0, "lowest": -1.0, "highest": 3.0, "pairs": 20, "zeros": 0}
          ],
          "correlation": [[1.0, 0.5], [0.5, 1.0]]
        }"""
    )
    change = assess_change(model, {"Visit": [1, 2], "Median D (mm²/s)": [0.001, 0.0014], "Skew": [1, 1.1]})
    t = stats.t.ppf(0.975, 20)
    assert change.upper[0] == pytest.approx([0.001 * np.exp(t * 0.1 * np.exp(1 / 40)), 1 + t * 0.2])
    assert change.changed.tolist() == [[True, False]]
    assert (model.method, model.pairs, model.correlation[0, 1]) == ("auto", 20, 0.5)


def test_a_saved_model_gives_the_same_answers_and_names_no_subject(model):
    table, text = phantoms.dce_cohort([3], seed=2).table, model.to_json()
    assert assess_change(NoiseModel.from_json(text), table).tables() == assess_change(model, table).tables()
    assert "Subject" not in text


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(version=2), "Update OncoMRI"),
        (lambda content: content.update(format="other"), "not a noise model"),
        (lambda content: content.pop("pairs"), "'pairs'"),
        (lambda content: content.update(variables=[]), "'variables'"),
        (lambda content: content["variables"][0].update(sd=-1), "'sd'"),
        (lambda content: content["variables"][0].update(scale=float("nan")), "'scale'"),
        (lambda content: content["variables"][0].update(theta="0.2"), "'theta'"),
        (lambda content: content["correlation"].pop(), "'correlation'"),
        (lambda content: content.update(correlation=(2 - np.eye(4)).tolist()), "'correlation'"),
    ],
)
def test_a_damaged_model_is_refused(model, edit, message):
    content = json.loads(model.to_json())
    edit(content)
    with pytest.raises(InputError, match=message):
        NoiseModel.from_json(json.dumps(content))


@pytest.mark.parametrize("text", ["", "[]", "Subject,Visit"])
def test_other_text_is_not_a_model(text):
    with pytest.raises(InputError, match="not a noise model"):
        NoiseModel.from_json(text)
