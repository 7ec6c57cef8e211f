"""Output that appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from oncomri.errors import InputError

_HIDDEN = ".oncomri-"


def user_path(path: str | os.PathLike[str]) -> Path:
    """With "~" as the home folder. Path.expanduser raises on a name such as Excel's "~$cohort.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_writable(out: Path) -> None:
    """Fail before the work, where `staged_folder` would fail after it."""
    with _as_input_error(out):
        work = _work_folder(out.absolute())
        work.mkdir()
        work.rmdir()


@contextlib.contextmanager
def staged_folder(out: str | os.PathLike[str], first: str = "") -> Iterator[Path]:
    """Yield an empty folder, whose files are moved into `out` if the block succeeds.

    They replace files of the same name; other files in `out` stay. After any failure `out` is as it was.
    The file named `first` is moved before the others.
    """
    target = user_path(out).absolute()
    with _as_input_error(target):
        work = _work_folder(target)
        try:
            (work / "new").mkdir(parents=True)
            yield work / "new"
            _move_all(work / "new", target, work, first)
        finally:
            shutil.rmtree(work, ignore_errors=True)


@contextlib.contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content becomes `path` if the block succeeds."""
    partial = path.with_name(_hidden_name())
    with _as_input_error(path):
        try:
            with partial.open("wb") as stream:
                yield stream
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with staged_file(user_path(path)) as stream:
        stream.write(text.encode())


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed process had staged in a folder that nothing else is writing to."""
    for path in folder.glob(f"{_HIDDEN}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            _attempt(path.unlink)


def _work_folder(target: Path) -> Path:
    """Inside the nearest existing folder, so that every move is a rename on one disk."""
    home = next(folder for folder in (target, *target.parents) if folder.exists())
    if not home.is_dir():
        raise InputError(f"{home} is a file, so results cannot go into it. Choose a folder.")
    return home / _hidden_name()


def _hidden_name() -> str:
    # Not tempfile, whose owner-only permissions would stay on the results.
    return _HIDDEN + secrets.token_hex(6)


@contextlib.contextmanager
def _as_input_error(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{target} cannot be written: {error.strerror or error}. "
            "Choose a folder that you can write to and that has room."
        ) from error


def _move_all(source: Path, target: Path, attic: Path, first: str) -> None:
    with contextlib.ExitStack() as undo:
        for folder in (*reversed(target.parents), target):
            if not folder.exists():
                folder.mkdir()
                undo.callback(_attempt, folder.rmdir)
        for number, new in enumerate(
            sorted(source.rglob("*"), key=lambda path: (path != source / first, path))
        ):
            place = target / new.relative_to(source)
            if place.exists() and place.is_dir() != new.is_dir():
                raise InputError(f"{place} is in the way of a result. Move it, or choose another folder.")
            if not new.is_dir():
                if place.exists():
                    undo.callback(_attempt, place.replace(attic / str(number)).replace, place)
                undo.callback(_attempt, new.replace(place).unlink)
            elif not place.exists():
                place.mkdir()
                undo.callback(_attempt, place.rmdir)
        undo.pop_all()


def _attempt(step: Callable[..., object], *arguments: Path) -> None:
    with contextlib.suppress(OSError):
        step(*arguments)
