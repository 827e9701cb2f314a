"""Callbacks, with Keras's names, arguments and rules."""

import math
from annotationlib import Format
from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any, final

from pynn._util.checks import flag, number, one_of, whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.files import PathLike, as_path, check_output
from pynn.nn.history import History

if TYPE_CHECKING:
    from pynn.nn.model import Model

__all__ = [
    "Callback",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ReduceLROnPlateau",
]

Logs = dict[str, float]


class Callback:
    """Override any hook. Set `self.model.stop_training = True` to end the fit.

    A callback with a batch hook makes training return to Python after every update.
    """

    model: Model
    params: dict[str, Any]

    def on_train_begin(self, logs: Logs) -> None: ...

    def on_train_end(self, logs: Logs) -> None:
        """Also called when Ctrl-C or an error ends the fit."""

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        """What is added to `logs` goes into the history."""

    def on_test_begin(self, logs: Logs) -> None: ...

    def on_test_end(self, logs: Logs) -> None: ...

    def on_batch_begin(self, batch: int, logs: Logs) -> None: ...

    def on_batch_end(self, batch: int, logs: Logs) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.on_batch_end(batch, logs)


HOOKS = [name for name in vars(Callback) if name.startswith("on_")]


def overrides(callback: Callback, word: str) -> bool:
    """Whether the callback has a hook of its own with this word in its name."""
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for hook in HOOKS
        if word in hook
    )


@final
class LambdaCallback(Callback):
    """A callback from functions, each given under its hook's name."""

    def __init__(self, **hooks: Callable[..., Any] | None) -> None:
        for name, hook in hooks.items():
            if hook is not None:
                setattr(self, one_of("hook", name, HOOKS), hook)


class Monitor(Callback):
    """Watches one score. Under mode "auto", accuracies should rise and all else fall."""

    def __init__(self, monitor: str, mode: str, min_delta: float, verbose: int) -> None:
        self.monitor, self.verbose = monitor, verbose
        self.mode = one_of("mode", mode, ["auto", "min", "max"])
        self.min_delta = number("min_delta", min_delta)
        self.best: float | None = None

    def _score(self, logs: Logs) -> float:
        if self.monitor not in logs:
            raise InputError(
                f"{type(self).__name__} watches {self.monitor!r}, but this fit gives only "
                f"{', '.join(logs)}: add validation data or the metric, or set monitor"
            )
        return logs[self.monitor]

    def _beats(self, score: float, other: float | None) -> bool:
        name = self.monitor.removeprefix("val_")
        named = (metric.rises for metric in self.params["metrics"] if metric.name == name)
        rises = self.mode == "max" or (self.mode == "auto" and next(named, "acc" in name))
        if other is None or math.isnan(other):
            return True
        return (score - other if rises else other - score) > self.min_delta

    def _say(self, epoch: int, text: str) -> None:
        if self.verbose:
            print(f"Epoch {epoch + 1}: {text}")


@final
class EarlyStopping(Monitor):
    """Stops after `patience` epochs with no better score.

    `restore_best_weights` brings back the optimiser's moments with the weights.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, abs(min_delta), verbose)
        self.patience = whole_number("patience", patience, least=0)
        self.baseline = baseline
        self.restore_best_weights = flag("restore_best_weights", restore_best_weights)
        self.start_from_epoch = whole_number("start_from_epoch", start_from_epoch, least=0)
        self.on_train_begin({})

    def on_train_begin(self, logs: Logs) -> None:
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best = None
        self._restore: Callable[[], None] | None = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        score = self._score(logs)
        if epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self._beats(score, self.best):
            self.best, self.best_epoch = score, epoch
            if self.restore_best_weights:
                self._restore = self.model.checkpoint()
            if self._beats(score, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            self._say(epoch, "early stopping")

    def on_train_end(self, logs: Logs) -> None:
        if self._restore:
            self._restore()
            self._restore = None
            self._say(self.best_epoch, "the best, whose weights are restored")


@final
class ReduceLROnPlateau(Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs with no better score."""

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta, verbose)
        self.factor, self.min_lr = number("factor", factor, below=1), number("min_lr", min_lr)
        self.patience = whole_number("patience", patience, least=0)
        self.cooldown = whole_number("cooldown", cooldown, least=0)

    def on_train_begin(self, logs: Logs) -> None:
        self.best, self.wait, self._cooling = None, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        score = self._score(logs)
        rate = logs["learning_rate"] = self.model.optimizer.learning_rate
        self._cooling = max(0, self._cooling - 1)
        if self._beats(score, self.best):
            self.best, self.wait = score, 0
        elif not self._cooling:
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                rate = max(rate * self.factor, self.min_lr)
                self.model.optimizer = self.model.optimizer.with_learning_rate(rate)
                self.wait, self._cooling = 0, self.cooldown
                self._say(epoch, f"the learning rate falls to {rate:g}")


@final
class LearningRateScheduler(Callback):
    """Sets each epoch's learning rate to `schedule(epoch, rate)` or `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        if not callable(schedule):
            raise InputTypeError(f"schedule must be a function of the epoch, not {schedule!r}")
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        arguments = (epoch, self.model.optimizer.learning_rate)
        # The user's annotations may name types that only a type checker imports.
        taken = signature(self.schedule, annotation_format=Format.STRING).parameters
        rate = self.schedule(*arguments[: len(taken)])
        self.model.optimizer = self.model.optimizer.with_learning_rate(rate)
        if self.verbose:
            print(f"Epoch {epoch + 1}: the learning rate is {rate:g}")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["learning_rate"] = self.model.optimizer.learning_rate


@final
class ModelCheckpoint(Monitor):
    """Saves the model after each epoch. `filepath` may hold fields: "{epoch}-{val_loss:.2f}".

    `pynn.load` and `load_weights` both read the file, with or without `save_weights_only`.
    """

    def __init__(
        self,
        filepath: PathLike,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str = "epoch",
        initial_value_threshold: float | None = None,
    ) -> None:
        super().__init__(monitor, mode, 0, verbose)
        one_of("save_freq", save_freq, ["epoch"])
        self.filepath, self.best = str(as_path(filepath)), initial_value_threshold
        self.save_best_only = flag("save_best_only", save_best_only)
        self.save_weights_only = flag("save_weights_only", save_weights_only)

    def on_train_begin(self, logs: Logs) -> None:
        if "{" not in self.filepath:
            check_output(self._path({}), "model")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only:
            if not self._beats(score := self._score(logs), self.best):
                return
            self.best = score
        path = self._path({**logs, "epoch": epoch + 1})
        self.model.save(path)
        self._say(epoch, f"saved to {path}")

    def _path(self, fields: Logs) -> PathLike:
        try:
            path = as_path(self.filepath.format(**fields))
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(
                f"cannot fill in {self.filepath} from {', '.join(fields)}: {error}"
            ) from None
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
