import numpy as np
import pytest
from scipy import stats

from oncomri import InputError, ivim, phantoms
from oncomri.tables import from_rows, to_rows

TABLE = phantoms.ivim_cohort()
ROWS = to_rows(TABLE)


def values(method, heading="Mean f", segment="Tumour", visit=1, scan=1):
    wanted = (method, segment, visit, scan)
    return np.array(
        [r[heading] for r in ROWS if (r["Method"], r["Segment"], r["Visit"], r["Scan"]) == wanted]
    )


def by_method(columns, name):
    return {row["Method"]: row for row in to_rows(columns) if name == next(iter(row.values()))}


def only(keep):
    return from_rows(list(filter(keep, ROWS)))


def renamed(tumour, normal):
    return TABLE | {"Segment": [tumour if name == "Tumour" else normal for name in TABLE["Segment"]]}


@pytest.fixture(scope="module")
def result():
    return ivim.compare(from_rows(ROWS[::-1]))


def test_correlations_use_the_first_scan_of_the_tumour(result):
    row = by_method(result.correlation, "D and f")["free"]
    expected = stats.spearmanr(values("free", "Mean D (mm²/s)"), values("free"))
    assert (row["Spearman's ρ"], row["p"]) == pytest.approx(tuple(expected))
    assert "fixed" not in by_method(result.correlation, "f and D*")


@pytest.mark.parametrize(
    ("table", "repeat"), [("between_visits", {"visit": 2}), ("within_visit", {"scan": 2})]
)
def test_precision_follows_the_paper(result, table, repeat):
    rows, losses = by_method(getattr(result, table), "f"), {}
    for method, row in rows.items():
        one, other = values(method), values(method, **repeat)
        losses[method] = (one - other) ** 2 / np.mean([one, other]) ** 2
        assert row["Pooled wCV (%)"] == pytest.approx(100 * np.sqrt(losses[method].mean() / 2))
        assert row["wCV (%)"] == pytest.approx(
            100 * np.sqrt(np.mean(2 * ((one - other) / (one + other)) ** 2))
        )
    best = min(losses, key=lambda method: losses[method].mean())
    assert len(rows) == 3 and np.isnan(rows.pop(best)["p against the best"])
    for method, row in rows.items():
        assert row["Best method"] == best
        assert row["p against the best"] == pytest.approx(stats.wilcoxon(losses[method], losses[best]).pvalue)


def test_contrast_follows_the_paper_and_is_plotted(result):
    rows, contrasts = by_method(result.contrast, "f"), {}
    for method, row in rows.items():
        tumour, normal = (
            np.array([values(method, segment=s, visit=v) for v in (1, 2)])
            for s in ("Tumour", "Normal pancreas")
        )
        contrasts[method] = (200 * (tumour - normal) / (tumour + normal)).mean(axis=0)
        assert row["Contrast (%)"] == pytest.approx(contrasts[method].mean())
    assert rows["fixed"]["Best method"] == max(contrasts, key=lambda m: abs(contrasts[m].mean())) == "free"
    assert rows["fixed"]["p against the best"] == pytest.approx(
        stats.wilcoxon(contrasts["fixed"], contrasts["free"]).pvalue
    )
    point = next(curve for curve in result.plots()[1].curves if curve.name == "fixed")
    precision = by_method(result.between_visits, "f")["fixed"]["Pooled wCV (%)"]
    assert (point.x[0], point.y[0]) == (-rows["fixed"]["Contrast (%)"], precision)


@pytest.mark.parametrize(
    ("keep", "missing"),
    [
        (lambda row: row["Subject"] == "Subject 01", "correlation"),
        (lambda row: row["Visit"] == 1, "wCV between visits"),
        (lambda row: row["Scan"] == 1, "wCV within a visit"),
        (lambda row: row["Segment"] == "Tumour", "tumour contrast"),
    ],
)
def test_it_gives_what_the_data_allow(keep, missing):
    result = ivim.compare(only(keep))
    assert len(result.tables()) == 4 and f"There is no {missing}" in " ".join(result.notes)
    assert len(result.plots()) == (0 if missing == "tumour contrast" else 3)


def test_one_exam_with_plain_headings():
    table = {"Segment": ["Lesion", "Liver"] * 2, "Method": list("aabb"), "D": [1, 3, 1, 1.5]}
    assert ivim.compare(table).contrast["Contrast (%)"] == pytest.approx([-100, -40])


def test_a_missed_scan_costs_only_its_own_pairs():
    result = ivim.compare(
        only(lambda row: (row["Subject"], row["Visit"], row["Segment"]) != ("Subject 03", 2, "Tumour"))
    )
    counts = [
        set(table["Subjects"]) for table in (result.between_visits, result.within_visit, result.contrast)
    ]
    assert counts == [{13}, {14}, {14}] and "13 of 14" in " ".join(result.notes)


def test_equal_methods_do_not_differ():
    free = [row for row in ROWS if row["Method"] == "free"]
    result = ivim.compare(from_rows(free + [row | {"Method": "copy"} for row in free]))
    assert by_method(result.between_visits, "D")["copy"]["p against the best"] == 1


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("PDAC", "Pancreas"), {}),
        (("Liver metastasis", "Non-tumour liver"), {}),
        (("Segment_1", "Healthy"), {}),
        (("Segment_1", "Segment_2"), {"tumour": "segment 1", "normal": "Segment_2"}),
    ],
)
def test_segments_are_found(result, names, options):
    found = ivim.compare(renamed(*names), **options).contrast["Contrast (%)"]
    assert sorted(found) == pytest.approx(sorted(result.contrast["Contrast (%)"]))


def test_normal_tissue_is_not_guessed():
    result = ivim.compare(renamed("Tumour", "Necrosis"))
    assert not result.contrast and "Say which is normal tissue" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (renamed("Segment_1", "Segment_2"), {}, "Say which is the tumour"),
        (renamed("Tumour 1", "Tumour 2"), {}, "Say which is the tumour"),
        (TABLE, {"tumour": "Cyst"}, "no segment 'Cyst'"),
        (TABLE, {"tumour": "Tumour", "normal": "tumour"}, "cannot be both"),
        ({"Segment": ["Tumour"], "ADC": [1]}, {}, "no column 'Mean D'"),
        (from_rows([*ROWS, ROWS[0] | {"Mean f": 0.5}]), {}, "rows 1 and 253"),
        (from_rows([ROWS[0] | {"Mean f": "low"}]), {}, "row 1, column 'Mean f'"),
    ],
)
def test_bad_tables_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        ivim.compare(table, **options)
