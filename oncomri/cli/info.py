"""`oncomri info`"""

from pathlib import Path

import click

from oncomri import io
from oncomri.cli import shared
from oncomri.errors import InputError


@click.command()
@click.argument("path", type=shared.PATH)
def info(path: Path) -> None:
    """List the exams in a folder or file, and what is left out and why.

    An exam's number is the one to give to --exam. Only headers are read.
    """
    found = io.survey(path)
    sections = {
        "Diffusion exams": _numbered(found.choices("dwi")),
        "Dynamic exams": _numbered(found.choices("dce")),
        "Left out": list(map(str, found.left_out)),
    }
    for title, lines in sections.items():
        if lines:
            click.echo("\n  ".join([f"{title}:", *lines]))
    if all(exam.fault for exam in found.choices("dwi") + found.choices("dce")):
        raise InputError(f"{path} holds no diffusion or dynamic exam that can be read.")


def _numbered(exams: list[io.Exam]) -> list[str]:
    lines = []
    for number, exam in enumerate(exams, 1):
        lines.append(f"{number}. {exam.label}")
        lines += [f"   {remark}" for remark in ([exam.fault] if exam.fault else exam.notes)]
    return lines
