from datetime import datetime

import numpy as np
import pytest

from oncomri import InputError, phantoms
from oncomri.repeatability import read_pairs
from oncomri.tables import from_rows, to_rows


def long(visits=(1, 2), **extra):
    """Subject A has 1 and 2, and B has 3 and 4, in an order that says nothing about the visits."""
    one, two = visits
    return {"Subject": list("AABB"), "Visit": [two, one, one, two], "x": [2, 1, 3, 4], **extra}


def values(pairs):
    return np.column_stack([pairs.first, pairs.second]).tolist()


def with_rows(table, *rows):
    return from_rows([*to_rows(table), *(dict(zip(table, row, strict=True)) for row in rows)])


@pytest.mark.parametrize(
    "visits",
    [
        (1, 2), (0, 1), ("2", "10"), (-7, 0), ("V2", "V10"), ("Visit 1", "visit_2"), ("Visit-1", "Visit-2"),
        ("A", "B"), ("I", "II"), ("Scan 1", "Scan 2"), ("scan", "rescan"), ("first", "second"),
        ("test", "retest"), ("Test", "Re-test"), ("baseline", "follow-up"), ("Baseline 1", "Baseline 2"),
        ("Baseline 2", "Follow up 1"), ("pre", "post"), ("pretreatment", "post-treatment"),
        ("pre-test", "post-test"), ("before", "after"), ("Baseline", "Week 6"), ("Week 1", "Day 10"),
        ("Day -7", "Day 0"), ("Screening", "Baseline"), ("C1D8", "C2D1"), ("2023-12-30", "2024-01-02"),
        (20231230, 20240102), ("30122023", "02012024"), ("30/12/2023", "02/01/2024"), ("12/30/23", "1/2/24"),
        ("30.12.2023", "2.1.2024"), ("30 Dec 2023", "2 Jan 2024"), ("Dec 30, 2023", "Jan 2, 2024"),
        ("1/2/2024 11:00 AM", "1/2/2024 1:00 PM"), (datetime(2024, 1, 2, 9), datetime(2024, 1, 2, 14)),
    ],
)  # fmt: skip
def test_visits_are_put_in_order_of_time(visits):
    assert values(read_pairs(long(visits))) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "visits",
    [
        ("Friday", "Monday"), ("01/02/2024", "02/01/2024"), ("pre", "baseline"), ("post", "follow-up"),
        ("Day -7", "Baseline"), ("2 weeks before", "1 week before"), ("Day-7", "Day-1"), ("MRI 2", "CT 1"),
        ("Baseline", "2024-01-02"), ("31/02/2024", "01/03/2024"), ("Jan 30", "Feb 2"),
    ],
)  # fmt: skip
def test_an_open_order_is_asked_for(visits):
    with pytest.raises(InputError, match=r"which of .* came first"):
        read_pairs(long(visits))
    assert values(read_pairs(long(visits), visits=visits)) == [[1, 2], [3, 4]]


def test_one_date_settles_the_form_of_all():
    dates = ["02/03/2024", "03/02/2024", "25/01/2024", "27/01/2024"]
    table = {"Patient ID": list("AABB"), "Date": dates, "x": [2, 1, 3, 4]}
    assert values(read_pairs(table)) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("x_test", "x_retest", "x"),
        ("T2_test", "T2_retest", "T2"),
        ("x_1", "x_2", "x"),
        ("ADC1", "ADC2", "ADC"),
        ("x (visit 1)", "x (visit 2)", "x"),
        ("x (1/min) (Visit 1)", "X (1/min) (Visit 2)", "X (1/min)"),
        ("x (1/min, visit 1)", "x (1/min, visit 2)", "x (1/min)"),
        ("x pre (ml)", "x post (ml)", "x (ml)"),
        ("Baseline D*", "Follow-up D*", "D*"),
        ("x_test", "x_re-test", "x"),
        ("x_visit_1", "x_visit_2", "x"),
        ("x.V1", "x.V2", "x"),
        ("ADC_T1", "ADC_T2", "ADC"),
        ("Test", "Retest", "Value"),
        ("Visit 1", "Visit 2", "Value"),
        ("Scan 1 (ml)", "Scan 2 (ml)", "Value (ml)"),
    ],
)
def test_wide_tables(first, second, name):
    pairs = read_pairs({"subject": ["A", "B"], second: [2, 4], first: [1, 3], "age": [50, 60]})
    assert (pairs.variables, values(pairs)) == ((name,), [[1, 2], [3, 4]])


def test_relaxation_times_are_not_visits():
    table = {"ID": ["A", "A"], "Scan": [1, 2], "Repeat": [1, 1], "Mean T1": [900, 950], "Mean T2": [80, 85]}
    assert values(read_pairs(table)) == [[900, 80, 950, 85]]
    with pytest.raises(InputError, match="which visit"):
        read_pairs({"ID": ["A"], "Tumour T1 (ms)": [900], "Tumour T2 (ms)": [80]})


def test_categories_that_look_like_measurements_are_passed_over():
    assert read_pairs(long(Field=["3 T", "3 T", "1.5 T", "1.5 T"])).variables == ("x",)


def test_a_wide_table_with_three_visits_or_two_units():
    table = {"x (visit 1)": [1], "x (visit 2)": [2], "x (visit 3)": [3]}
    with pytest.raises(InputError, match="3 visits"):
        read_pairs(table)
    assert values(read_pairs(table, visits=(1, 3))) == [[1, 3]]
    with pytest.raises(InputError, match="different units"):
        read_pairs({"x_1 (ml)": [1], "x_2 (mm3)": [2]})


@pytest.mark.parametrize(
    ("headings", "chosen"),
    [
        ("Median Ktrans (1/min);Median ve;Median vp;Non-enhancing (%);Volume (ml);Voxels;At a bound", 4),
        ("Median ADC (mm²/s);Volume (ml);Mean ADC (mm²/s);SD (mm²/s);Voxels", 1),
        (
            "Median D (mm²/s);Median f;Median D* (mm²/s);Median S0;Median f blood;Mean D (mm²/s);SD f;Voxels",
            3,
        ),
        ("suv;Median ADC;stiffness;Age;Weight (kg);Index slice;interval_days;scanner id", 3),
    ],
)
def test_default_variables(headings, chosen):
    headings = headings.split(";")
    table = {"Subject": ["A", "A"], "Visit": [1, 2]} | {heading: [1, 2] for heading in headings}
    assert list(read_pairs(table).variables) == headings[:chosen]


def test_variables_are_found_by_their_short_names():
    table = phantoms.dce_cohort([1]).table
    assert read_pairs(table, ["VE", "ktrans"]).variables == ("Median ve", "Median Ktrans (1/min)")
    with pytest.raises(InputError, match=r"no variable 'kep'.*Median ve"):
        read_pairs(table, "kep")


def test_the_order_of_rows_does_not_matter():
    table = phantoms.dce_cohort().table
    rows = to_rows(table)
    np.random.default_rng(0).shuffle(rows)
    assert values(read_pairs(from_rows(rows))) == values(read_pairs(table))


def test_totals_copies_and_unpaired_tumours_are_left_out_and_named():
    extra = [("A", 1, 1, "t"), ("C", 2, 9, "t"), ("A", 1, 7, "All segments"), ("A", 2, 8, "All segments")]
    pairs = read_pairs(with_rows(long(Lesion=["t", "T", "t", "t"]), *extra))
    assert values(pairs) == [[1, 2], [3, 4]]
    assert all(words in " ".join(pairs.notes) for words in ("'C / t'", "copies", "totals"))


def test_a_third_visit_needs_a_choice():
    table = with_rows(long(), ("A", 3, 5))
    with pytest.raises(InputError, match="subject 'A': there are 3 visits"):
        read_pairs(table)
    assert values(read_pairs(table, visits=(2, 3))) == [[2, 5]]


def test_methods_are_not_mixed_and_only_first_scans_count():
    table = phantoms.ivim_cohort(2)
    with pytest.raises(InputError, match="Choose one with `method`"):
        read_pairs(table)
    pairs = read_pairs(table, "Mean f", method="FREE", segment="tumour")
    rows = [
        row for row in to_rows(table) if (row["Method"], row["Segment"], row["Scan"]) == ("free", "Tumour", 1)
    ]
    assert np.ravel(values(pairs)).tolist() == [row["Mean f"] for row in rows]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_rows(long(), ("A", 1, 9)), {}, "rows 2 and 5"),
        (long() | {"x": [2, "high", 3, 4]}, {}, "row 2, column 'x'"),
        (long(y=["1 %", "2.5%", "3 %", "4 %"]), {}, "row 1, column 'y'"),
        (long(Ktrans=[1, 2, -999, 4]), {}, "row 3, column 'Ktrans': -999 is negative"),
        (long() | {"Subject": ["A", "", "B", "B"]}, {}, "row 2, column 'Subject'"),
        (long() | {"Subject": list("ABCD")}, {}, "no tumour with values at two visits"),
        (long() | {"x": list("abcd")}, {}, "no column of measured numbers"),
        ({"Subject": ["A"], "T1": [900], "T2": [80]}, {}, "which visit"),
        (long(), {"segment": "liver"}, "no segment 'liver'"),
        (long(), {"visits": (1, 1)}, "two different visits"),
        (long(), {"visits": (1, 4)}, "no visit '4'"),
        (long(), {"variables": []}, "empty list"),
    ],
)
def test_bad_tables_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        read_pairs(table, **options)
