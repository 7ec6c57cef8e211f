"""Holds what is typed on the console against a method's annotations, before the method touches the scene."""

import functools
import inspect
import numbers
import reprlib
import types
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Union, get_args, get_origin

import numpy as np

from oncomri.errors import InputError

_ALSO: dict[type, Any] = {float: numbers.Real, int: numbers.Integral, bool: (np.bool_, numbers.Integral)}


class CheckedArguments:
    """The public methods of a subclass raise InputError for an argument of the wrong kind."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _checking(member))


def fits(value: Any, hint: Any) -> bool:
    """A hint that cannot be judged at run time fits anything."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin in (Iterable, Sequence):
        items = value if isinstance(value, Collection) else ()
        return np.iterable(value) and all(fits(item, parts[0]) for item in items)
    if origin in (Mapping, dict):
        return isinstance(value, Mapping)
    if hint is Any:
        # It stands for a node, which has no type stubs.
        return not isinstance(value, np.ndarray)
    return not isinstance(hint, type) or isinstance(value, _ALSO.get(hint, hint))


def _checking(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)
    hints = {name: p.annotation for name, p in signature.parameters.items() if p.annotation is not p.empty}

    @functools.wraps(method)
    def checked(*args: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise InputError(f"{method.__name__}({', '.join(hints)}): {error}.") from None
        for name, hint in hints.items():
            if name in given and not fits(given[name], hint):
                raise InputError(f"{method.__name__} cannot take {reprlib.repr(given[name])} as its {name}.")
        return method(*args, **keywords)

    return checked
