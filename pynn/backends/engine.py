"""The seam: what every engine does with a program."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from pynn._util.types import Array, Shape
from pynn.backends.definitions import UpdateRule
from pynn.backends.program import Objective, Program


class Items(NamedTuple):
    """Runs of `width` values in a contiguous array. A sample is one item, or several in a row."""

    values: Array
    starts: Array | None  # int64; None: item i starts at i * stride
    stride: int
    width: int
    length: int


# Takes a batch's outputs, (samples, *output shape), which it must not keep, and each sample's first
# item. Returns the batch's loss and its gradient by the outputs. What it raises ends the call.
BatchLoss = Callable[[Array, Array], tuple[float, Array]]


class Task(NamedTuple):
    """A loss on some data.

    The targets lie end to end, an item for each of x's, in rows of `objective.target_width`. A
    CUSTOM loss has none here: `batch_loss` knows them, and sees to any warm-up and weights.
    """

    program: Program
    objective: Objective
    x: Items
    y: Items | None
    batch_loss: BatchLoss | None = None

    @property
    def samples(self) -> int:
        return self.x.length * self.x.width // self.program.input_size

    @property
    def first_items(self) -> Array:
        """Of each sample, where they lie end to end."""
        return np.arange(self.samples, dtype=np.int64) * (self.program.input_size // self.x.width)


class Updates(NamedTuple):
    """One update for each batch of `order`, of which the last may be short."""

    order: Array  # each sample's first item, int64
    rates: Array  # each update's step size, in the weights' type
    seeds: Array  # and its dropout seed, uint32
    rule: UpdateRule


# Work that may still be going on. Calling it waits, and gives the loss of each batch and, if they
# were asked for, the outputs.
Pending = Callable[[], tuple[Array, Array | None]]
# A batch whose update leaves a weight that is not finite reports a loss of NaN.
Trainer = Callable[[Updates], Pending]
# Takes the starting state, (samples, state size) or None.
Scorer = Callable[[Array | None], Pending]
# Takes an input and any state, which it moves on. It returns None, with nothing changed, unless the
# input is an array of the right shape and type, and both it and the output are finite.
Shortcut = Callable[[Any, Array | None], Array | None]


class Derivatives(NamedTuple):
    loss: float
    weights: Array  # those of a tensor that is not trainable mean nothing
    inputs: Array | None
    state: Array | None


class Engine(Protocol):
    """One model's weights and optimiser moments on one device."""

    call_cost: int  # the multiply-adds that one call should stay within, so that Ctrl-C is heard
    filling_batch: int  # from here a recurrent layer trains in other kernels; 0 if it never does

    def read(self) -> Array:
        """(3, parameters): the weights and two moments. It may be a view: do not change it."""

    def write(self, values: Array) -> None:
        """Replaces the first rows of what `read` gives."""

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that brings back today's weights and moments."""

    def predict(self, program: Program, x: Items, outputs: Array, state: Array | None) -> bool:
        """Fills `outputs` and moves `state` on. Returns whether inputs and outputs were finite."""

    def shortcut(self, program: Program, given: Shape, returned: Shape) -> Shortcut:
        """`predict` for one small shape of array, as directly as the engine can.

        Only a stream's row, which has one axis, comes with a state.
        """

    def trainer(self, task: Task, batch: int, keep_outputs: bool) -> Trainer:
        """Places the task's data on the device, for as long as the result lives."""

    def scorer(self, task: Task, keep_outputs: bool) -> Scorer:
        """Likewise, for the loss of all the samples as one batch."""

    def differentiate(
        self, task: Task, state: Array | None, seed: int, with_inputs: bool
    ) -> Derivatives:
        """The gradient of all the samples as one batch, the state's too if one is given."""
