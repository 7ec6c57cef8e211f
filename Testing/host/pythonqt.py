"""Qt objects as PythonQt shows them. What PythonQt refuses, or lets fail quietly, raises here."""

import enum
import inspect
import types

import numpy as np
from host.binding import MODULES, QtCore, Signal

_ABSENT = {"QTest", "Signal", "Slot", "Property", "pyqtSignal", "pyqtSlot"}
_HIDDEN_BY_A_METHOD = {"singleShot"}


class EnumValue(int):
    """PythonQt's enums are plain integers, with no `.value`."""

    def __new__(cls, real):
        value = super().__new__(cls, real.value if isinstance(real, enum.Enum) else real)
        value._real = real
        return value


def wrap(value):
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, type):
        return Class(value)
    is_qt = any(base.__module__.startswith(("PySide6", "PyQt5")) for base in type(value).__mro__)
    if is_qt:
        return EnumValue(value) if isinstance(value, enum.Enum | int) else Instance(value)
    return value


def unwrap(value):
    if isinstance(value, Instance | Class | EnumValue):
        return value._real
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if isinstance(value, np.ndarray | np.generic | range | types.GeneratorType) and not isinstance(
        value, float
    ):
        raise ValueError(f"PythonQt cannot convert a {type(value).__name__}")
    return value


def _method(function):
    # Positional only: PythonQt takes no keyword arguments.
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


def _accepted(slot):
    """PythonQt trims a signal's arguments for a plain function or method, and for nothing else."""
    if not inspect.isfunction(getattr(slot, "__func__", slot)) or slot.__code__.co_flags & inspect.CO_VARARGS:
        return None
    return slot.__code__.co_argcount - inspect.ismethod(slot)


class Class:
    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments):
        created = self._real(*map(unwrap, arguments))
        return Instance(created)

    def __getattr__(self, name):
        member = getattr(self._real, name)
        return _method(member) if inspect.isroutine(member) else wrap(member)


class Instance:
    def __init__(self, real):
        vars(self)["_real"] = real

    def __eq__(self, other):
        return isinstance(other, Instance) and self._real is other._real

    def __hash__(self):
        return id(self._real)

    def _property(self, name):
        if isinstance(self._real, QtCore.QObject) and name not in _HIDDEN_BY_A_METHOD:
            meta = self._real.metaObject()
            index = meta.indexOfProperty("objectName" if name == "name" else name)
            return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if found := self._property(name):
            return wrap(found.read(self._real))
        member = getattr(self._real, name)
        if isinstance(getattr(type(self._real), name, None), Signal):
            # Calling a signal emits it. To connect, use its signature, which fixes what the slot is given.
            return _method(member.emit)
        return _method(member) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        found = self._property(name)
        if not found or not found.write(self._real, unwrap(value)):
            raise AttributeError(f"{self.className()} has no property '{name}' that takes {value!r}")

    def className(self):
        return self._real.metaObject().className()

    def connect(self, signature, slot):
        real, (name, _, parameters) = self._real, signature[:-1].partition("(")
        if (
            signature not in getattr(real, "SIGNATURES", ())
            and real.metaObject().indexOfSignal(signature) < 0
        ):
            raise AttributeError(f"{self.className()} has no signal {signature}")
        if (
            real.parent() is None
            and not real.isWidgetType()
            and real is not QtCore.QCoreApplication.instance()
        ):
            raise RuntimeError("A connected QObject without a parent crashes Slicer at exit")
        count = len(parameters.split(",")) if parameters else 0
        signal = getattr(real, name)[bool] if parameters == "bool" else getattr(real, name)
        signal.connect(lambda *given: slot(*map(wrap, given[:count][: _accepted(slot)])))
        return True


def qt_module():
    def find(name):
        for module in MODULES:
            if name not in _ABSENT and not name.startswith("_") and hasattr(module, name):
                return Class(getattr(module, name))
        raise AttributeError(f"module 'qt' has no attribute '{name}'")

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
