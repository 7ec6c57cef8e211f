"""Each analysis through the library, the Logic, the panel and the command.

The Logic and the panel run in the test host, whose MRML is optimised, and which draws no views.
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from host import application
from support.command import run, write_labels
from support.slicer_process import MODULE_FOLDERS

application.start(MODULE_FOLDERS)

import slicer
from support import panels

from benchmarks.measure import duration, ratio, row, seconds, table
from benchmarks.nicedwi import plain_step
from oncomri import DCESeries, adc, dce, io, ivim, lesion, phantoms
from oncomri.body import find_body
from oncomri.grids import bounding_box, cropped_grid

MODULES = {"nicedwi": "NiceDWI", "ivim": "IVIMFit", "lesion": "LesionCoreROI", "dce": "DCEHeterogeneity"}
T1 = 1000


@dataclass
class Case:
    analysis: str
    title: str
    exam: Any
    masks: dict[str, np.ndarray]

    def library(self) -> dict[Any, np.ndarray]:
        """The maps and the table that the other interfaces give."""
        if self.analysis == "nicedwi":
            fit = adc.fit(self.exam)
            return fit.maps() | {kind: fit.image(kind, 20_000, 900) for kind in adc.IMAGE_KINDS}
        if self.analysis == "lesion":
            maps = lesion.Maps(self.exam)
            lesion.lesion_table((name, lesion.analyse(maps, roi)) for name, roi in self.masks.items())
            return maps.maps()
        mask = np.any(list(self.masks.values()), axis=0) if self.masks else find_body(self.exam)
        subject, options = (ivim, {}) if self.analysis == "ivim" else (dce, {"t1": T1})
        fit = subject.fit(self.exam, mask=mask, **options)
        subject.segment_table(fit, self.masks.items() or [("Body", mask)])
        return fit.maps()


def blobs(mask: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Many small segments inside `mask`."""
    found = {}
    for number, (k, j, i) in enumerate(
        np.random.default_rng(0).choice(np.argwhere(mask), count, replace=False)
    ):
        found[f"Segment {number}"] = blob = np.zeros_like(mask)
        blob[k, j : j + 4, i : i + 4] = True
    return found


def cases() -> list[Case]:
    body, abdomen = phantoms.whole_body((168, 208, 256)).dwi, phantoms.pancreas((30, 160, 192))
    short = phantoms.pancreas((1, 192, 192), [10, 50, 120, 300, 800], 1).dwi
    breast, liver = phantoms.breast((50, 288, 288)), phantoms.liver()
    return [
        Case("nicedwi", "27 × 168 × 208 × 256", body, {}),
        Case("nicedwi", "5 × 1 × 192 × 192", short, {}),
        Case("ivim", "body, 30 × 160 × 192", abdomen.dwi, {}),
        Case("ivim", "40 small segments", abdomen.dwi, blobs(abdomen.region("liver"), 40)),
        Case("ivim", "one slice, 5 b, float", replace(short, signal=short.signal.astype(np.float32)), {}),
        Case("lesion", "two ROIs, 50 × 288 × 288", breast.dwi, breast.rois),
        Case("dce", "body, 75 × 25 × 128 × 128", liver.exam, {}),
        Case("dce", "four tumours", liver.exam, liver.tumours),
    ]


def files_to_files(case: Case, path: Path, out: Path) -> None:
    exam = (io.read_dce if isinstance(case.exam, DCESeries) else io.read_dwi)(path)
    for number, values in enumerate(replace(case, exam=exam).library().values()):
        io.write_map(out / f"{number}.nrrd", values, exam.ijk_to_ras)


def in_scene(case: Case) -> tuple[Any, Callable[[], object]]:
    """The module's panel with the case loaded, and the console's call that analyses it."""
    slicer.mrmlScene.Clear()
    panel = panels.open_panel(MODULES[case.analysis])
    arguments = [panel.logic.addExam(case.exam)]
    if case.masks:
        arguments.append(panel.logic.addSegments(case.masks))
    analyse = panel.logic.analyse if case.analysis == "lesion" else panel.logic.fit
    return panel, partial(analyse, *arguments, **({"t1": T1} if case.analysis == "dce" else {}))


def afresh(panel: Any, work: Callable[[], object]) -> float:
    def cold() -> None:
        panel.logic.forgetResult()
        work()

    return seconds(cold, 3)


def beside(time: float, base: float) -> str:
    return f"{duration(time)} ({ratio(time / base)})"


def analyses(every: list[Case], folder: Path) -> None:
    headings = ("Library", "Logic", "Panel", "Library with files", "Command", "With its report")
    table("Interfaces: one analysis, two threads", "Analysis", "Input", *headings)
    for case in every:
        path = folder / f"{case.analysis}.nii"
        (io.write_dce if case.analysis == "dce" else io.write_dwi)(path, case.exam)
        command = [case.analysis, path, "--out", folder / case.analysis] + ["--t1", T1] * (
            case.analysis == "dce"
        )
        if case.masks:
            command += [
                "--segments",
                write_labels(folder / "labels.nrrd", list(case.masks.values()), case.exam.ijk_to_ras),
            ]
        library, files = seconds(case.library, 3), seconds(partial(files_to_files, case, path, folder), 3)
        panel, logic = in_scene(case)
        console = afresh(panel, logic)
        panels.settle(panel)
        button = afresh(panel, partial(panels.click, panel, panel.ui.fitButton))
        plain, reported = (seconds(partial(run, *command, flag), 2) for flag in ("--no-report", "--report"))
        cells = beside(console, library), beside(button, library), duration(files), beside(plain, files)
        row(case.analysis, case.title, duration(library), *cells, duration(reported))


def steps(every: list[Case]) -> None:
    table("Interfaces: a step in the panel", "Step", "Time")
    for case in (every[0], every[3], every[5], every[7]):
        panel, logic = in_scene(case)
        logic()
        panels.settle(panel)
        turn = itertools.count(1)
        if case.analysis == "nicedwi":
            time = seconds(partial(slide, panel, panel.ui.acSlider, turn), 20)
            fit = panel.logic.getResult().fit
            plain = seconds(partial(plain_step, fit.adc.astype(float), fit.sigma.astype(float)))
            row("NiceDWI: a slider step with its MIP, beside the plain formula", beside(time, plain))
            continue
        mask = next(iter(case.masks.values()))
        row(
            f"{MODULES[case.analysis]}: a stroke, {case.title}",
            duration(seconds(partial(stroke, panel, mask, case.exam.ijk_to_ras, turn))),
        )
        if case.analysis != "lesion":
            point = case.exam.ijk_to_ras[:3] @ [*np.argwhere(mask)[0][::-1], 1]
            row(
                f"{MODULES[case.analysis]}: the curve under the mouse",
                duration(seconds(partial(panel.logic.plotAt, point))),
            )


def slide(panel: Any, slider: Any, turn: Iterator[int]) -> None:
    slider.value = 100 * next(turn)
    panels.settle(panel)


def stroke(panel: Any, mask: np.ndarray, grid: np.ndarray, turn: Iterator[int]) -> None:
    segmentation, box = panel.logic.getSegmentation(), bounding_box(mask)
    moved = cropped_grid(grid, box)
    moved[:, 3] += grid[:, 0] * next(turn)
    panels.paint(segmentation, segmentation.GetSegmentation().GetNthSegmentID(0), mask[box], moved)
    panels.settle(panel)


def main() -> None:
    every = cases()
    with tempfile.TemporaryDirectory() as folder:
        analyses(every, Path(folder))
    steps(every)
    table("Start-up", "Process", "Time")
    for title, code in (
        ("Python with numpy", ["-c", "import numpy"]),
        ("`oncomri --version`", ["-m", "oncomri.cli", "--version"]),
    ):
        row(title, duration(seconds(partial(subprocess.run, [sys.executable, *code], capture_output=True))))


if __name__ == "__main__":
    main()
