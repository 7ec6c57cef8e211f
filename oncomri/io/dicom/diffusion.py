"""Finds the diffusion exams among a study's parts: one series, one for each b-value, or stations."""

import re

import numpy as np

from oncomri.io.dicom import vendors
from oncomri.io.dicom.diffusion_exam import DiffusionExam
from oncomri.io.dicom.model import NO_DIRECTION, Frame
from oncomri.io.dicom.series import Part, grouped, joined, left_out, without_numbers
from oncomri.io.exams import LeftOut

# s/mm². At a series's lowest b, up to this, an image without a direction is a reference, not a trace.
_REFERENCE_B = 10.0
# mm. Series that are named differently and lie farther apart are separate exams.
_FARTHEST_STATION = 100.0
_DIFFUSION_NAME = re.compile(r"dw[iw]|dti|diff|ivim|resolve|trace", re.IGNORECASE)


def diffusion_exams(parts: list[Part]) -> tuple[list[DiffusionExam], list[LeftOut], list[Part]]:
    """The exams, what was left out of them, and the parts that have nothing to do with diffusion."""
    unused: list[LeftOut] = []
    weighted = [part for part in parts if any(part.bvalues)]
    references = [part for part in parts if _may_be_reference(part, weighted)]
    for part in weighted:
        if traces := _traces_beside_directions(part.frames):
            unused.append(left_out(traces, "trace images that the scanner computed from the directions"))
            dropped = set(traces)
            part.frames = [frame for frame in part.frames if frame not in dropped]
    sources = [part for part in weighted if len(part.bvalues) > 1 and not _is_derived(part)]
    acquired = []
    for part in (part for part in parts if part in weighted or part in references):
        if source := next((source for source in sources if _is_made_from(part, source)), None):
            unused.append(part.left_out(f"images computed from {source.name}"))
        else:
            acquired.append(part)
    composed = [part for part in acquired if _is_composed(part)]
    stations = _join_bvalues([part for part in acquired if part not in composed])
    wholes = _join_stations([station for station in stations if len(_bvalues(station)) > 1], stations)
    for part in _join_bvalues(composed):
        if any(len(other) > 1 and _covers(part, other) for other in wholes):
            unused.append(part.left_out("composed by the scanner from stations that are read instead"))
        else:
            wholes.append([part])

    exams = []
    for whole in wholes:
        bvalues = set().union(*map(_bvalues, whole))
        if len(bvalues) > 1:
            exams.append(DiffusionExam(whole))
        elif any(bvalues):
            unused.append(joined(whole).left_out(f"only one distinct b-value, {max(bvalues):g} s/mm²"))
            exams.append(DiffusionExam(whole, doubtful=True))
    taken = {frame for exam in exams for frame in exam.frames}
    others = [
        p
        for p in parts
        if p not in weighted and p.frames[0] not in taken and (p not in references or p in acquired)
    ]
    unlabelled = [part for part in others if part.volume_count > 1 and looks_like_diffusion(part)]
    exams += [DiffusionExam([part], doubtful=part.bvalues == {0}) for part in unlabelled]
    unused += [
        part.left_out("only one distinct b-value, 0 s/mm²") for part in unlabelled if part.bvalues == {0}
    ]
    return exams, unused, [part for part in others if part not in unlabelled]


def looks_like_diffusion(part: Part) -> bool:
    protocol = part.protocol
    if protocol.image_type & {"DIFFUSION", "TRACEW"}:
        return True
    echo_planar = "EP" in protocol.scanning or not protocol.scanning & {"GR"}
    return echo_planar and bool(_DIFFUSION_NAME.search(f"{protocol.description} {protocol.sequence}"))


def _bvalues(part: Part) -> frozenset[float]:
    """Images that say no b-value count as one more, since the user can give it."""
    return frozenset(b or 0.0 for b in part.bvalues)


def _may_be_reference(part: Part, weighted: list[Part]) -> bool:
    """GE and Philips write b = 0 on every image, so that alone does not make a diffusion series."""
    if any(part.bvalues):
        return False
    says_zero = part.bvalues == {0} or (part.protocol.vendor in vendors.OMIT_ZERO_B and not _is_derived(part))
    return says_zero and any(other.setting == part.setting for other in weighted)


def _traces_beside_directions(frames: list[Frame]) -> list[Frame]:
    """At each b, images with a gradient outrank those that do not say, and both outrank a stated trace."""

    def rank(frame: Frame) -> int:
        return 0 if frame.direction == NO_DIRECTION else 1 if frame.direction is None else 2

    reference = min(_REFERENCE_B, *(frame.b or 0 for frame in frames))
    weighted = [frame for frame in frames if frame.b and frame.b > reference]
    best = {b: max(map(rank, same)) for b, same in grouped(weighted, lambda frame: frame.b).items()}
    return [frame for frame in weighted if rank(frame) < best[frame.b]]


def _is_derived(part: Part) -> bool:
    return all(frame.protocol.image_type & {"DERIVED", "TRACEW"} for frame in part.frames)


def _is_composed(part: Part) -> bool:
    return any(word.startswith(("COMPOSED", "COMP_")) for word in part.protocol.image_type)


def _covers(whole: Part, stations: list[Part]) -> bool:
    heights = np.array([station.frames[0].position for station in stations]) @ whole.setting[0].axes[:, 2]
    low, high = whole.places[[0, -1], 2]
    return bool(((heights > low - _FARTHEST_STATION) & (heights < high + _FARTHEST_STATION)).all())


def _is_made_from(part: Part, source: Part) -> bool:
    """Whether the scanner derived `part`, as trace or calculated images, from the acquired `source`."""
    if part is source or part.setting[:2] != source.setting[:2] or not part.lies_with(source):
        return False
    has_directions = [any(f.direction not in (None, NO_DIRECTION) for f in p.frames) for p in (part, source)]
    at_once = bool(part.times and source.times and source.times[0] <= part.times[0] <= source.times[1])
    same_name, same_b = part.protocol.name == source.protocol.name, part.bvalues <= source.bvalues
    if _is_derived(part):
        return at_once or (same_name and (same_b or "TRACEW" not in part.protocol.image_type))
    return at_once and same_name and same_b and has_directions == [False, True]


def _join_bvalues(parts: list[Part]) -> list[Part]:
    """Join series of one b-value each. A b-value that comes round again starts another exam."""
    groups: list[list[Part]] = []
    for part in parts:
        group = next((group for group in reversed(groups) if _continues(group, part)), None)
        if group is None:
            groups.append([part])
        else:
            group.append(part)
    return [joined(group) for group in groups]


def _continues(group: list[Part], part: Part) -> bool:
    first = group[0]
    if (first.setting, first.processing) != (part.setting, part.processing):
        return False
    if sum(len(member.bvalues) > 1 for member in (*group, part)) > 1:
        return False
    tr, other_tr = first.protocol.tr, part.protocol.tr
    if tr and other_tr and abs(tr - other_tr) > 0.03 * tr:
        return False
    if not _names(first) & _names(part) or not first.lies_with(part):
        return False
    weightings = {(frame.b or 0, frame.direction or NO_DIRECTION) for frame in part.frames}
    return not any((f.b or 0, f.direction or NO_DIRECTION) in weightings for m in group for f in m.frames)


def _names(part: Part) -> set[str]:
    """The protocol's name, with and without the part's own b-value in it."""
    name = part.protocol.name
    own = "|".join(f"{b:.0f}" for b in _bvalues(part))
    return {name, re.sub(rf"(?<!\d)0*({own})(?!\d)", "", name)}


def _join_stations(complete: list[Part], parts: list[Part]) -> list[list[Part]]:
    """Each station joins the earliest exam that it extends. One that lacks a b-value only joins its kin."""
    wholes: list[list[Part]] = []
    for part in complete + [part for part in parts if part not in complete]:
        fitting = [whole for whole in wholes if _extends(whole, part)]
        if not fitting:
            wholes.append([part])
            continue
        fitting[0].append(part)
        # Stations need not be scanned in order, so this one may bridge two others.
        for other in fitting[1:]:
            if not any(_clash(a, b) for a in fitting[0] for b in other):
                fitting[0] += other
                wholes.remove(other)
    return wholes


def _extends(whole: list[Part], part: Part) -> bool:
    first = whole[0]
    if (first.setting, first.processing) != (part.setting, part.processing):
        return False
    if any(_clash(station, part) for station in whole):
        return False
    kin = without_numbers(first.protocol.name) == without_numbers(part.protocol.name)
    mine, theirs = ({round(b, -1) for b in _bvalues(p)} for p in (part, first))
    near = any(_overlap(station, part).min() > -_FARTHEST_STATION for station in whole)
    return (kin or near) if mine == theirs else kin and near and (mine < theirs or theirs < mine)


def _clash(a: Part, b: Part) -> bool:
    """Whether two parts are scans of the same region, not neighbours."""
    shorter = np.minimum(np.ptp(a.extent, axis=0), np.ptp(b.extent, axis=0))
    return bool((_overlap(a, b) > 0.5 * shorter - 1e-3).all())


def _overlap(a: Part, b: Part) -> np.ndarray:
    """In mm between voxel centres, along i, j and k; negative across a gap."""
    return np.minimum(a.extent[1], b.extent[1]) - np.maximum(a.extent[0], b.extent[0])
