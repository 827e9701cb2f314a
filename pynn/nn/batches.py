"""The three ways of drawing batches: by epochs, at random, and as runs of consecutive rows."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pynn._util.checks import number, whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.types import Array
from pynn.nn.losses import Loss
from pynn.nn.samples import Samples, as_array, as_samples
from pynn.nn.sharing import shareable
from pynn.nn.tasks import Examples

if TYPE_CHECKING:
    from pynn.nn.model import Model

# Fits that count updates validate, and check for divergence, after each stretch of this many.
UPDATES_AN_EPOCH = 50


class Batches(NamedTuple):
    """What one fit trains on. An epoch is an array of samples, each named by its first item."""

    examples: Examples
    size: int
    epochs: Iterator[Array]
    updates: int
    epoch_count: int
    loss_by_update: bool = False
    recent_rows: Samples | None = None  # of runs: the rows that warm the state for validation


def by_epochs(
    model: Model, examples: Examples, epochs: int, batch_size: int, shuffle: bool
) -> Batches:
    count, size = examples.task.samples, whole_number("batch_size", batch_size)
    draw: Callable[[int], Array] = model.rng.permutation if shuffle else np.arange
    orders = (np.asarray(draw(count), np.int64) for _ in range(epochs))
    return Batches(examples, min(size, count), orders, epochs * -(-count // size), epochs)


def at_random(model: Model, examples: Examples, updates: int, batch_size: int) -> Batches:
    count = examples.task.samples
    size = _cut(whole_number("batch_size", batch_size), count)
    return _counted(examples, size, updates, lambda: model.rng.choice(count, size, replace=False))


def in_runs(
    model: Model,
    loss: Loss,
    data: tuple[Any, Any, Any],
    updates: int,
    batch_size: int,
    warm_up: int,
    depth: int | None,
    streams: int,
) -> Batches:
    rows, size = as_samples("rows", data[0]), whole_number("batch_size", batch_size)
    streams = whole_number("streams", streams, most=size)
    if len(rows) <= whole_number("warm_up", warm_up, least=0):
        raise InputError(f"warm_up={warm_up} leaves none of the {len(rows)} rows to train on")
    steps = _cut(warm_up + size // streams, len(rows))
    examples = Examples(
        model, loss, rows, *data[1:], training=True, steps=steps, warm_up=warm_up, depth=depth
    )
    starts = len(rows) - steps + 1
    batches = _counted(examples, streams, updates, lambda: model.rng.integers(starts, size=streams))
    return batches._replace(recent_rows=rows[-steps:])


@shareable
def split_off(share: float, x: Any, y: Any, sample_weight: Any) -> list[tuple[Any, ...]]:
    """The first samples and the last `share` of them, each as (x, y, sample_weight)."""
    named = {"x": x, "y": y, "sample_weight": sample_weight}
    data = {name: as_samples(name, each) for name, each in named.items() if each is not None}
    count = len(data.get("x", ()))
    for name, each in data.items():
        if len(each) != count:
            raise InputError(f"{name} has {len(each)} samples, but x has {count}")
    cut = int(count * (1 - number("validation_split", share, below=1)))
    if not 0 < cut < count:
        raise InputError(f"validation_split={share} leaves one side of {count} samples empty")
    return [
        tuple(data[name][part] if name in data else None for name in named)
        for part in (slice(cut), slice(cut, None))
    ]


@shareable
def weights_by_class(class_weight: Mapping[int, float], y: Any, sample_weight: Any) -> Array:
    """A weight for each row of targets, which are class numbers or one-hot. The default is 1."""
    if sample_weight is not None:
        raise InputError("give class_weight or sample_weight, not both")
    if not isinstance(class_weight, Mapping):
        raise InputTypeError(f"class_weight must map classes to weights, not {class_weight!r}")
    classes = as_array("y", y)
    if classes.ndim > 1:
        classes = classes.argmax(-1) if classes.shape[-1] > 1 else classes[..., 0]
    weights, classes = np.ones(classes.shape), np.round(classes.astype(float))
    for label, weight in class_weight.items():
        if not isinstance(label, Real | np.bool_):
            raise InputTypeError(f"each class in class_weight must be a number, not {label!r}")
        weights[classes == label] = number("each weight in class_weight", weight)
    return weights


def _counted(examples: Examples, size: int, updates: int, draw: Callable[[], Array]) -> Batches:
    stretches = range(0, whole_number("updates", updates), UPDATES_AN_EPOCH)
    orders = (
        np.concatenate([draw() for _ in range(min(UPDATES_AN_EPOCH, updates - done))], dtype="i8")
        for done in stretches
    )
    return Batches(examples, size, orders, updates, len(stretches), loss_by_update=True)


def _cut(asked: int, available: int) -> int:
    if asked > available:
        message = f"a block of {asked:,} rows is cut to the {available:,} training rows"
        warnings.warn(message, stacklevel=5)
    return min(asked, available)
