"""Columns of values in and out of table nodes."""

import os
from collections.abc import Mapping
from pathlib import Path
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
# Slicer reopens a row whose first cell is empty with every cell moved to the left.
_EMPTY = "–"
Given = Node | str | os.PathLike[str] | Columns
"""A table as a node, a node's name, a file or columns."""


def store(node: Node, columns: Mapping[str, Any], editable: bool = False) -> None:
    """Replace the table's content. An `editable` one holds text, which a saved scene does not round."""
    table = vtk.vtkTable()
    for position, (name, values) in enumerate(columns.items()):
        numbers = np.asarray(values)
        if editable or numbers.dtype.kind not in "iubf":
            column = vtk.vtkStringArray()
            for value in values:
                column.InsertNextValue(_savable(value) or _EMPTY * (position == 0))
        else:
            dtype = float if numbers.dtype.kind == "f" else np.int32
            column = numpy_support.numpy_to_vtk(numbers.astype(dtype), deep=True)
        column.SetName(_savable(name))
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
    rows = {number: ["" if cell == _EMPTY else cell for cell in row] for number, row in rows.items()}
    rows = {number: row for number, row in rows.items() if any(map(cell_text, row))}
    cells = {column.GetName(): [row[n] for row in rows.values()] for n, column in enumerate(columns)}
    return Table(cells, f"The table '{node.GetName()}'", rows)


def find(table: Given) -> Table:
    if isinstance(table, Mapping):
        return Table.of(table)
    return read_table(table) if _is_file(table) else read(_node(table))


def as_node(table: Given, name: str) -> Node:
    """The node itself, or an editable copy of the columns under `name`, or of the file under its own."""
    if not (isinstance(table, Mapping) or _is_file(table)):
        return _node(table)
    columns = find(table)
    node = nodes.add(CLASS_NAME, name if isinstance(table, Mapping) else Path(table).stem)
    store(node, columns, editable=True)
    return node


def _savable(cell: Any) -> str:
    """A tab, a line break or a straight quote would tear the row apart in a saved scene."""
    return " ".join(cell_text(cell).replace('"', "”").split())


def _is_file(table: Given) -> bool:
    return isinstance(table, os.PathLike) or (
        isinstance(table, str) and not slicer.mrmlScene.GetFirstNodeByName(table)
    )


def _node(table: Node | str) -> Node:
    node = nodes.find("table", table)
    if not node.IsA(CLASS_NAME):
        raise InputError(f"'{node.GetName()}' is not a table.")
    return node
