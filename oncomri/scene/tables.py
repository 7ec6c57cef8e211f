"""Columns of values in and out of table nodes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from oncomri.errors import InputError
from oncomri.io.tables import read_table
from oncomri.scene import nodes
from oncomri.scene.nodes import Node
from oncomri.tables import Columns, Table, cell_text

CLASS_NAME = "vtkMRMLTableNode"


def store(node: Node, columns: Mapping[str, Any], editable: bool = False) -> None:
    """Replace the table's content. An `editable` one holds text, which a saved scene does not round."""
    table = vtk.vtkTable()
    for name, values in columns.items():
        numbers = np.asarray(values)
        if editable or numbers.dtype.kind not in "iubf":
            column = vtk.vtkStringArray()
            for value in values:
                column.InsertNextValue(cell_text(value))
        else:
            dtype = float if numbers.dtype.kind == "f" else np.int32
            column = numpy_support.numpy_to_vtk(numbers.astype(dtype), deep=True)
        column.SetName(name)
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(not editable)


def read(node: Node) -> Table:
    """The table without its empty rows."""
    table = node.GetTable()
    columns = [table.GetColumn(number) for number in range(table.GetNumberOfColumns())]
    rows = {row + 1: [column.GetValue(row) for column in columns] for row in range(table.GetNumberOfRows())}
    rows = {number: row for number, row in rows.items() if any(map(cell_text, row))}
    cells = {column.GetName(): [row[n] for row in rows.values()] for n, column in enumerate(columns)}
    return Table(cells, f"The table '{node.GetName()}'", rows)


def find(table: Node | str | os.PathLike[str] | Columns) -> Table:
    """A table given as a node, a node's name, a file or columns."""
    if isinstance(table, Mapping):
        return Table.of(table)
    if isinstance(table, os.PathLike) or (isinstance(table, str) and not slicer.mrmlScene.GetFirstNodeByName(table)):
        return read_table(table)
    node = nodes.find("table", table)
    if not node.IsA(CLASS_NAME):
        raise InputError(f"'{node.GetName()}' is not a table.")
    return read(node)
