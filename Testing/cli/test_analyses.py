import json
from dataclasses import replace

import numpy as np
import pytest
from support.command import read_map, read_record, read_rows, run, write_labels
from support.shared_data import scanner_case

from oncomri import dce, io, ivim, lesion, phantoms, repeatability
from oncomri.tables import from_rows, to_rows

PANCREAS = phantoms.pancreas((6, 40, 48))
BREAST = phantoms.breast((18, 96, 96))
LIVER = phantoms.liver((8, 48, 48))


@pytest.fixture
def abdomen(tmp_path):
    io.write_dwi(tmp_path / "dwi.nii", PANCREAS.dwi)
    masks = [PANCREAS.region(name) for name in ("tumour", "liver")]
    return (
        tmp_path / "dwi.nii",
        "--segments",
        write_labels(tmp_path / "seg.nrrd", masks, PANCREAS.dwi.ijk_to_ras),
    )


@pytest.fixture
def breast(tmp_path):
    io.write_dwi(tmp_path / "dwi.nii", BREAST.dwi)
    rois = write_labels(tmp_path / "seg.nrrd", list(BREAST.rois.values()), BREAST.dwi.ijk_to_ras)
    return tmp_path / "dwi.nii", "--segments", rois


@pytest.fixture
def liver(tmp_path):
    io.write_dce(tmp_path / "dce.nii", LIVER.exam)
    masks = [LIVER.region("rim"), LIVER.region("aorta")]
    return (
        tmp_path / "dce.nii",
        "--segments",
        write_labels(tmp_path / "seg.nrrd", masks, LIVER.exam.ijk_to_ras),
    )


def test_ivim_gives_the_library_s_maps_and_a_row_per_segment_and_method(abdomen, tmp_path):
    out = tmp_path / "out"
    run("ivim", *abdomen, "--out", out, "--compare", "free", "--preset", "Pancreas")
    inside = PANCREAS.region("tumour") | PANCREAS.region("liver")
    for method, name in (("auto", "f.nrrd"), ("free", "f_free.nrrd")):
        expected = ivim.fit(PANCREAS.dwi, method, inside, bounds="pancreas")
        np.testing.assert_allclose(read_map(out / name), expected.f, atol=1e-4)
    rows = read_rows(out / "segments.csv")
    assert [(row["Method"], row["Segment"][-1]) for row in rows] == [
        ("auto", "1"),
        ("auto", "2"),
        ("free", "1"),
        ("free", "2"),
    ]
    assert "f by each method" in (out / "report.html").read_text("utf-8")


def test_ivim_with_no_segments_maps_the_body_and_not_the_air(abdomen, tmp_path):
    run("ivim", abdomen[0], "--out", tmp_path / "out", "--no-report", "--method", "adaptive")
    fitted = np.isfinite(read_map(tmp_path / "out" / "d.nrrd"))
    assert fitted[PANCREAS.region("liver")].all() and not fitted[:, 0, 0].any()


def test_a_segment_that_serves_the_fit_is_not_measured(abdomen, tmp_path):
    run("ivim", *abdomen, "--out", tmp_path / "out", "--no-report", "--prior-segment", "2")
    assert [row["Segment"] for row in read_rows(tmp_path / "out" / "segments.csv")] == ["Label 1"]


def test_a_second_run_leaves_nothing_of_the_first_and_another_analysis_is_refused(abdomen, tmp_path):
    out = tmp_path / "out"
    run("ivim", *abdomen, "--out", out, "--method", "free", "--compare", "fixed")
    (out / "mine.nrrd").write_text("kept")
    run("ivim", *abdomen, "--out", out, "--method", "free", "--no-report")
    names = {path.name for path in out.iterdir()}
    assert names == {*read_record(out)["files"], "settings.json", "mine.nrrd"} and "d_fixed.nrrd" not in names
    assert "oncomri ivim" in run("nicedwi", abdomen[0], "--out", out, status=1)
    assert names == {path.name for path in out.iterdir()}


def test_lesion_gives_the_library_s_features_parts_and_dice(breast, tmp_path):
    out = tmp_path / "out"
    run("lesion", *breast, "--out", out, "--second-reader", breast[2])
    parts = read_map(out / "parts_2.nrrd")
    for row, roi in zip(read_rows(out / "segments.csv"), BREAST.rois.values(), strict=True):
        found = lesion.analyse(BREAST.dwi, roi)
        assert float(row["SDAC (mm²)"]) == pytest.approx(found.sdac, rel=1e-5)
        assert float(row["Core Dice"]) == 1 and "Probability of malignancy" not in row
        np.testing.assert_array_equal(np.isin(parts[found.index_slice], (1, 2)) & found.roi, found.core[1])


def test_a_classifier_from_a_workbook_scores_a_new_lesion(breast, tmp_path):
    import openpyxl

    table, book = phantoms.breast_cohort(), openpyxl.Workbook()
    for row in (["Our cohort"], [], list(table), *zip(*table.values(), strict=True)):
        book.active.append(row)
    book.save(tmp_path / "cohort.xlsx")
    run("lesion-cohort", tmp_path / "cohort.xlsx", "--out", tmp_path / "model", "--subgroup-by", "type")
    run("lesion", *breast, "--out", tmp_path / "out", "--classifier", tmp_path / "model" / "classifier.json")
    expected = lesion.evaluate(table).classifier.probability(
        lesion.analyse(BREAST.dwi, *list(BREAST.rois.values())[:1])
    )
    assert float(
        read_rows(tmp_path / "out" / "segments.csv")[0]["Probability of malignancy"]
    ) == pytest.approx(expected, rel=1e-4)


def test_two_readers(tmp_path):
    io.write_table(
        tmp_path / "dice.csv", {"ROI Dice": np.linspace(0.5, 0.7, 8), "Core Dice": np.linspace(0.85, 0.99, 8)}
    )
    run("lesion-readers", tmp_path / "dice.csv", "--out", tmp_path / "out")
    assert "0.007812" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_dce_takes_t1_from_flip_angle_files_a_map_or_a_value(liver, tmp_path):
    exam, rim, vfa = LIVER.exam, LIVER.region("rim"), []
    for number, image in enumerate(exam.vfa.signal):
        io.write_map(tmp_path / f"fa{number}.nii", image, exam.ijk_to_ras)
        vfa += ["--vfa", tmp_path / f"fa{number}.nii"]
    vfa += ["--vfa-angles", " ".join(map(str, exam.vfa.flip_angles)), "--vfa-tr", exam.vfa.tr]
    io.write_map(tmp_path / "t1.nrrd", LIVER.t1, exam.ijk_to_ras)
    for options, t1 in ((vfa, None), (["--t1", tmp_path / "t1.nrrd"], LIVER.t1), (["--t1", "1100"], 1100)):
        run("dce", *liver, "--segment", "1", *options, "--out", tmp_path / "out", "--no-report")
        expected = dce.fit(exam, rim, t1=t1).ktrans
        np.testing.assert_allclose(read_map(tmp_path / "out" / "ktrans.nrrd"), expected, rtol=1e-3, atol=1e-4)


def test_dce_takes_its_input_from_a_segment_or_a_table(liver, tmp_path):
    common = [*liver, "--t1", "1100", "--out", tmp_path / "out"]
    run("dce", *common, "--artery", "Label 2")
    assert len(read_rows(tmp_path / "out" / "segments.csv")) == 1
    assert "Arterial input" in (tmp_path / "out" / "report.html").read_text("utf-8")
    times = np.arange(0, LIVER.exam.times[-1] + 1, 0.5)
    table = {"Time (s)": times, "Blood (mM)": dce.parker(times - LIVER.arrival)}
    io.write_table(tmp_path / "aif.csv", table)
    run("dce", *common, "--aif", tmp_path / "aif.csv", "--segment", "1", "--no-report")
    expected = dce.fit(replace(LIVER.exam, vfa=None), LIVER.region("rim"), t1=1100, aif=table).ktrans
    np.testing.assert_allclose(read_map(tmp_path / "out" / "ktrans.nrrd"), expected, rtol=1e-3, atol=1e-4)


def test_the_real_prostate_runs_with_no_options(tmp_path):
    run("dce", scanner_case("siemens_vb17_prostate_dce")[0], "--out", tmp_path)
    assert 0.01 < float(read_rows(tmp_path / "segments.csv")[0]["Median Ktrans (1/min)"]) < 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "T1"),
        (["--t1", "1,100"], "decimal point"),
        (["--t1", "1.1"], "ms"),
        (["--t1", "absent.nrrd"], "absent.nrrd"),
        (["--t1", "1100", "--artery", "aorta"], "no segment 'aorta'"),
        (["--t1", "1100", "--artery", "2", "--aif", "auto"], "Keep one"),
        (["--vfa-angles", "2,10"], "--vfa"),
    ],
)
def test_bad_dce_input_is_named_and_writes_nothing(liver, tmp_path, options, cause):
    assert cause in run("dce", *liver, *options, "--out", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


def test_a_noise_model_from_one_table_judges_another(tmp_path):
    io.write_table(tmp_path / "pairs.csv", phantoms.dce_cohort().table)
    treated = phantoms.dce_cohort((2, 2), change=(0.1, 1, 1, 1), seed=3).table
    io.write_table(
        tmp_path / "treated.csv",
        from_rows([row | {"Subject": "=" + row["Subject"]} for row in to_rows(treated)]),
    )
    run(
        "repeatability",
        tmp_path / "pairs.csv",
        "--out",
        tmp_path / "noise",
        "--bootstraps",
        50,
        "--datasets",
        20,
    )
    model = tmp_path / "noise" / "noise-model.json"
    assert json.loads(model.read_text("utf-8"))["pairs"] == 102
    run("repeatability", tmp_path / "treated.csv", "--model", model, "--out", tmp_path / "change")
    rows = read_rows(tmp_path / "change" / "change-in-all-variables-together.csv")
    expected = repeatability.assess_change(
        repeatability.NoiseModel.from_json(model.read_text("utf-8")), treated
    )
    assert [float(row["p"]) for row in rows] == pytest.approx(expected.joint_p)
    assert {row["Verdict"] for row in rows} == {"Changed"} and rows[0]["Subject"].startswith("'=")


def test_ivim_methods_are_compared_from_a_table(tmp_path):
    io.write_table(tmp_path / "cohort.csv", phantoms.ivim_cohort())
    run("ivim-compare", tmp_path / "cohort.csv", "--out", tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.csv"))) == len(ivim.compare(phantoms.ivim_cohort()).tables())


@pytest.mark.parametrize("name", ["t1.nrrd", "segments.csv", "settings.json"])
def test_a_file_of_the_user_s_with_a_result_s_name_is_not_lost(liver, tmp_path, name):
    (tmp_path / name).write_text("mine")
    before = set(tmp_path.iterdir())
    assert "would be lost" in run("dce", *liver, "--t1", 1100, "--out", tmp_path, "--no-report", status=1)
    assert set(tmp_path.iterdir()) == before and (tmp_path / name).read_text() == "mine"


def test_maps_in_two_formats_can_each_be_written_again(abdomen, tmp_path):
    for file_format in ("nrrd", "nii", "nrrd"):
        run("nicedwi", abdomen[0], "--out", tmp_path / "out", "--format", file_format, "--no-report")
    assert len(list(tmp_path.glob("out/adc.*"))) == 2
