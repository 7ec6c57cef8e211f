"""Every cross-section that the 3D components of a box have on one slice, as the threshold falls.

Voxels are the nodes of a graph, and an edge exists from the lower of its two values down. Merging a node into
its neighbour along its highest edge changes no other node's connections at any threshold. Whole arrays of
nodes merge at once (Borůvka), so only the pixels of the slice are left for a Python loop (Kruskal).
"""

from dataclasses import dataclass

import numpy as np

from oncomri.grids import Box

# A level is a float32 made into an int64 of the same order, whose low half is free to hold a node's number.
_NODE = (1 << 32) - 1


@dataclass(frozen=True, eq=False)
class Sections:
    """Cross-sections that meet the ROI, for thresholds in (`low`, `high`].

    Each lasts for thresholds in (`death`, `birth`], with `inside` pixels in the ROI and `outside` others. At
    `escape` and below, its component reaches an open face of the box, and may have more beyond it.
    """

    low: float
    high: float
    birth: np.ndarray
    death: np.ndarray
    escape: np.ndarray
    inside: np.ndarray
    outside: np.ndarray


def find_sections(
    values: np.ndarray, plane: int, roi: np.ndarray, open_faces: list[Box], low: float, high: float
) -> Sections:
    """`values` (k, j, i) are float32 or NaN, and `roi` (j, i) lies on their slice `plane`."""
    nodes, count = _number_nodes(values, plane, roi, low, high)
    voxels = np.flatnonzero(nodes > 0)
    level = np.full(count, _levels(-np.inf))
    level[nodes.take(voxels)] = _levels(np.minimum(values.take(voxels), high))
    escape = np.full(count, _levels(-np.inf))
    for face in open_faces:
        escape[nodes[face]] = level[nodes[face]]
    inside, outside = (np.bincount(nodes[plane][part], minlength=count) for part in (roi, ~roi))
    on_slice = inside + outside > 0
    on_slice[0] = False

    graph = _Graph(nodes, values, level)
    while (step := graph.merge(fixed=on_slice)) is not None:
        merged, into, at = step
        np.maximum.at(escape, graph.roots(into), np.minimum(escape[merged], at))
    joins = [np.empty((3, 0), np.int64)]
    while (step := graph.merge(fixed=np.zeros(count, bool))) is not None:
        joins.append(np.array(step))
    first, second, at = np.concatenate(joins, axis=1)
    order = np.argsort(at)[::-1]
    leaf = np.cumsum(on_slice) - 1
    parent, inside, outside, escape = _accumulate(
        leaf[first[order]], leaf[second[order]], inside[on_slice], outside[on_slice], escape[on_slice]
    )
    birth = _values(np.concatenate([level[on_slice], at[order]]))
    death = np.append(birth, np.float32(low))[parent]
    # Equal values join all at once: what lies between two joins at one threshold is no component.
    real = (birth > death) & (inside > 0)
    return Sections(low, high, birth[real], death[real], _values(escape[real]), inside[real], outside[real])


def _number_nodes(
    values: np.ndarray, plane: int, roi: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, int]:
    """A node for each voxel between the limits and for each component above them; 0 for all that is left."""
    from scipy import ndimage

    present = values > low
    if low > -np.inf:
        labels, count = ndimage.label(present)
        meets_roi = np.bincount(labels[plane][roi], minlength=count + 1) > 0
        present &= meets_roi.take(labels)
    above = present & (values >= high)
    nodes, count = ndimage.label(above) if high < np.inf else (np.zeros(values.shape, np.int32), 0)
    between = np.flatnonzero(present ^ above)
    nodes.put(between, np.arange(count + 1, count + 1 + len(between)))
    return nodes, count + 1 + len(between)


def _edges(nodes: np.ndarray, values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes at both ends of the edges along `axis`, less those that a higher neighbour bypasses."""
    before, after = _neighbours(nodes, axis)
    needed = (before != after) & (np.minimum(before, after) > 0)
    height = np.minimum(*_neighbours(values, axis))
    for across in range(axis + 1, 3):
        (first, second), (keep_first, keep_second) = _neighbours(height, across), _neighbours(needed, across)
        keep_first &= ~(second > first)
        keep_second &= ~(first >= second)
    return before[needed], after[needed]


def _neighbours(array: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    leading = (slice(None),) * axis
    return array[(*leading, np.s_[:-1])], array[(*leading, np.s_[1:])]


class _Graph:
    def __init__(self, nodes: np.ndarray, values: np.ndarray, level: np.ndarray) -> None:
        ends = zip(*(_edges(nodes, values, axis) for axis in range(3)), strict=True)
        self._first, self._second = (np.concatenate(end, dtype=np.intp) for end in ends)
        self._level = np.minimum(level.take(self._first), level.take(self._second))
        self._names = np.arange(len(level))
        self._root = self._names.copy()

    def roots(self, names: np.ndarray) -> np.ndarray:
        """The nodes that took these in, at the last merge."""
        return self._root[names]

    def merge(self, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Merge all but the fixed nodes along their highest edges. Gives which, into which, and where."""
        names, own = self._names, np.arange(len(self._names))
        # Among equal edges the highest neighbour wins, so that the only cycles are pairs.
        highest = own + _levels(-np.inf)
        np.maximum.at(highest, self._first, self._level | self._second)
        np.maximum.at(highest, self._second, self._level | self._first)
        target = np.where(fixed[names], own, highest & _NODE)
        stays = (target.take(target) == own) & (own <= target)
        if stays.all():
            return None
        root = np.where(stays, own, target)
        while not np.array_equal(root, further := root.take(root)):
            root = further
        self._root[names] = names.take(root)
        self._names = names[stays]
        renumbered = (np.cumsum(stays) - 1).take(root)
        first, second = renumbered.take(self._first), renumbered.take(self._second)
        kept = np.flatnonzero(first != second)
        self._first, self._second, self._level = first.take(kept), second.take(kept), self._level.take(kept)
        merged = np.flatnonzero(~stays)
        return names.take(merged), names.take(target.take(merged)), highest.take(merged) & ~_NODE


def _accumulate(
    first: np.ndarray, second: np.ndarray, *of_leaves: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Join leaves in order, each join making a node. Gives all nodes' parents (−1 for none) and totals."""
    inside, outside, escape = (values.tolist() for values in of_leaves)
    top = list(range(len(inside) + len(first)))
    parent = [-1] * len(top)
    for node, (a, b) in enumerate(zip(first.tolist(), second.tolist(), strict=True), len(inside)):
        while (up := top[a]) != a:
            top[a] = a = top[up]
        while (up := top[b]) != b:
            top[b] = b = top[up]
        top[a] = top[b] = parent[a] = parent[b] = node
        inside.append(inside[a] + inside[b])
        outside.append(outside[a] + outside[b])
        escape.append(escape[a] if escape[a] > escape[b] else escape[b])
    totals = np.array([parent, inside, outside, escape], np.int64)
    return totals[0], totals[1], totals[2], totals[3]


def _levels(values: np.ndarray | float) -> np.ndarray:
    # Adding 0 turns −0 into 0.
    return _reorder((np.asarray(values, np.float32) + np.float32(0)).view(np.int32)).astype(np.int64) << 32


def _values(levels: np.ndarray) -> np.ndarray:
    return _reorder((levels >> 32).astype(np.int32)).view(np.float32)


def _reorder(bits: np.ndarray) -> np.ndarray:
    """Negative floats count backwards as integers. This puts them in order, and undoes itself."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)
