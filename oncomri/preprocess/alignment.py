"""Finds the motion of one image against a template, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oncomri.preprocess.matching import Match, Template
from oncomri.preprocess.sampling import Grid, Motion, as_image, transformed

_MAX_STEPS = 8
# In voxels: a smaller step ends the search.
_CONVERGED = 0.02
# mm. A deformation is a mean over the first SD, refined over the second where the images support that.
_REACH = (50.0, 18.0)
# Per mm², against a window's stiffness: holds still whatever the images leave open.
_RESTRAINT = 2e-3
# In voxels: less than this is not worth resampling for.
_LEAST_SHIFT = 0.15


@dataclass(frozen=True)
class Alignment:
    """`steps` are the rigid motion, then any deformed one. Each has its evidence: what it changes in the
    image, over the misfit that noise and contrast leave."""

    steps: list[Motion]
    evidence: list[float]

    def supported(self, least_evidence: float) -> Motion | None:
        found = [
            step for step, shown in zip(self.steps, self.evidence, strict=True) if shown > least_evidence
        ]
        return found[-1] if found else None


def align(
    images: Sequence[np.ndarray], templates: Sequence[Template], nodes: Grid, deformable: bool
) -> Alignment:
    still = Motion(np.zeros(6), nodes)
    starts = (still, Motion(np.r_[_rough_shift(images[0], templates[0]), 0, 0, 0], nodes))
    motion = max(starts, key=lambda start: templates[0].match(images[0], start).weight.sum())
    for image, template in zip(images, templates, strict=True):
        motion, match = _refine(image, template, motion, deformable=False)
    level = templates[-1].level
    # A window that spans three tissues can take one border for another. The whole image cannot.
    information = partial(templates[-1].information, images[-1])
    best, motion = max(((information(each), each) for each in (still, motion)), key=lambda pair: pair[0])
    steps, evidence = [motion], [_evidence(motion.displacement(level.windows), match, level.grid)]
    if deformable:
        for image, template in zip(images[-2:], templates[-2:], strict=True):
            motion, match = _refine(image, template, motion, deformable=True)
        if information(motion) > best:
            steps.append(motion)
            evidence.append(_evidence(motion.deformation(level.windows), match, level.grid))
    return Alignment(steps, evidence)


def _rough_shift(image: np.ndarray, template: Template) -> np.ndarray:
    """The shift with the most mutual information, which reaches further than the windows do."""
    import SimpleITK as sitk

    grid = template.level.grid
    method = sitk.ImageRegistrationMethod()
    # More threads would sum the metric in another order on each run.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(16)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    voxel = float(grid.spacing[1:].min())
    method.SetOptimizerAsRegularStepGradientDescent(voxel / 2, voxel / 5, 12, gradientMagnitudeTolerance=1e-8)
    method.SetInitialTransform(sitk.TranslationTransform(3))
    try:
        found = method.Execute(as_image(template.values, grid), as_image(image, grid))
    except RuntimeError:  # A blank image, or no overlap left.
        return np.zeros(3)
    return np.array(found.GetParameters()[::-1]) * (np.array(grid.shape) > 1)


def _refine(image: np.ndarray, template: Template, motion: Motion, deformable: bool) -> tuple[Motion, Match]:
    """Gauss-Newton steps."""
    level = template.level
    for _ in range(_MAX_STEPS):
        match = template.match(image, motion)
        before = motion.displacement(level.windows)
        motion = (_deformable_step if deformable else _rigid_step)(motion, match, level.windows)
        if _size(motion.displacement(level.windows) - before, match, level.grid) < _CONVERGED:
            break
    return motion, match


def _rigid_step(motion: Motion, match: Match, windows: Grid) -> Motion:
    # How each of the six parameters moves each window is linear in (1, k, j, i).
    generators = np.zeros((6, 3, 4))
    generators[:3, :, 0] = np.eye(3)
    generators[3:, :, 1:] = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2)
    places = np.stack(np.broadcast_arrays(np.float32(1), *windows.points)).reshape(4, -1)

    def normal(stiffness: np.ndarray) -> np.ndarray:
        return np.einsum("pam,abmn,qbn->pq", generators, stiffness, generators)

    squares = places[:, None] * places
    stiffness = normal(np.einsum("abw,mnw->abmn", match.stiffness.reshape(3, 3, -1), squares))
    pull = np.einsum("pam,am->p", generators, np.einsum("aw,mw->am", match.pull.reshape(3, -1), places))
    restraint = normal(np.multiply.outer(np.eye(3), squares.mean(axis=-1))) * 10 * _RESTRAINT
    restraint += 1e-9 * np.eye(6)
    step = np.linalg.solve(stiffness + restraint, pull - restraint @ motion.rigid)
    return replace(motion, rigid=motion.rigid + step)


def _deformable_step(motion: Motion, match: Match, windows: Grid) -> Motion:
    """At each node, the shift that suits the windows around it."""
    wanted = match.pull + np.einsum("ab...,b...->a...", match.stiffness, motion.deformation(windows))
    terms = np.concatenate([match.stiffness, wanted[:, None]], axis=1)
    field = np.zeros((*motion.nodes.shape, 3, 1))
    for reach in _REACH:
        pooled = np.moveaxis(transformed(terms, windows.blur_to(motion.nodes, [reach] * 3)), (0, 1), (-2, -1))
        field = np.linalg.solve(
            pooled[..., :3] + _RESTRAINT * np.eye(3), pooled[..., 3:] + _RESTRAINT * field
        )
    return replace(motion, field=np.moveaxis(field[..., 0], -1, 0).astype(np.float32))


def _size(displacement: np.ndarray, match: Match, grid: Grid) -> float:
    """The root mean square in voxels, where there is structure."""
    squares = np.square(displacement / grid.spacing[:, None, None, None]).sum(axis=0)
    return float(np.sqrt((squares * match.weight).sum() / (match.weight.sum() + 1e-9)))


def _evidence(displacement: np.ndarray, match: Match, grid: Grid) -> float:
    if _size(displacement, match, grid) < _LEAST_SHIFT:
        return 0.0
    effect = np.einsum("akji,abkji,bkji->", displacement, match.stiffness, displacement)
    return float(effect / (match.weight.sum() + 1))
