import pytest

from oncomri import InputError
from oncomri.io import staged_folder


def content(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")
    }


def fill(out, names, failure=None):
    with staged_folder(out) as folder:
        for name in names:
            (folder / name).write_text("new")
        if failure:
            raise failure


def test_results_replace_their_namesakes_only(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
    fill(tmp_path, "bc")
    assert content(tmp_path) == {"a": "old", "b": "new", "c": "new"}


def test_an_interruption_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path / "deep" / "out", "a", KeyboardInterrupt())
    assert content(tmp_path) == {}


def test_a_failure_halfway_through_the_move_is_undone(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "c").mkdir()
    with pytest.raises(InputError, match="in the way"):
        fill(tmp_path, "abc")
    with pytest.raises(InputError, match="is a file"):
        fill(tmp_path / "a" / "out", "a")
    assert content(tmp_path) == {"a": "old", "c": False}
