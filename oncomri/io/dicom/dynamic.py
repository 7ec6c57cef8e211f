"""Finds the dynamic exams among a study's parts, and the flip-angle volumes that go with them."""

from collections.abc import Callable

import numpy as np

from oncomri.io.dicom.dynamic_exam import DynamicExam
from oncomri.io.dicom.series import Part, Snap, grouped, joined, without_numbers
from oncomri.io.exams import LeftOut
from oncomri.series import PLAUSIBLE_FRAME_INTERVAL, PLAUSIBLE_TR

# A volume before and one after contrast are not yet a dynamic series.
_FEWEST_FRAMES = 3
_MOST_FLIP_ANGLE_REPEATS = 10
# All that the protocol's name may change by at the injection.
_PHASE_WORDS = {"pre", "post", "native", "nativ", "contrast", "precontrast", "postcontrast", "gd", "km", "c"}


def dynamic_exams(parts: list[Part]) -> tuple[list[DynamicExam], list[LeftOut]]:
    same_flip, same_tr = Snap(absolute=0.05), Snap(relative=0.03)

    def contrast(part: Part) -> tuple:
        return same_flip(part.protocol.flip_angle), same_tr(part.protocol.tr)

    pieces = [
        Part(frames, part.setting)
        for part in parts
        for frames in grouped(part.frames, lambda frame: same_flip(frame.protocol.flip_angle)).values()
    ]
    planes = grouped(pieces, lambda piece: piece.protocol.series)
    localisers = {series for series, own in planes.items() if len({p.setting[0] for p in own}) > 2}
    for_t1 = _flip_angle_sets(pieces)
    runs: list[list[Part]] = []
    open_runs: dict[tuple, list[list[Part]]] = {}
    for piece in pieces:
        protocol = piece.protocol
        alone = piece in for_t1 or not _is_t1_weighted(piece)
        alone |= protocol.series in localisers and piece.volume_count == 1
        key = (
            piece.setting,
            protocol.image_type,
            contrast(piece),
            protocol.sequence,
            tuple(word for word in without_numbers(protocol.name).split() if word not in _PHASE_WORDS),
        )
        kin = open_runs.setdefault((piece,) if alone else key, [])
        run = next((run for run in reversed(kin) if _continues(run, piece)), None)
        if run is None:
            kin.append(run := [])
            runs.append(run)
        run.append(piece)

    exams: list[DynamicExam] = []
    spare = [joined(run) for run in runs]
    for part in sorted(spare, key=lambda part: -part.volume_count):
        if part in spare and part.volume_count > 1:
            exam = DynamicExam([part])
            exam.doubtful = _why_not_dynamic(exam) is not None
            if not exam.doubtful:
                exam.flip_angle_parts = _flip_angles_for(part, spare, contrast)
                spare = [other for other in spare if other not in (part, *exam.flip_angle_parts)]
            exams.append(exam)
    reasons = {exam.parts[0]: _why_not_dynamic(exam) for exam in exams}
    unused = [part.left_out(reasons.get(part) or "one volume with no diffusion weighting") for part in spare]
    return sorted(exams, key=lambda exam: exam.parts[0].protocol.series.number or 0), unused


def _is_t1_weighted(part: Part) -> bool:
    return (part.protocol.tr or 0) <= PLAUSIBLE_TR[1]


def _why_not_dynamic(exam: DynamicExam) -> str | None:
    part = exam.parts[0]
    if not _is_t1_weighted(part):
        return f"repeated volumes that are not T1-weighted (TR {part.protocol.tr:g} ms)"
    if part.volume_count < _FEWEST_FRAMES:
        return "two volumes, too few for a dynamic series"
    timed = [(frame.time, frame.elapsed) for frame in part.frames]
    spans = [max(clock) - min(clock) for clock in zip(*timed, strict=True) if None not in clock]
    if spans and 0 < max(spans) < PLAUSIBLE_FRAME_INTERVAL[0] * (part.volume_count - 1):
        return "a cine loop, too quick for a dynamic series"
    if not any(spans) and part.protocol.tr is None:
        return f"{part.volume_count} volumes with no b-values or times; give them to read it"
    return None


def _continues(run: list[Part], piece: Part) -> bool:
    """Whether `piece` holds the next time points. Two whole dynamic series are a test and a retest."""
    last = run[-1]
    if not last.lies_with(piece):
        return False
    whole = [part for part in (last, piece) if part.volume_count > 1]
    if not (last.times and piece.times):
        return not whole
    duration = last.times[1] - last.times[0] or float(np.ptp([frame.elapsed or 0 for frame in last.frames]))
    pause = piece.times[0] - last.times[0] - duration
    if len(whole) == 2:
        return 0 < pause <= 3 * duration / (last.volume_count - 1)
    return pause <= PLAUSIBLE_FRAME_INTERVAL[1] and (pause > 0 or not whole)


def _flip_angle_sets(pieces: list[Part]) -> set[Part]:
    """Volumes scanned once each at several angles. One of them may have the dynamic series's own angle."""
    singles = (piece for piece in pieces if piece.volume_count == 1)
    named = grouped(
        singles, lambda p: (p.setting, without_numbers(p.protocol.description), p.protocol.sequence)
    )
    found: set[Part] = set()
    for kin in named.values():
        by_angle = grouped(kin, lambda piece: piece.protocol.flip_angle)
        if len(by_angle) > 1:
            found.update(piece for same in by_angle.values() if len(same) < _FEWEST_FRAMES for piece in same)
    return found


def _flip_angles_for(dynamic: Part, spare: list[Part], contrast: Callable[[Part], tuple]) -> list[Part]:
    """The largest set of earlier volumes on the series's grid, with one TR and two angles or more."""

    def came_before(part: Part) -> bool:
        if part.times and dynamic.times and part.times[0] != dynamic.times[0]:
            return part.times[0] < dynamic.times[0]
        return (part.protocol.series.number or 0) <= (dynamic.protocol.series.number or 0)

    fitting = [
        part
        for part in spare
        if part.protocol.flip_angle
        and part.protocol.tr
        and _is_t1_weighted(part)
        and part.protocol.scanning & {"SE", "IR", "EP"} <= dynamic.protocol.scanning
        and part.volume_count <= min(_MOST_FLIP_ANGLE_REPEATS, dynamic.volume_count // 2)
        and part.setting[2:] == dynamic.setting[2:]
        and came_before(part)
        and part.lies_with(dynamic)
    ]
    sets = grouped(fitting, lambda part: (contrast(part)[1], part.setting[1], part.processing)).values()
    best = max(
        sets,
        key=lambda parts: (len({*map(contrast, parts)}), parts[0].processing == dynamic.processing),
        default=[],
    )
    return best if len({*map(contrast, best)}) > 1 else []
