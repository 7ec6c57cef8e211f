"""Ownership between nodes, and the versioned records that they carry through a saved scene."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import slicer

from oncomri.errors import InputError

Node = Any
"""A vtkMRMLNode; Slicer has no type stubs."""

RECORD_FORMAT = 1
_PREFIX = "OncoMRI."


def find(kind: str, node_or_name: Node | str) -> Node:
    """A node of the scene, given as itself or, as on the console, by name or ID."""
    node = node_or_name
    if isinstance(node, str):
        node = slicer.mrmlScene.GetNodeByID(node) or slicer.mrmlScene.GetFirstNodeByName(node)
        if node is None:
            raise InputError(f"The scene has no {kind} named '{node_or_name}'.")
    if not is_in_scene(node):
        raise InputError(f"Choose a {kind} that is in the scene.")
    return node


def is_node(value: Any) -> bool:
    return isinstance(value, slicer.vtkMRMLNode)


def is_in_scene(node: Node) -> bool:
    return is_node(node) and slicer.mrmlScene.GetNodeByID(node.GetID() or "") is node


def owned(owner: Node, role: str) -> Node | None:
    return owner.GetNodeReference(_PREFIX + role) if owner else None


def own(owner: Node, role: str, node: Node | None) -> None:
    owner.SetNodeReferenceID(_PREFIX + role, node and node.GetID())


def all_owned(owner: Node | None, role: str) -> list[Node]:
    count = owner.GetNumberOfNodeReferences(_PREFIX + role) if owner else 0
    return [node for n in range(count) if owner and (node := owner.GetNthNodeReference(_PREFIX + role, n))]


def own_also(owner: Node, role: str, node: Node) -> None:
    owner.AddNodeReferenceID(_PREFIX + role, node.GetID())


def owned_or_new(owner: Node, role: str, class_name: str, name: str, beside: Node | None = None) -> Node:
    """The owner's node in this role, so that a second run replaces the first. A new one is filed `beside`."""
    node = owned(owner, role)
    if node is None:
        node = add(class_name, name, hidden=beside is None)
        own(owner, role, node)
        if beside is not None:
            file_beside(node, beside)
    return node


def add(class_name: str, name: str, hidden: bool = False) -> Node:
    node = getattr(slicer, class_name)()
    node.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    node.SetHideFromEditors(hidden)
    return slicer.mrmlScene.AddNode(node)


def file_beside(node: Node, neighbour: Node) -> None:
    """Put `node` into the study or folder of `neighbour` in the subject hierarchy."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(neighbour)
    file_under(node, hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID())


def file_under(node: Node, parent_item: int) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    if item:
        hierarchy.SetItemParent(item, parent_item)
    else:
        hierarchy.CreateItem(parent_item, node)


@contextmanager
def unannounced(node: Node) -> Iterator[None]:
    """Change a node without its modified event."""
    before = node.GetDisableModifiedEvent()
    node.SetDisableModifiedEvent(True)
    try:
        yield
    finally:
        node.SetDisableModifiedEvent(before)


def write_record(node: Node, key: str, record: dict[str, Any]) -> None:
    node.SetAttribute(_PREFIX + key, json.dumps({"format": RECORD_FORMAT, **record}))


def read_record(node: Node | None, key: str) -> dict[str, Any]:
    """The record under `key`, or an empty one."""
    text = node.GetAttribute(_PREFIX + key) if node else None
    record: dict[str, Any] = json.loads(text) if text else {}
    if record.pop("format", RECORD_FORMAT) > RECORD_FORMAT:
        raise InputError(f"'{node and node.GetName()}' was saved by a newer OncoMRI. Update the extension.")
    return record
