"""Checked data under a loss: what an engine trains on or scores."""

from collections.abc import Iterable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pynn._util.checks import whole_number
from pynn._util.errors import InputError
from pynn._util.types import Array, Shape
from pynn.backends.engine import Items, Pending, Scorer, Task
from pynn.backends.program import INPUT, Objective, Program
from pynn.nn.inference import run_rows, run_samples
from pynn.nn.losses import BatchLoss, Loss
from pynn.nn.metrics import Metric
from pynn.nn.samples import Samples, Windows, as_array, as_samples, converted, finite_items
from pynn.nn.sharing import shareable

if TYPE_CHECKING:
    from pynn.nn.model import Model


class Examples:
    """Inputs, targets and any sample weights. With `steps`, a sample is a run of so many rows."""

    def __init__(
        self,
        model: Model,
        loss: Loss,
        x: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        training: bool = False,
        steps: int | None = None,
        warm_up: int = 0,
        depth: int | None = None,
        prefix: str = "",
    ) -> None:
        x_name, y_name = (prefix + name for name in (("rows", "targets") if steps else "xy"))
        self._model, self.loss, self._steps = model, loss, steps
        self._x = shareable(as_samples)(x_name, x)
        shape = (steps, *self._x.shape[1:]) if steps else self._x.shape[1:]
        program, objective = loss.attach(model.graph.program(shape, training, bool(steps)))
        warm_up = whole_number("warm_up", warm_up, least=0)
        if warm_up and len(program.output_shape) < 2:
            raise InputError("warm_up needs an output for each step: set return_sequences=True")
        if warm_up >= program.output_shape[0]:
            raise InputError(f"warm_up={warm_up} leaves none of {program.output_shape[0]} steps")
        objective = objective._replace(
            warm_up=warm_up,
            depth=0 if depth is None else whole_number("depth", depth),
            weighted=sample_weight is not None,
        )
        outputs = (len(self._x), *program.output_shape[bool(steps) :])
        self._y = _checked_targets(y_name, y, loss, outputs, model.array_dtype)
        inputs = shareable(finite_items)(x_name, self._x, model.array_dtype)
        self.task = task_of(program, objective, inputs, loss, self._y, sample_weight)

    def scorer(self, keep_outputs: bool) -> Scorer:
        """A long job goes forward in pieces, and then only its outputs are scored."""
        model, task = self._model, self.task
        if task.samples * task.program.cost <= 2 * model.engine.call_cost:
            return model.engine.scorer(task, keep_outputs)
        shape = task.program.output_shape
        identity = Program([], INPUT, task.program.tensors, shape, shape, 0)

        def score(state: Array | None) -> Pending:
            def wait() -> tuple[Array, Array | None]:
                try:
                    outputs = self._outputs(state)
                except InputError:  # the inputs are finite, so an output overflowed
                    return np.array([np.nan]), None
                width = outputs.size // task.x.length
                items = Items(outputs, None, width, width, task.x.length)
                scorer = model.engine.scorer(task._replace(program=identity, x=items), False)
                return scorer(None)()[0], outputs

            return wait

        return score

    def _outputs(self, state: Array | None) -> Array:
        if state is None:
            return run_samples(self._model, self.task.program, self._x)
        return run_rows(self._model, self._x, state, lambda p: self.loss.attach(p)[0])[None]

    def measure(
        self, metrics: Iterable[Metric], outputs: Array | None, order: Array | None = None
    ) -> dict[str, float]:
        """Scores the outputs of the samples in `order`, or of all."""
        if outputs is None:
            return {}
        objective = self.task.objective
        order = self.task.first_items if order is None else order
        y_true = _targets_of(self._y, order, self._steps)[:, objective.warm_up :]
        y_pred = self.loss.model_outputs(outputs[:, objective.warm_up :], objective)
        return {
            metric.name: float(np.mean(metric.under(self.loss)(y_true, y_pred), dtype=float))
            for metric in metrics
        }


def task_of(
    program: Program,
    objective: Objective,
    x: Items,
    loss: Loss,
    y: Samples,
    sample_weight: Any = None,
) -> Task:
    """`y` has the targets of each of x's items."""
    if not isinstance(loss, BatchLoss):
        rows = np.asarray(y) if sample_weight is None else _with_weights(y, sample_weight)
        width = prod(rows.shape[1:])
        return Task(program, objective, x, Items(rows, None, width, width, len(rows)))
    if sample_weight is not None:
        raise InputError("a loss of the whole batch takes no sample weights: put them in y")
    steps = program.input_size // x.width if program.input_size != x.width else None
    scored = np.s_[:, objective.warm_up :]

    def batch_loss(outputs: Array, first_items: Array) -> tuple[float, Array]:
        targets, gradient = _targets_of(y, first_items, steps), np.zeros_like(outputs)
        value, gradient[scored] = loss(targets[scored], outputs[scored])
        return value, gradient

    return Task(program, objective, x, None, batch_loss)


def _targets_of(y: Samples, first_items: Array, steps: int | None) -> Array:
    return np.asarray(y[first_items[:, None] + np.arange(steps) if steps else first_items])


@shareable
def _checked_targets(
    name: str, y: Any, loss: Loss, outputs: Shape, dtype: np.dtype[Any]
) -> Samples:
    if isinstance(y, Windows) and isinstance(loss, BatchLoss):
        loss.shaped(name, np.broadcast_to(0, y.shape), outputs)
        finite_items(name, y, dtype)
        return y  # a batch's windows are cut when it is scored
    targets = converted(loss.shaped(name, as_array(name, y), outputs), dtype)
    finite_items(name, targets, dtype)
    loss.check_targets(targets, outputs[-1])
    return targets


@shareable
def _with_weights(y: Samples, sample_weight: Any) -> Array:
    targets, weights = np.asarray(y), as_array("sample_weight", sample_weight)
    rows = targets.shape[:-1]
    if weights.shape not in (rows[:1], (rows[0], 1), rows, (*rows, 1)):
        shapes = " or ".join(map(str, dict.fromkeys((rows[:1], rows))))
        raise InputError(f"sample_weight must have shape {shapes}, not {weights.shape}")
    weights = finite_items("sample_weight", weights, targets.dtype).values
    if weights.min() < 0:
        raise InputError(f"sample_weight must not be negative, as {weights.min():g} is")
    column = np.broadcast_to(weights.reshape(rows[0], -1), (rows[0], prod(rows[1:])))
    return np.concatenate([targets, column.reshape(*rows, 1)], -1)
