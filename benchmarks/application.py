"""In the Slicer that ONCOMRI_SLICER names: a fit in the background, a slider step, and start-up.

Only times that Python dominates are given, since a Slicer built for testing may not be optimised.
"""

import importlib
import itertools
import sys
import time
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def in_slicer() -> None:
    import qt
    import slicer

    sys.path += [str(ROOT), str(ROOT / "Testing")]
    from support import panels

    from benchmarks.measure import duration, ratio, row, seconds, table
    from oncomri import adc, ivim, phantoms
    from oncomri.scene.task import Task

    def in_background(work: partial[object], pauses: list[float]) -> None:
        """Under Qt's own event loop, with a timer that notes how long the window is kept waiting."""
        loop, timer, ticks = qt.QEventLoop(), qt.QTimer(), [time.perf_counter()]
        timer.connect("timeout()", lambda: ticks.append(time.perf_counter()))
        timer.start(5)
        panel.job.start(
            "Fitting", lambda: Task(lambda progress: work(progress=progress), lambda _: loop.quit())
        )
        loop.exec_()
        timer.stop()
        pauses.append(max(later - earlier for earlier, later in itertools.pairwise(ticks)))

    panel, body = panels.open_panel("NiceDWI"), phantoms.whole_body((168, 208, 256)).dwi
    table("In the Slicer application", "Task", "Time", "Against", "Longest pause of the window")
    for title, work in (
        ("Whole-body IWLS in the background", partial(adc.fit, body)),
        ("IVIM `auto` in the background", partial(ivim.fit, phantoms.pancreas().dwi)),
    ):
        pauses: list[float] = []
        direct, background = seconds(work), seconds(partial(in_background, work, pauses))
        row(
            title,
            duration(background),
            f"{ratio(background / direct)} the direct call",
            duration(max(pauses)),
        )

    panel.logic.fit(panel.logic.addExam(body))
    panels.settle(panel)
    values = itertools.count(100, 100)

    with slicer.util.RenderBlocker():
        step = seconds(lambda: panel.logic.setContrast(ac=next(values)), 30)
    row("A whole-body slider step with its MIP, without Qt's painting", duration(step), "", "")
    row("Loading the four modules at start-up", duration(seconds(load_modules)), "", "")
    slicer.mrmlScene.Clear()


def load_modules() -> None:
    names = [path.parent.name for path in ROOT.glob("*/CMakeLists.txt")]
    for name in [name for name in sys.modules if name.split(".")[0] in ("oncomri", *names)]:
        del sys.modules[name]
    for name in (*names, "oncomri.ui.dicom_plugin"):
        importlib.import_module(name)


def main() -> None:
    from support import slicer_process

    if not slicer_process.EXECUTABLE:
        print("\nThe times in Slicer need ONCOMRI_SLICER.")
        return
    run = slicer_process.run_script(Path(__file__))
    lines = run.stdout.splitlines()
    print("\n".join(lines if run.returncode else [line for line in lines if line[:1] in "|#"]))


if "slicer" in sys.modules:
    in_slicer()
elif __name__ == "__main__":
    main()
