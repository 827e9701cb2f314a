"""Names for the arrays that the data pipeline passes around, and checks on its inputs."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]
"""Positions in a series, in rising order."""

LARGEST_COUNT = 2**31 - 1


def finite_series(name: str, values: ArrayLike) -> Floats:
    """`values` as a one-dimensional float64 array, with nothing missing."""
    series = np.asarray(values)
    if series.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, not {series.dtype}")
    if series.ndim != 1 or not series.size:
        raise ValueError(f"{name} must be one series with some values, not of shape {series.shape}")
    if not (finite := np.isfinite(series)).all():
        raise ValueError(f"{name} has a NaN or infinite value at position {finite.argmin()}")
    return np.require(series, np.float64, "A")


def whole_number(name: str, value: object, least: int = 1, most: int = LARGEST_COUNT) -> int:
    """`value` as an int within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        bound = f"at least {least}" if int(value) < least else f"at most {most:,}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return int(value)
