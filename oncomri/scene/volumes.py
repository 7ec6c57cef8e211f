"""Arrays in and out of volume nodes."""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util import numpy_support

from oncomri.errors import InputError
from oncomri.grids import resample_map
from oncomri.maps import Quantity
from oncomri.scene.nodes import Node

_EVERY_VALUE = 1e30
_COLOURS = {
    "gray": "vtkMRMLColorTableNodeGrey",
    "gray_r": "vtkMRMLColorTableNodeInvertedGrey",
} | {
    name.lower(): f"vtkMRMLColorTableNodeFile{name}.txt" for name in ("Viridis", "Magma", "Inferno", "Plasma")
}


def image_array(image: Node) -> np.ndarray:
    """A view of a vtkImageData as (k, j, i), or (k, j, i, n). Never keep it across a reallocation."""
    values: np.ndarray = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def has_voxels(node: Node | None) -> bool:
    image = node and node.GetImageData()
    return bool(image and image.GetPointData().GetScalars() and image.GetNumberOfPoints())


def array(node: Node) -> np.ndarray:
    if not has_voxels(node):
        raise InputError(f"The volume '{node.GetName()}' holds no image.")
    return image_array(node.GetImageData())


def ijk_to_ras(node: Node) -> np.ndarray:
    """The node's own grid, without its parent transforms."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def linear_transform(source: Node | None, target: Node | None) -> np.ndarray | None:
    """The matrix from one node's coordinates to another's, or None if it bends. No node means the world."""
    general, linear = transform(source, target), vtk.vtkTransform()
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(general, linear):
        return None
    return slicer.util.arrayFromVTKMatrix(linear.GetMatrix())


def transform(source: Node | None, target: Node | None) -> Node:
    general = vtk.vtkGeneralTransform()
    parents = (node and node.GetParentTransformNode() for node in (source, target))
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, general)
    return general


def new_image(shape: tuple[int, ...], dtype: np.dtype) -> Node:
    image = vtk.vtkImageData()
    image.SetDimensions(*shape[::-1])
    image.AllocateScalars(numpy_support.get_vtk_array_type(dtype), 1)
    return image


def store(node: Node, values: np.ndarray, grid: np.ndarray) -> None:
    """Copy `values` into a new image, so that views of the old one stay as they were."""
    image = new_image(values.shape, values.dtype)
    image_array(image)[...] = values
    with slicer.util.NodeModify(node):
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(grid))
        node.SetAndObserveImageData(image)


def canvas(node: Node, shape: tuple[int, ...], grid: np.ndarray) -> np.ndarray:
    """The node's float32 voxels on this grid, to draw into before calling `changed`."""
    if not has_voxels(node) or array(node).shape != shape or array(node).dtype != np.float32:
        store(node, np.zeros(shape, np.float32), grid)
    elif not np.allclose(ijk_to_ras(node), grid):
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(grid))
    return array(node)


def changed(node: Node) -> None:
    slicer.util.arrayFromVolumeModified(node)


def display(node: Node, colours: str = "gray") -> Node:
    """The display node. It has no automatic window, which would rescan the volume at each change."""
    if node.GetDisplayNode() is None:
        created = slicer.vtkMRMLScalarVolumeDisplayNode()
        created.SetAutoWindowLevel(False)
        slicer.mrmlScene.AddNode(created)
        created.SetAndObserveColorNodeID(_COLOURS[colours])
        node.SetAndObserveDisplayNodeID(created.GetID())
    return node.GetDisplayNode()


def window(node: Node) -> tuple[float, float]:
    shown = display(node)
    return shown.GetWindowLevelMin(), shown.GetWindowLevelMax()


def set_window(node: Node, low: float, high: float) -> None:
    shown = display(node)
    with slicer.util.NodeModify(shown):
        shown.SetAutoWindowLevel(False)
        shown.SetWindowLevelMinMax(low, high)


def set_unit(node: Node, quantity: Quantity) -> None:
    entry = slicer.vtkCodedEntry()
    entry.SetValueSchemeMeaning(quantity.ucum, "UCUM", quantity.unit or "no units")
    node.SetVoxelValueUnits(entry)


def store_map(
    node: Node, quantity: Quantity, values: np.ndarray, grid: np.ndarray, tissue: np.ndarray | None = None
) -> None:
    display(node, quantity.colours)
    store(node, values, grid)
    set_unit(node, quantity)
    set_window(node, *quantity.window_for(values, tissue))


def make_overlay(node: Node, label: str) -> None:
    """Give the volume a legend, and let what lies under it show where it is NaN."""
    shown = display(node)
    if not shown.GetApplyThreshold():
        shown.SetThreshold(-_EVERY_VALUE, _EVERY_VALUE)
        shown.SetApplyThreshold(True)
        # Interpolation would spread NaN into the map's edge.
        shown.SetInterpolate(False)
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
        legend.SetTitleText(label)
        legend.SetLabelFormat("%.3g")
        legend.SetSize(0.1, 0.26)
        legend.SetPosition(0.98, 0.88)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()


def voxel_at(node: Node, ras: Sequence[float]) -> tuple[int, ...] | None:
    """The (k, j, i) of a world position, or None outside the volume."""
    local = transform(None, node).TransformPoint(*ras)
    index = np.rint(np.linalg.solve(ijk_to_ras(node), [*local, 1])[2::-1]).astype(int)
    return tuple(index.tolist()) if ((index >= 0) & (index < array(node).shape[:3])).all() else None


def world_position(node: Node, index: ArrayLike) -> tuple[float, ...]:
    """The world position of (k, j, i)."""
    local = ijk_to_ras(node) @ [*np.flip(index), 1]
    return tuple(transform(node, None).TransformPoint(*local[:3]))


def follow(node: Node, leader: Node) -> None:
    """Put `node` under the transform that `leader` is under."""
    if node.GetTransformNodeID() != leader.GetTransformNodeID():
        node.SetAndObserveTransformNodeID(leader.GetTransformNodeID())


def on_grid_of(node: Node, reference: Node) -> np.ndarray:
    """A scalar volume's values on the grid of `reference`, through both nodes' transforms."""
    return resampled(array(node), ijk_to_ras(node), node, reference)


def resampled(values: np.ndarray, grid: np.ndarray, holder: Node, reference: Node) -> np.ndarray:
    """As `on_grid_of`, for values on a grid under the transform of `holder`."""
    to_reference = linear_transform(holder, reference)
    if to_reference is None or values.ndim != 3:
        raise InputError(f"'{holder.GetName()}' must be scalar, with any deformation of it hardened.")
    moved = resample_map(values, to_reference @ grid, ijk_to_ras(reference), array(reference).shape[:3])
    if np.isnan(moved).all():
        raise InputError(
            f"'{holder.GetName()}' has no value inside the exam. Check that it is of this study."
        )
    return moved
