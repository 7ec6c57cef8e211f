"""The examples in the manual."""

import re

from support.slicer_process import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def is_for_slicer(code):
    return "slicer." in code
