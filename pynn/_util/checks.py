"""Checks of arguments, with errors that name the argument."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

from pynn._util.errors import InputError, InputTypeError


def whole_number(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise InputError(f"{name} must be between {least} and {most:,}, not {value}")
    return int(value)


def number(name: str, value: object, below: float = math.inf, positive: bool = False) -> float:
    """A finite number from zero, or from just above it, up to but not including `below`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not 0 <= result < below or (positive and result == 0):
        ceiling = "finite" if below == math.inf else f"below {below:g}"
        floor = "above" if positive else "at least"
        raise InputError(f"{name} must be {floor} 0 and {ceiling}, not {value}")
    return result


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    return value


def construct[T](what: str, maker: Callable[..., T], settings: Mapping[str, Any]) -> T:
    """Calls `maker` with settings from a file, naming any key that is unknown or missing."""
    from inspect import signature

    parameters = signature(maker).parameters
    for key in settings:
        one_of(f"{what} setting", key, parameters)
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in settings:
            raise InputError(f"{what} needs the setting {key!r}")
    try:
        return maker(**settings)
    except TypeError as error:
        raise InputError(f"{what}: {error}") from None
