"""Analysis settings between a call, a module's parameter node and an exam.

The module's parameter class is the one place that declares each setting, its type and its default.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import slicer

from oncomri.errors import InputError
from oncomri.scene import nodes
from oncomri.scene.arguments import fits
from oncomri.scene.nodes import Node

Settings = dict[str, Any]


def read(parameters: Any, names: Iterable[str]) -> Settings:
    values = {name: getattr(parameters, name) for name in names}
    return {
        name: list(v) if isinstance(v, Iterable) and not isinstance(v, str) else v
        for name, v in values.items()
    }


def write(parameters: Any, settings: Mapping[str, Any]) -> None:
    with slicer.util.NodeModify(parameters.parameterNode):
        for name, value in settings.items():
            setattr(parameters, name, value)


def completed(parameter_class: Any, names: Sequence[str], given: Mapping[str, Any]) -> Settings:
    """The given settings, checked, and the defaults of the others. A node may be given by its name."""
    settings = read(parameter_class(slicer.vtkMRMLScriptedModuleNode()), names)
    for name, value in given.items():
        if name not in settings:
            raise InputError(f"There is no setting '{name}'. Choose from {', '.join(names)}.")
        default = settings[name]
        if default is None:
            kind = parameter_class.__annotations__[name]
            settings[name] = None if value is None else _node(name, value, kind)
        elif value is not None:
            settings[name] = _like(default, name, value)
    return settings


def remember(owner: Node, key: str, settings: Mapping[str, Any]) -> None:
    """Keep settings on a node. Nodes among them become references, which follow a change of ID."""
    referred = [name for name, value in settings.items() if value is None or nodes.is_node(value)]
    for name in referred:
        nodes.own(owner, f"{key}.{name}", settings[name] if nodes.is_in_scene(settings[name]) else None)
    values = {name: value for name, value in settings.items() if name not in referred}
    nodes.write_record(owner, key, {"values": values, "nodes": referred})


def recall(owner: Node | None, key: str) -> Settings:
    record = nodes.read_record(owner, key)
    return record.get("values", {}) | {
        name: nodes.owned(owner, f"{key}.{name}") for name in record.get("nodes", ())
    }


def numbers(name: str, values: Any) -> list[float]:
    try:
        return [float(value) for value in np.ravel(list(values) if isinstance(values, set) else values)]
    except (TypeError, ValueError):
        raise InputError(f"The setting '{name}' must be numbers, not {values!r}.") from None


def _node(name: str, value: Node | str, kind: type) -> Node:
    node = nodes.find(name, value)
    if not isinstance(node, kind):
        raise InputError(f"'{node.GetName()}' cannot be the {name}, which is a {kind.__name__}.")
    return node


def _like(default: Any, name: str, value: Any) -> Any:
    if isinstance(default, list):
        return list(value) if name == "unusedSegments" else numbers(name, value)
    if isinstance(default, bool) and not fits(value, bool):
        raise InputError(f"The setting '{name}' must be True or False, not {value!r}.")
    try:
        return type(default)(value)
    except (TypeError, ValueError):
        raise InputError(f"The setting '{name}' must be a number, not {value!r}.") from None
