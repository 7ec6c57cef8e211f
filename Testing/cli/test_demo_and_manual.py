import re
import shlex

import numpy as np
import pytest
from support.command import read_record, read_rows, run
from support.manual import PAGES, ROOT, examples, is_for_slicer

from oncomri import phantoms


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "demo"
    run("demo", "--out", folder)
    return folder


def test_the_demo_covers_every_module_and_meets_its_truth(demo):
    index = (demo / "report.html").read_text("utf-8")
    for folder in ("nicedwi", "ivim", "ivim-compare", "lesion", "lesion-cohort", "dce", "repeatability"):
        assert f'href="{folder}/report.html"' in index
        assert "data:image/png" in (demo / folder / "report.html").read_text("utf-8")
    truth = phantoms.pancreas()
    tumour = read_rows(demo / "ivim" / "segments.csv")[0]
    assert float(tumour["Median D (mm²/s)"]) == pytest.approx(
        np.median(truth.d[truth.region("tumour")]), rel=0.05
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run_beside_the_demo(page, demo, monkeypatch):
    monkeypatch.chdir(demo.parent)
    names = {}
    for code in examples(page, "python"):
        if not is_for_slicer(code):
            exec(code, names)
    for table in examples(page, "csv"):
        (demo.parent / "manifest.csv").write_text(table, "utf-8")
    for line in "".join(examples(page, "sh")).splitlines():
        if line.startswith("oncomri ") and "--out" in (arguments := shlex.split(line, comments=True)):
            run(*arguments[1:])
            assert (
                "report.html" in read_record(demo.parent / arguments[arguments.index("--out") + 1])["files"]
            )


def test_every_link_leads_somewhere():
    for page in [*PAGES, *ROOT.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / file).is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text("utf-8"), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (
                    page.name,
                    anchor,
                )
