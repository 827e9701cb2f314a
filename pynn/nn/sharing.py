"""Lets the fits of one `fit_together` check and convert their common data once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np

from pynn._util.configurable import Configurable

_results: ContextVar[dict[Any, Any] | None] = ContextVar("results", default=None)
_SETTINGS = (str, int, float, np.dtype, Configurable)


@contextmanager
def sharing_data() -> Iterator[None]:
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def shareable[*Arguments, T](function: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Under `sharing_data`, it runs once for the same data objects and equal settings."""

    @wraps(function)
    def remembering(*arguments: *Arguments) -> T:
        if (results := _results.get()) is None:
            return function(*arguments)
        if (key := (function, _key(arguments))) not in results:
            results[key] = function(*arguments), arguments  # kept alive, so no id is used again
        result: T = results[key][0]
        return result

    return remembering


def _key(argument: object) -> object:
    if isinstance(argument, tuple):
        return tuple(map(_key, argument))
    return repr(argument) if isinstance(argument, _SETTINGS) else id(argument)
