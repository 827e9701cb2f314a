"""Keras's `timeseries_dataset_from_array`, on windows that store each row once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pynn._util.checks import flag, whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import Array
from pynn.nn.samples import Windows, as_array, as_samples


@dataclass(frozen=True)
class Dataset:
    """Windows with their targets, for `fit`, `evaluate` and `predict`. It iterates in order."""

    x: Windows
    y: Array | None
    batch_size: int
    shuffle: bool  # in `fit`

    def __len__(self) -> int:
        return -(-len(self.x) // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self.x), self.batch_size):
            part = slice(first, first + self.batch_size)
            x = np.asarray(self.x[part])
            yield x if self.y is None else (x, self.y[part])

    def take(self, count: int) -> Dataset:
        part = slice(whole_number("count", count) * self.batch_size)
        return replace(self, x=self.x[part], y=None if self.y is None else self.y[part])


def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
) -> Dataset:
    """`targets[i]` belongs to the window that starts at row i. The model's seed shuffles."""
    part, rate = slice(start_index, end_index), whole_number("sampling_rate", sampling_rate)
    rows = as_array("data", data)[part]
    y = None if targets is None else np.asarray(as_samples("targets", targets))[part]
    span = (whole_number("sequence_length", sequence_length) - 1) * rate + 1
    if len(rows) < span:
        raise InputError(f"{len(rows)} rows are too few for a window that spans {span}")
    count = min(len(rows) - span + 1, len(rows if y is None else y))
    starts = np.arange(0, count, whole_number("sequence_stride", sequence_stride))
    # With every rate-th row put side by side, a window's rows are consecutive.
    order = np.argsort(np.arange(len(rows)) % rate, kind="stable")
    x = Windows(rows[order], sequence_length, np.argsort(order)[starts])
    size = whole_number("batch_size", batch_size)
    return Dataset(x, None if y is None else y[starts], size, flag("shuffle", shuffle))


def unpacked(x: Any, y: Any) -> tuple[Any, Any]:
    """Inputs and targets, given apart or as one dataset."""
    if isinstance(x, Dataset) and y is None:
        x, y = x.x, x.y
    if y is None:
        raise InputTypeError(
            "the targets are missing: give x and y as arrays, or one dataset with targets from "
            "pynn.utils.timeseries_dataset_from_array"
        )
    return x, y
