"""The training loop: epochs, validation, callbacks and recovery, for one model or many."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from pynn._util.errors import DivergenceError, InputError, InputTypeError
from pynn._util.types import Array
from pynn.backends.engine import Pending, Trainer, Updates
from pynn.nn.batches import Batches
from pynn.nn.callbacks import Callback, EarlyStopping, Logs, overrides
from pynn.nn.datasets import Dataset, unpacked
from pynn.nn.history import History
from pynn.nn.inference import run_rows
from pynn.nn.metrics import MetricLike, as_metrics
from pynn.nn.optimizers import OptimizerLike, as_optimizer
from pynn.nn.samples import Samples, as_samples
from pynn.nn.tasks import Examples

if TYPE_CHECKING:
    from pynn.nn.model import Model

MOST_UPDATES_A_CALL = 4096
# An epoch's order, and the state in which drawing it leaves the model's generator.
Upcoming = tuple[Array | None, Mapping[str, Any]]


class FitOptions(TypedDict, total=False):
    """What every kind of fit takes beside Keras's arguments."""

    optimizer: OptimizerLike | None
    patience: int | None
    metrics: Sequence[MetricLike] | None
    progress: bool


class Fit:
    """One model's fit, with every argument checked and nothing yet changed."""

    def __init__(
        self,
        model: Model,
        batches: Batches,
        validation_data: Any,
        callbacks: Sequence[Callback] | None,
        verbose: int | str,
        first_epoch: int = 0,
        *,
        optimizer: OptimizerLike | None = None,
        patience: int | None = None,
        metrics: Sequence[MetricLike] | None = None,
        progress: bool = True,
        **unknown: object,
    ) -> None:
        if unknown:
            raise InputTypeError(f"pynn's fits take no keyword {', '.join(map(repr, unknown))}")
        if not any(tensor.trainable for tensor in model.graph.tensors):
            raise InputError("the model has no weights to train")
        if verbose not in ("auto", 0, 1, 2):
            raise InputError(f"verbose must be 0, 1, 2 or 'auto', not {verbose!r}")
        self.model, self.history = model, History()
        self.updates = batches.updates
        self.verbose = int(bool(progress)) if verbose == "auto" else int(verbose)
        self._batches, self._first_epoch = batches, first_epoch
        self._upcoming: Upcoming | None = None
        self._validation = self._checked_validation(validation_data)
        self.optimizer = model.optimizer if optimizer is None else as_optimizer(optimizer)
        self._metrics = model.metrics if metrics is None else as_metrics(metrics)
        listed = callbacks if isinstance(callbacks, list | tuple) else [callbacks] * bool(callbacks)
        self.callbacks: list[Any] = list(listed)
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise InputTypeError(f"callbacks must derive from pynn.Callback, not {callback!r}")
        if patience is not None:
            if self._validation is None:
                raise InputError("patience needs validation_data: it watches the validation loss")
            self.callbacks.append(EarlyStopping(patience=patience, restore_best_weights=True))

    def run(self) -> History:
        with progress_bar(self.updates, self.verbose == 1) as bar:
            for _ in self.epochs(bar):
                pass
        return self.history

    def epochs(self, bar: Any) -> Generator[bool]:
        """Pauses with True when work is queued that it next waits for, and with False otherwise.

        The history fills as it goes, so that an interrupted fit leaves its record.
        """
        model = self.model
        model.use_optimizer(self.optimizer)
        model.loss, model.history = self._batches.examples.loss, self.history
        model.stop_training, self._first_update = False, model.updates
        self._params = {
            "epochs": self._first_epoch + self._batches.epoch_count,
            "steps": self.updates // max(1, self._batches.epoch_count),
            "verbose": self.verbose,
            "metrics": self._metrics,
        }
        self._logs: Logs = {}
        self._notify("on_train_begin", {})
        try:
            try:
                yield from self._epochs(bar)
            finally:
                self._notify("on_train_end", self._logs)
        except DivergenceError as error:  # only now is it known what the callbacks restored
            raise DivergenceError(
                f"{error}. The model is back at update {model.updates - self._first_update}. "
                "Lower the learning rate, clip the gradient or scale the data."
            ) from None

    def _epochs(self, bar: Any) -> Iterator[bool]:
        model, batches, validation = self.model, self._batches, self._validation
        keep_outputs = bool(self._metrics)
        trainer = model.engine.trainer(batches.examples.task, batches.size, keep_outputs)
        scorer = validation and validation.scorer(keep_outputs)
        for epoch in range(self._first_epoch, self._first_epoch + batches.epoch_count):
            order, model.rng.bit_generator.state = self.draw_ahead()
            assert order is not None
            self._upcoming = None
            self._notify("on_epoch_begin", epoch, {})
            restore, before = model.checkpoint(), model.updates
            calls = yield from self._queue_updates(trainer, order, bar)
            state = None
            if validation and batches.recent_rows is not None:
                yield True
                _gathered(calls)
                state = self._warmed_state(batches.recent_rows)
            scoring = scorer and scorer(state)
            yield True
            self.draw_ahead()
            yield False
            losses, outputs = _gathered(calls)
            try:
                logs = self._training_logs(order, losses, outputs, before)
                if validation and scoring:
                    logs |= self._validation_logs(validation, scoring)
            except DivergenceError:
                restore()
                raise
            self._end_epoch(epoch, logs, losses, bar)
            if model.stop_training:
                return
            yield False

    def draw_ahead(self) -> Upcoming:
        """Draws the next epoch's order, once, so that it can be done while a device is at work.

        The generator stays as it was until that epoch starts, so a model saved meanwhile resumes
        alike.
        """
        if self._upcoming is None:
            bits = self.model.rng.bit_generator
            undrawn = bits.state
            self._upcoming = next(self._batches.epochs, None), bits.state
            bits.state = undrawn
        return self._upcoming

    def _queue_updates(
        self, trainer: Trainer, order: Array, bar: Any
    ) -> Generator[bool, None, list[Pending]]:
        model, size, calls = self.model, self._batches.size, []
        one_by_one = any(overrides(callback, "batch") for callback in self.callbacks)
        affordable = model.engine.call_cost // (size * self._batches.examples.task.program.cost)
        span = size * (1 if one_by_one else max(1, min(affordable, MOST_UPDATES_A_CALL)))
        total = 0.0
        for number, first in enumerate(range(0, len(order), span)):
            if one_by_one:
                self._notify("on_train_batch_begin", number, {})
            updates = self._updates(order[first : first + span])
            calls.append(trainer(updates))
            model.updates += len(updates.rates)
            if bar is not None:
                bar.update(len(updates.rates))
            if one_by_one:
                yield True
                result = calls.pop()()
                calls.append(lambda result=result: result)  # type: ignore[misc]
                total += float(result[0][0])
                self._notify("on_train_batch_end", number, {"loss": total / (number + 1)})
                if model.stop_training:
                    break
        return calls

    def _updates(self, order: Array) -> Updates:
        model = self.model
        steps = model.updates + 1 + np.arange(-(-len(order) // self._batches.size))
        rates = model.optimizer.rates(steps).astype(model.array_dtype)
        # Seeds follow from the count of updates, so that a resumed run draws the same masks.
        seeds = (steps * 0x2545F491 + model.seed * 0x9E3779B1 % 2**32).astype(np.uint32)
        return Updates(order, rates, seeds, model.optimizer.rule())

    def _warmed_state(self, rows: Samples) -> Array:
        state = np.zeros((1, self.model.state_size), self.model.array_dtype)
        try:
            run_rows(self.model, rows, state)
        except InputError:  # the rows are finite, so the weights have diverged
            state[:] = np.nan
        return state

    def _training_logs(
        self, order: Array, losses: Array, outputs: Array | None, before: int
    ) -> Logs:
        if not np.isfinite(losses).all():
            update = before - self._first_update + int(np.isfinite(losses).argmin()) + 1
            raise DivergenceError(
                f"training diverged at update {update}: the loss or a weight is not finite"
            )
        size = self._batches.size
        order = order[: len(losses) * size]  # a callback may have cut the epoch short
        loss = (losses.sum() * size - losses[-1] * (len(losses) * size - len(order))) / len(order)
        return {"loss": float(loss)} | self._batches.examples.measure(self._metrics, outputs, order)

    def _validation_logs(self, validation: Examples, scoring: Pending) -> Logs:
        self._notify("on_test_begin", {})
        (loss,), outputs = scoring()
        if not np.isfinite(loss):
            raise DivergenceError("the validation loss is not finite")
        logs = {"loss": float(loss)} | validation.measure(self._metrics, outputs)
        self._notify("on_test_end", logs)
        return {f"val_{name}": value for name, value in logs.items()}

    def _end_epoch(self, epoch: int, logs: Logs, losses: Array, bar: Any) -> None:
        history, scores, self._logs = self.history, dict(logs), logs
        history.epoch.append(epoch)
        for name, value in scores.items():
            by_update = name == "loss" and self._batches.loss_by_update
            history.record(name, *(losses if by_update else [value]))
        if "val_loss" in scores:
            best = history.best_epoch
            if best is None or scores["val_loss"] < history["val_loss"][best]:
                history.best_epoch = len(history.epoch) - 1
        self._notify("on_epoch_end", epoch, logs)
        for name in logs:
            if name not in scores:
                history.record(name, logs[name])
        if self.verbose == 2:
            told = " - ".join(f"{name}: {value:.4g}" for name, value in logs.items())
            print(f"Epoch {epoch + 1}/{self._params['epochs']} - {told}")
        if bar is not None:
            bar.set_postfix(logs, False)

    def _notify(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            callback.model, callback.params = self.model, self._params
            getattr(callback, hook)(*arguments)

    def _checked_validation(self, data: Any) -> Examples | None:
        if data is None:
            return None
        data = unpacked(data, None) if isinstance(data, Dataset) else data
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise InputTypeError("validation_data must be a pair (x, y), or (x, y, sample_weight)")
        x = as_samples("validation x", data[0])
        steps = None if self._batches.recent_rows is None else len(x)
        loss = self._batches.examples.loss
        return Examples(self.model, loss, x, *data[1:], steps=steps, prefix="validation ")


def _gathered(calls: list[Pending]) -> tuple[Array, Array | None]:
    losses, outputs = zip(*(call() for call in calls), strict=True)
    return np.concatenate(losses), None if outputs[0] is None else np.concatenate(outputs)


@contextmanager
def progress_bar(updates: int, shown: bool) -> Iterator[Any]:
    if not shown:
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=updates, unit="update") as bar:
        yield bar
