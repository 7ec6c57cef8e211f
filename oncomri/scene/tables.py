"""Columns of values as table nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from oncomri.scene.nodes import Node


def store(node: Node, columns: Mapping[str, Sequence[Any]]) -> None:
    """Replace the table's content. It is locked, since it is computed."""
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name, values in columns.items():
            if all(isinstance(value, str) for value in values):
                column = vtk.vtkStringArray()
                for value in values:
                    column.InsertNextValue(value)
            else:
                numbers = np.asarray(values)
                dtype = np.int32 if numbers.dtype.kind in "iub" else float
                column = numpy_support.numpy_to_vtk(numbers.astype(dtype), deep=True)
            column.SetName(name)
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
