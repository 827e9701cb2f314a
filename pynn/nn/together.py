"""Many models in one call."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import copy
from typing import Any

from pynn import backends
from pynn._util.checks import one_of
from pynn._util.errors import DivergenceError, InputError, InputTypeError
from pynn._util.threads import get_num_threads
from pynn.nn.callbacks import ModelCheckpoint
from pynn.nn.fitting import Fit, progress_bar
from pynn.nn.history import History
from pynn.nn.model import Model
from pynn.nn.sharing import sharing_data


def fit_together(
    models: Sequence[Model],
    x: Any = None,
    y: Any = None,
    *,
    method: str = "fit",
    each: Sequence[Mapping[str, Any]] | None = None,
    **keywords: Any,
) -> list[History]:
    """Fits many models at once, and returns their histories. Each ends as it would alone.

    The keywords are those of `method`: "fit", "fit_batches" or "fit_stateful". `each` holds, for
    each model, any keywords of its own, x and y among them. A model that diverges stops alone, with
    the error in its history's `error`. Each model gets a copy of a callback that several share.
    """
    from concurrent.futures import ThreadPoolExecutor

    prepare = getattr(Model, one_of("method", method, ["fit", "fit_batches", "fit_stateful"]))
    models = _checked_models(models)
    each = [{}] * len(models) if each is None else each
    if len(each) != len(models) or not all(isinstance(own, Mapping) for own in each):
        raise InputError(f"each must hold a dict of keywords for each of the {len(models)} models")
    fits: list[Fit] = []
    with sharing_data():
        for model, own in zip(models, each, strict=True):
            settings = {"x": x, "y": y, **keywords, **own}
            fits.append(
                prepare.__wrapped__(model, settings.pop("x"), settings.pop("y"), **settings)
            )
    _separate_callbacks(fits)
    with ExitStack() as stack:
        shown = any(fit.verbose == 1 for fit in fits)
        bar = stack.enter_context(progress_bar(sum(fit.updates for fit in fits), shown))
        running = {fit: stack.enter_context(closing(fit.epochs(bar))) for fit in fits}
        # Left first, so that the work has ended before a callback restores any weights.
        launch = stack.enter_context(backends.together([model.engine for model in models]))
        # On one thread, shuffling would outlast the work that a GPU has left in its queue.
        pool = stack.enter_context(ThreadPoolExecutor(get_num_threads(), "pynn-shuffle"))
        each_of = pool.map if len(fits) > 1 else map
        list(each_of(Fit.draw_ahead, fits))
        while running:
            if waiting := [fit for fit in list(running) if _advance(fit, running)]:
                launch()
                list(each_of(Fit.draw_ahead, waiting))
    return [fit.history for fit in fits]


def _advance(fit: Fit, running: dict[Fit, Generator[bool]]) -> bool:
    try:
        return next(running[fit])
    except DivergenceError as error:
        fit.history.error = error
    except StopIteration:
        pass
    del running[fit]
    return False


def _checked_models(given: Sequence[Model]) -> list[Model]:
    models = list(given) if isinstance(given, list | tuple) else []
    if not models or not all(isinstance(model, Model) for model in models):
        raise InputTypeError(f"fit_together takes a list of one or more models, not {given!r}")
    if len(set(models)) < len(models):
        raise InputError("a model is in the list twice: give each fit a model of its own")
    if len(devices := {model.device for model in models}) > 1:
        raise InputError(f"the models must share a device, not be on {', '.join(sorted(devices))}")
    return models


def _separate_callbacks(fits: Sequence[Fit]) -> None:
    """A callback keeps one fit's record, and a checkpoint one model's weights."""
    users = Counter(id(callback) for fit in fits for callback in fit.callbacks)
    for fit in fits:
        fit.callbacks = [copy(each) if users[id(each)] > 1 else each for each in fit.callbacks]
        fit.optimizer = copy(fit.optimizer)
    paths = Counter(
        each.filepath for fit in fits for each in fit.callbacks if isinstance(each, ModelCheckpoint)
    )
    if shared := [path for path, count in paths.items() if count > 1]:
        raise InputError(f"several models would be saved to {shared[0]}: give each its own file")
