import functools
import os
import subprocess
import sys
import time

import pytest
from support import worker_calls
from support.command import read_record, read_rows, run, write_labels

from oncomri import io, phantoms
from oncomri.cli.batch import workers

HEADER = "Subject,Visit,Exam,Segments"


@pytest.fixture
def manifest(tmp_path):
    """Two subjects with two visits each."""
    lines = [HEADER]
    for subject in (1, 2):
        for visit in (1, 2):
            phantom, name = (
                phantoms.pancreas((4, 32, 40), seed=10 * subject + visit, patient=subject),
                f"{subject}_{visit}",
            )
            io.write_dwi(tmp_path / "data" / f"{name}.nii", phantom.dwi)
            masks = [phantom.region("liver"), phantom.region("pancreas")]
            write_labels(tmp_path / "data" / f"seg{name}.nrrd", masks, phantom.dwi.ijk_to_ras)
            lines.append(f"P{subject},{visit},data/{name}.nii,data/seg{name}.nrrd")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    return tmp_path / "manifest.csv"


@pytest.fixture
def in_process(monkeypatch):
    """Starting workers takes longer than these exams do."""
    monkeypatch.setattr(workers, "local", lambda calls, _: ((n, call()) for n, call in enumerate(calls)))


def batch(manifest, *more, out="out", status=0):
    return run(
        "batch", manifest, "--out", manifest.parent / out, "--analysis", "nicedwi", *more, status=status
    )


def table(manifest, out="out"):
    return (manifest.parent / out / "segments.csv").read_bytes()


def with_column(manifest, heading, *cells):
    lines = manifest.read_text().splitlines()
    manifest.write_text(
        "\n".join(f"{line},{cell}" for line, cell in zip(lines, (heading, *cells), strict=True)), "utf-8"
    )


def test_the_table_is_tidy_and_equals_the_single_command(manifest, tmp_path):
    batch(manifest)
    rows = read_rows(tmp_path / "out" / "segments.csv")
    assert [(r["Subject"], r["Visit"], r["Segment"][-1]) for r in rows] == [
        (s, v, n) for s in ("P1", "P2") for v in "12" for n in "12"
    ]
    data = tmp_path / "data"
    run(
        "nicedwi",
        data / "2_2.nii",
        "--segments",
        data / "seg2_2.nrrd",
        "--out",
        tmp_path / "one",
        "--no-report",
    )
    assert rows[-1] == {"Subject": "P2", "Visit": "2"} | read_rows(tmp_path / "one" / "segments.csv")[1]
    report = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert report.count("data:image/png") == 4 and str(tmp_path) not in report
    assert len(list((tmp_path / "out").glob("exams/*/adc.nrrd"))) == 4


def test_only_what_is_missing_or_changed_is_redone(manifest, tmp_path, in_process):
    batch(manifest)
    first = table(manifest)
    assert "4 of 4 exams are already done" in batch(manifest)
    maps = sorted((tmp_path / "out").glob("exams/*/adc.nrrd"))
    maps[0].unlink()
    maps[1].write_bytes(b"cut short")
    maps[2].with_name("settings.json").write_text("{")
    assert "1 of 4" in batch(manifest) and table(manifest) == first
    bvalues = tmp_path / "data" / "1_1.bval"
    status = bvalues.stat()
    bvalues.write_text(bvalues.read_text().replace("600", "700"))
    os.utime(bvalues, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "3 of 4" in batch(manifest) and table(manifest) != first
    with_column(manifest, "b_c (s/mm²)", "", "1200", "", "")
    assert "3 of 4" in batch(manifest)
    assert "0 of 4" in batch(manifest, "--a-c", "100")


def test_a_bad_exam_is_reported_and_the_rest_go_on(manifest, tmp_path, in_process):
    batch(manifest)
    first, file = table(manifest), tmp_path / "data" / "1_2.nii"
    whole = file.read_bytes()
    file.write_bytes(whole[:2000])
    output = batch(manifest, status=1)
    assert "Row 3 (P1, 2, nicedwi) failed: 1_2.nii" in output and "1 of 4 exams failed" in output
    assert len(read_rows(tmp_path / "out" / "segments.csv")) == 6
    assert "1_2.nii" not in (tmp_path / "out" / "report.html").read_text("utf-8")
    file.write_bytes(whole)
    assert "3 of 4" in batch(manifest) and table(manifest) == first


def test_a_full_disk_loses_only_the_exams_that_met_it(manifest, in_process, monkeypatch):
    batch(manifest, out="clean")
    write, calls = io.write_map, []

    def filling(*arguments, **options):
        calls.append(1)
        if len(calls) > 15:
            raise OSError(28, "No space left on device")
        write(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(io, "write_map", filling)
        assert "No space left" in batch(manifest, status=1)
    assert "2 of 4" in batch(manifest) and table(manifest) == table(manifest, "clean")


def test_a_killed_run_is_finished_by_the_next(manifest, tmp_path, in_process):
    batch(manifest, out="clean")
    arguments = ["batch", manifest, "--out", tmp_path / "out", "--analysis", "nicedwi", "--workers", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "oncomri.cli", *arguments], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("out/exams/*/done.json")):
            time.sleep(0.005)
        process.kill()
        # The pipe closes only once the worker has gone too.
        process.communicate(timeout=60)
    assert "0 of 4" not in batch(manifest)
    assert table(manifest) == table(manifest, "clean") and not list(tmp_path.rglob(".oncomri*"))


def test_a_lost_worker_is_replaced_and_a_call_that_always_kills_it_is_blamed(tmp_path):
    calls = [functools.partial(worker_calls.die_once, tmp_path / "died"), worker_calls.die, str]
    answers = dict(workers.local(calls, 2))
    assert answers[0] == answers[2] == "" and "ended abruptly" in answers[1]


def test_a_cluster_gives_the_same_table_and_survives_a_lost_worker(manifest, tmp_path, in_process):
    from distributed import LocalCluster

    batch(manifest, out="clean")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        batch(manifest, "--scheduler", cluster.scheduler_address)
        call = functools.partial(worker_calls.die_once, tmp_path / "died")
        assert list(workers.on_cluster([call], cluster.scheduler_address)) == [(0, "")]
    assert table(manifest) == table(manifest, "clean")


def test_every_fault_of_a_manifest_is_named_before_any_work(manifest, tmp_path):
    text = manifest.read_text().replace("data/1_1.nii", "data/absent.nii").replace("P2,2", "p2,1")
    manifest.write_text(text)
    with_column(manifest, "Method", "", "best", "", "")
    output = batch(manifest, status=1)
    for fault in ("row 2: ", "absent.nii does not exist", "row 3: ", "'best'", "row 5: it repeats row 4"):
        assert fault in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("heading", "cell", "cause"),
    [
        ("Treshold", "5", "Is it 'threshold'?"),
        ("Box mm (cm)", "1", "Give it in mm"),
        ("Haematocrit", "0.4", "nicedwi has no such option"),
        ("Trace", "perhaps", "neither yes nor no"),
        ("b_c", "high", "high"),
        ("b_c", "-5", "b_c"),
        ("Box mm", "NaN", "give a number"),
        ("Analysis", "t2", "give the analysis"),
    ],
)
def test_a_column_that_could_mislead_is_refused(manifest, heading, cell, cause):
    with_column(manifest, heading, cell, "", "", "")
    assert cause in batch(manifest, status=1)
    assert not (manifest.parent / "out").exists()


def test_a_manifest_as_people_save_it_and_no_name_leaves_it(manifest, tmp_path, in_process):
    batch(manifest, "--box-mm", "12.5", out="clean")
    with_column(manifest, "Date of birth", *["1950-02-03"] * 4)
    rows = [
        line.replace(",", ";").replace("/", "\\") + ";12,5" for line in manifest.read_text().splitlines()[1:]
    ]
    rows = [row.replace(";1;", ";1,0;") for row in rows]
    header = "PATIENT ID;visit;Input;Segmentation;Date of birth;box-mm"
    manifest.write_text("\r\n".join(["Our trial", "", header, *rows, ";;;;;"]), "utf-8-sig")
    assert "not used: Date of birth" in batch(manifest)
    assert table(manifest) == table(manifest, "clean")
    assert not any(b"1950-02" in file.read_bytes() for file in (tmp_path / "out").glob("*.*"))


def test_the_statistics_take_the_table_as_it_is(manifest, tmp_path, in_process):
    lines = manifest.read_text().splitlines()
    others = [line.replace("P", f"Q{n}", 1) for n in (1, 2) for line in lines[1:]]
    manifest.write_text("\n".join(lines + others))
    run(
        "batch",
        manifest,
        "--out",
        tmp_path / "out",
        "--analysis",
        "ivim",
        "--method",
        "free",
        "--compare",
        "fixed",
    )
    segments = tmp_path / "out" / "segments.csv"
    run(
        "ivim-compare",
        segments,
        "--tumour",
        "Label 1",
        "--normal",
        "Label 2",
        "--out",
        tmp_path / "a",
        "--no-report",
    )
    run(
        "repeatability",
        segments,
        "--method",
        "free",
        "--datasets",
        10,
        "--out",
        tmp_path / "b",
        "--no-report",
    )
    assert "noise-model.json" in read_record(tmp_path / "b")["files"]


def test_four_analyses_in_one_manifest(tmp_path, in_process):
    breast, liver = phantoms.breast((18, 96, 96)), phantoms.liver((6, 40, 40))
    io.write_dwi(tmp_path / "breast.nii", breast.dwi)
    io.write_dwi(tmp_path / "abdomen.nii", phantoms.pancreas((4, 32, 40)).dwi)
    io.write_dce(tmp_path / "liver.nii", liver.exam)
    write_labels(tmp_path / "rois.nrrd", list(breast.rois.values()), breast.dwi.ijk_to_ras)
    rows = ["A,NiceDWI,breast.nii,rois.nrrd,,", "A,LesionCoreROI,breast.nii,rois.nrrd,,benign"]
    rows += ["A,ivim,abdomen.nii,,,", "A,dce,liver.nii,,1000,"]
    (tmp_path / "all.csv").write_text("\n".join(["Subject,Analysis,Exam,Segments,T1 (ms),Pathology", *rows]))
    run("batch", tmp_path / "all.csv", "--out", tmp_path / "out")
    analyses = [row["Analysis"] for row in read_rows(tmp_path / "out" / "segments.csv")]
    assert analyses == ["nicedwi", "nicedwi", "lesion", "lesion", "ivim", "dce"]
    assert read_rows(tmp_path / "out" / "segments-lesion.csv")[0]["Pathology"] == "benign"


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-03-01", "2024-01-15"),
        ("01/03/2024", "15/01/2024"),
        ("20240301", "20240115"),
        ("1 March 2024", "15 January 2024"),
    ],
)
def test_visits_that_are_dates_are_numbered_and_reach_no_result(manifest, tmp_path, in_process, dates):
    rows = [f"P1,{date},data/1_{n}.nii,data/seg1_{n}.nrrd" for n, date in enumerate(dates, 1)]
    manifest.write_text("\n".join([HEADER, *rows]))
    assert "dates under Visit become 1, 2" in batch(manifest)
    assert [row["Visit"] for row in read_rows(tmp_path / "out" / "segments.csv")] == ["2", "2", "1", "1"]
    assert not any(dates[0].encode() in file.read_bytes() for file in (tmp_path / "out").glob("*.*"))
    assert sorted(folder.name[:5] for folder in tmp_path.glob("out/exams/*")) == ["p1-1-", "p1-2-"]


def test_a_column_of_names_is_never_the_subject(manifest, in_process):
    rows = "\nJane Roe,C1,data/1_1.nii,data/seg1_1.nrrd"
    manifest.write_text("Patient name,Case ID,Exam,Segments" + rows)
    batch(manifest)
    assert b"C1" in table(manifest) and b"Roe" not in table(manifest)
    manifest.write_text("Patient,Case ID,Exam,Segments" + rows)
    assert "several columns that may hold the subject's code" in batch(manifest, status=1)


def test_a_cell_replaces_the_common_option_and_a_kept_column_no_result(manifest, tmp_path, in_process):
    header = "Subject,Exam,Segments,Trace,Segment,Volume (ml)\n"
    manifest.write_text(header + 'P1,"""data\\1_1.nii""",data/seg1_1.nrrd,no,1,77')
    batch(manifest, "--trace", "--segment", "2", "--keep", "Volume (ml)")
    (row,) = read_rows(tmp_path / "out" / "segments.csv")
    assert (row["Segment"], row["Given Volume (ml)"]) == ("Label 1", "77") and row["Volume (ml)"] != "77"
    assert read_record(next(tmp_path.glob("out/exams/*")))["settings"]["trace"] is False


def test_the_cohort_report_has_the_readers_notes(manifest, tmp_path, in_process):
    batch(manifest, "--bvalues", (tmp_path / "data" / "1_1.bval").read_text())
    assert "b-values were given by the user" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("path", ["~$exam.nii", "x" * 300])
def test_a_path_that_cannot_exist_is_named(manifest, tmp_path, path):
    manifest.write_text(f"Subject,Exam\nP1,{path}")
    assert "row 2" in batch(manifest, status=1)
    assert "Error" in run("batch", path, "--out", tmp_path / "out", status=1)
    exam = tmp_path / "data" / "1_1.nii"
    assert "Error" in run("nicedwi", exam, "--segments", path, "--out", tmp_path / "out", status=1)


def test_a_folder_that_cannot_be_written_is_refused_before_any_work(manifest):
    output = batch(manifest, out="manifest.csv/out", status=1)
    assert "is a file" in output and "already done" not in output


def test_a_result_that_serves_as_input_is_not_lost(manifest, tmp_path):
    command = ("nicedwi", tmp_path / "data" / "1_1.nii", "--out", tmp_path / "out", "--no-report")
    run(*command, "--threshold", 0.05)
    disease = tmp_path / "out" / "disease.nrrd"
    assert "would replace" in run(*command, "--segments", disease, status=1) and disease.exists()
