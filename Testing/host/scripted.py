"""Slicer's base classes for scripted modules, and its parameter node wrapper."""

import json
import typing
import unittest
from pathlib import Path

import slicer


class _HasResources:
    def resourcePath(self, name):
        return str(Path(getattr(slicer.modules, self.moduleName.lower()).path).parent / "Resources" / name)


class ScriptedLoadableModule(_HasResources):
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__


class ScriptedLoadableModuleWidget(_HasResources):
    def __init__(self, parent):
        super().__init__()
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass

    def enter(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    pass


def parameterNodeWrapper(cls):
    defaults = {}
    for name, kind in typing.get_type_hints(cls).items():
        is_node = isinstance(kind, type) and issubclass(kind, slicer.vtkMRMLNode)
        defaults[name] = getattr(cls, name, None if is_node else kind())
        setattr(cls, name, _node_parameter(name, kind) if is_node else _value_parameter(name, kind))

    def initialise(self, node):
        self.parameterNode = node
        for name, default in defaults.items():
            if not node.HasParameter(name):
                setattr(self, name, default)

    cls.__init__ = initialise
    return cls


def _check(value, kind):
    if typing.get_origin(kind) is list:
        _check(value, list)
        for item in value:
            _check(item, *typing.get_args(kind))
    elif not isinstance(value, (float, int) if kind is float else kind):
        raise TypeError(f"Value must be of type '{kind}', is type '{type(value)}'")


def _value_parameter(name, kind):
    def write(self, value):
        _check(value, kind)
        self.parameterNode.SetParameter(name, json.dumps(value))

    return property(lambda self: json.loads(self.parameterNode.GetParameter(name)), write)


def _node_parameter(name, kind):
    def write(self, node):
        _check(node, kind | None)
        self.parameterNode.SetParameter(name, "")
        self.parameterNode.SetNodeReferenceID(name, node and node.GetID())

    return property(lambda self: self.parameterNode.GetNodeReference(name), write)
