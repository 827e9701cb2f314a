"""Turns what users pass as data into items that a back end can gather, copying little."""

from typing import Any

import numpy as np

from pynn._util.checks import whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import Array, Shape
from pynn.backends.engine import Items


class Windows:
    """Windows over a (rows, features) series, which is stored only once.

    Window i is `series[starts[i] : starts[i] + length]`, flattened if `flat`. By default there is
    one for every start.
    """

    def __init__(self, series: Any, length: int, starts: Any = None, flat: bool = False) -> None:
        self.series = as_array("series", series)
        if self.series.ndim == 1:
            self.series = self.series[:, None]
        if self.series.ndim != 2:
            raise InputError(f"series must have shape (rows, features), not {self.series.shape}")
        self.length, self.flat = whole_number("length", length), flat
        count = len(self.series) - self.length + 1
        if count < 1:
            raise InputError(f"{len(self.series)} rows are too few for a window of {length}")
        starts = np.arange(count) if starts is None else np.asarray(starts)
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise InputTypeError("starts must be a list of row numbers")
        self.starts: Array = starts.astype(np.int64)
        self._extent()

    @property
    def shape(self) -> Shape:
        features = self.series.shape[1]
        window = (self.length * features,) if self.flat else (self.length, features)
        return (len(self.starts), *window)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | Array | list[int]) -> Windows:
        if np.ndim(starts := self.starts[chosen]) != 1:
            raise InputTypeError(
                "index Windows with a slice or an array; np.asarray gives their values"
            )
        return Windows(self.series, self.length, starts, self.flat)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        every = np.lib.stride_tricks.sliding_window_view(self.series, self.length, axis=0)
        return np.asarray(every.swapaxes(1, 2)[self.starts].reshape(self.shape), dtype)

    def _extent(self) -> slice:
        """The rows that the windows span."""
        first, last = (self.starts.min(), self.starts.max()) if len(self) else (0, 0)
        if first < 0 or last + self.length > len(self.series):
            raise InputError(f"starts must be between 0 and {len(self.series) - self.length}")
        return slice(first, last + self.length)

    def items(self, dtype: np.dtype[Any]) -> Items:
        rows, features = self._extent(), self.series.shape[1]
        starts = np.asarray((self.starts - rows.start) * features, np.int64)
        values = converted(self.series[rows], dtype)
        return Items(values, starts, 0, self.length * features, len(self))


Samples = Array | Windows


def as_array(name: str, data: Any) -> Array:
    """A numeric array of any precision; a masked or missing value becomes NaN."""
    try:
        array: Array = np.asarray(data)
        if array.dtype == object and array.ndim:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must be a regular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        found = array.dtype if array.ndim else type(data).__name__
        raise InputTypeError(f"{name} must hold real numbers, not {found}")
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return np.where(data.mask, np.nan, array)
    return array


def as_samples(name: str, data: Any) -> Samples:
    ready = type(data) is np.ndarray and data.dtype.kind == "f"
    samples: Samples = data if ready or isinstance(data, Windows) else as_array(name, data)
    if not samples.shape or not len(samples):
        raise InputError(f"{name} is empty: it has shape {samples.shape}")
    return samples


def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):  # the infinities are reported with their place
        return np.require(array, dtype, ["C", "A"])


def items_of(samples: Samples, dtype: np.dtype[Any]) -> Items:
    if isinstance(samples, Windows):
        return samples.items(dtype)
    count = len(samples)
    width, flags = samples.size // count, samples.flags
    if samples.dtype == dtype and flags.c_contiguous and flags.aligned:
        return Items(samples, None, width, width, count)
    stride, odd_bytes = divmod(samples.strides[0], samples.itemsize)
    if 0 < stride < width and not odd_bytes and samples[0].flags.c_contiguous:
        # Overlapping windows, as from sliding_window_view: take the series beneath them.
        span = np.lib.stride_tricks.as_strided(
            samples, ((count - 1) * stride + width,), (samples.itemsize,), writeable=False
        )
        return Items(converted(span, dtype), None, stride, width, count)
    return Items(converted(samples, dtype), None, width, width, count)


def require_finite(name: str, items: Items, shape: Shape, first: int = 0) -> None:
    """Names the first bad value of any item. `first` is the first item's number."""
    values = items.values.reshape(-1)
    if np.isfinite(np.einsum("i->", values)):  # one pass, with no array made
        return
    bad = np.append(np.flatnonzero(~np.isfinite(values)), np.iinfo(np.int64).max)
    starts = np.arange(items.length) * items.stride if items.starts is None else items.starts
    distance = bad[np.searchsorted(bad, starts)] - starts
    touched = np.flatnonzero(distance < items.width)
    if touched.size:
        item = touched[0]
        place = ", ".join(map(str, (first + item, *np.unravel_index(distance[item], shape or 1))))
        nan = np.isnan(values[starts[item] + distance[item]])
        fault = "NaN" if nan else f"infinite, or too large for {values.dtype}"
        raise InputError(f"{name}[{place}] is {fault}")


def finite_items(name: str, samples: Samples, dtype: np.dtype[Any]) -> Items:
    items = items_of(samples, dtype)
    require_finite(name, items, samples.shape[1:])
    return items
