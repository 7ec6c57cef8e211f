"""A maximum intensity projection as a one-slice volume, in a slice view of its own."""

import numpy as np
import slicer

from oncomri.projection import Projection
from oncomri.scene import views, volumes
from oncomri.scene.layouts import MIP_VIEW as VIEW
from oncomri.scene.nodes import Node

# mm. Outside the patient, the plane cuts no segment or markup, which would show as if it were projected.
_DISTANCE = 2000.0
_VIEW_GROUP = 73


class Mip:
    """The projection of part of `volume` at one angle. It follows a linear parent transform."""

    def __init__(self, volume: Node, box: tuple[slice, ...], degrees: float) -> None:
        self._volume = volume
        to_world = volumes.linear_transform(volume, None)
        self._to_projected = np.eye(4) if to_world is None else to_world
        self._projection = Projection(box, self._to_projected @ volumes.ijk_to_ras(volume), degrees)
        self._grid = self._projection.pixel_to_ras.copy()
        self._grid[:3, 3] += _DISTANCE * self._grid[:3, 2]

    def draw(self, node: Node) -> None:
        pixels = volumes.canvas(node, (1, *self._projection.shape), self._grid)
        self._projection.project(volumes.array(self._volume), out=pixels[0])
        volumes.changed(node)

    def hot_spot(self, ras: np.ndarray) -> tuple[float, ...] | None:
        """The world position of the brightest voxel behind a point of the MIP view."""
        found = self._projection.hot_spot(volumes.array(self._volume), ras)
        if found is None:
            return None
        local = np.linalg.solve(self._to_projected, [*found, 1])[:3]
        return tuple(volumes.transform(self._volume, None).TransformPoint(*local))


def show(node: Node) -> None:
    """Put `node` into the MIP view. The user's zoom and pan stay unless it showed something else."""
    view, layers = views.slice_node(VIEW), views.layers(VIEW)
    if view is None or layers is None:
        return
    if layers.GetBackgroundVolumeID() != node.GetID():
        with slicer.util.NodeModify(layers):
            layers.SetDoPropagateVolumeSelection(False)
            layers.SetLinkedControl(False)
            layers.SetBackgroundVolumeID(node.GetID())
            layers.SetForegroundVolumeID(None)
            layers.SetLabelVolumeID(None)
        with slicer.util.NodeModify(view):
            view.SetViewGroup(_VIEW_GROUP)
            view.SetOrientationMarkerType(view.OrientationMarkerTypeCube)
            view.SetOrientationMarkerSize(view.OrientationMarkerSizeSmall)
        fit_to_view()
    face(node)


def fit_to_view() -> None:
    view, layers = views.slice_node(VIEW), views.layers(VIEW)
    node = layers and slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID() or "")
    if view and node and volumes.has_voxels(node):
        extent_mm = np.multiply(node.GetImageData().GetDimensions(), node.GetSpacing())[:2]
        with slicer.util.NodeModify(view):
            view.SetXYZOrigin(0, 0, 0)
            views.keep_in_sight(view, extent_mm)


def face(node: Node) -> None:
    """Turn the MIP view to the plane of `node`, if that is what it shows."""
    view, layers = views.slice_node(VIEW), views.layers(VIEW)
    if view and layers and layers.GetBackgroundVolumeID() == node.GetID():
        plane = volumes.ijk_to_ras(node)
        plane[:, 3] = plane @ [*(np.array(node.GetImageData().GetDimensions()) - 1) / 2, 1]
        plane[:3, :3] /= node.GetSpacing()
        view.GetSliceToRAS().DeepCopy(plane.ravel())
        view.UpdateMatrices()
