import pytest
import slicer
from support.manual import PAGES, examples, is_for_slicer

CONSOLE = {
    page.stem: code for page in PAGES if (code := "".join(filter(is_for_slicer, examples(page, "python"))))
}


@pytest.mark.parametrize("page", CONSOLE)
def test_the_console_lines_give_a_result(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"slicer": slicer}
    exec(CONSOLE[page], names)
    assert names["logic"].hasResult()
