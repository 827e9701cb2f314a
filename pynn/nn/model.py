"""A model: a graph of layers, its weights on a device, and where its training stands."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Unpack
from weakref import WeakKeyDictionary

import numpy as np

from pynn._util.checks import whole_number
from pynn._util.errors import InputError, InputTypeError
from pynn._util.files import PathLike
from pynn._util.threads import get_num_threads
from pynn._util.types import Array, OpenShape, Shape
from pynn.backends import create_engine
from pynn.backends.engine import Shortcut
from pynn.nn import batches
from pynn.nn.callbacks import Callback
from pynn.nn.datasets import Dataset, unpacked
from pynn.nn.fitting import Fit, FitOptions
from pynn.nn.graph import Call, LayerGraph, traced
from pynn.nn.history import History
from pynn.nn.inference import run_samples
from pynn.nn.layers import Layer, from_config
from pynn.nn.losses import Loss, LossLike, MeanSquaredError, as_loss
from pynn.nn.metrics import BUILT_IN_METRICS, Metric, MetricLike, as_metrics
from pynn.nn.optimizers import Adam, Optimizer, OptimizerLike, as_optimizer
from pynn.nn.samples import as_array, as_samples, converted
from pynn.nn.streaming import Stream
from pynn.nn.symbols import Symbol
from pynn.nn.tasks import Examples
from pynn.nn.utils import draw_seed

DTYPES = {"float32": np.float32, "float64": np.float64, "mixed_bfloat16": np.float32}
SHORTCUT_COST = 1 << 27  # below this, the way through Python would be a visible part of a call
KEPT_SHORTCUTS = 8
_first_outputs: WeakKeyDictionary[Symbol, int] = WeakKeyDictionary()


def _running[**P](
    prepare: Callable[Concatenate[Model, P], Fit],
) -> Callable[Concatenate[Model, P], History]:
    """Makes a method run the fit that it prepares. `fit_together` prepares many, then runs them."""

    @wraps(prepare)
    def run(model: Model, /, *arguments: P.args, **keywords: P.kwargs) -> History:
        return prepare(model, *arguments, **keywords).run()

    return run


class Model:
    """The layers between one `Input` and one output, with weights laid out as in Keras.

    In every fit, `loss` and `optimizer` default to the last ones used or compiled: at first "mse"
    and Adam().
    """

    graph: LayerGraph

    def __init__(
        self,
        inputs: Symbol | Sequence[Symbol],
        outputs: Symbol | Sequence[Symbol],
        *,
        name: str | None = None,
        seed: int | None = None,
        dtype: Any = "float32",
        device: str = "cpu",
    ) -> None:
        self._configure(name, seed, dtype, device)
        result = _only("output", outputs)
        self._build(LayerGraph.between(_only("input", inputs), result))
        _warn_of_unshared_weights(result)

    def _configure(self, name: str | None, seed: int | None, dtype: Any, device: str) -> None:
        if dtype not in (*DTYPES, np.float32, np.float64):
            raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
        self.name, self.device = name, device
        self.dtype: str = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        self.array_dtype: np.dtype[Any] = np.dtype(DTYPES[self.dtype])
        self.seed = whole_number("seed", draw_seed() if seed is None else seed, 0, 2**64 - 1)
        self.optimizer: Optimizer = Adam()
        self.loss: Loss = MeanSquaredError()
        self.metrics: list[Metric] = []
        self.history, self.stop_training = History(), False
        self._shortcuts: dict[tuple[Shape, int], Shortcut] = {}

    def _build(self, graph: LayerGraph, values: Array | None = None) -> None:
        """`values` is the weights and the optimiser's two moments; by default, fresh ones."""
        self.rng = np.random.default_rng(self.seed)
        if values is None:
            values = np.zeros((3, graph.parameter_count), self.array_dtype)
            values[0] = graph.initial_weights(self.rng)
        if values.shape != (3, graph.parameter_count):
            raise InputError("the stored weights do not fit the stored layers")
        values = values.astype(self.array_dtype, copy=False)
        self.engine = create_engine(self.device, values, self.dtype == "mixed_bfloat16")
        self.graph, self.updates = graph, 0

    @property
    def layers(self) -> list[Layer]:
        return list(self.graph.layers)

    @property
    def input_shape(self) -> OpenShape:
        return self.graph.input_shape

    @property
    def output_shape(self) -> OpenShape:
        return self.graph.output_shape

    @property
    def state_size(self) -> int:
        return self.graph.state_size

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", *(metric.name for metric in self.metrics)]

    def output_shape_for(self, shape: Shape, stream: bool = False) -> Shape:
        return self.graph.program(shape, False, stream).output_shape

    def compile(
        self,
        optimizer: OptimizerLike = "rmsprop",
        loss: LossLike | None = None,
        loss_weights: None = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        run_eagerly: bool = False,
        jit_compile: bool | str = "auto",
    ) -> None:
        """Sets what later fits use, and starts the optimiser afresh. The last two do nothing."""
        if loss_weights is not None:
            raise InputError("a pynn model has one output, so no loss_weights; name metrics=")
        chosen = as_optimizer(optimizer), self._loss(loss), as_metrics(metrics)
        self.optimizer, self.loss, self.metrics = chosen
        self._forget_moments()

    @_running
    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = 32,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: tuple[Any, ...] | Dataset | None = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        *,
        loss: LossLike | None = None,
        **options: Unpack[FitOptions],
    ) -> Fit:
        """Trains by epochs, and returns one value an epoch for each score.

        `validation_split` holds out the last samples. With `patience`, it stops after that many
        epochs with no better validation loss, and always ends on the best epoch's weights.
        """
        first = whole_number("initial_epoch", initial_epoch, 0, whole_number("epochs", epochs))
        if isinstance(x, Dataset):
            batch_size, shuffle = x.batch_size, x.shuffle
        x, y = unpacked(x, y)
        if validation_split and validation_data is None:
            parts = batches.split_off(validation_split, x, y, sample_weight)
            (x, y, sample_weight), validation_data = parts
        if class_weight is not None:
            sample_weight = batches.weights_by_class(class_weight, y, sample_weight)
        examples = Examples(self._ready(x), self._loss(loss), x, y, sample_weight, training=True)
        size = 32 if batch_size is None else batch_size
        drawn = batches.by_epochs(self, examples, epochs - first, size, shuffle)
        return Fit(self, drawn, validation_data, callbacks, verbose, first, **options)

    @_running
    def fit_batches(
        self,
        x: Any,
        y: Any,
        *,
        updates: int,
        batch_size: int = 32,
        loss: LossLike | None = None,
        sample_weight: Any = None,
        validation_data: tuple[Any, ...] | None = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: int | str = "auto",
        **options: Unpack[FitOptions],
    ) -> Fit:
        """Draws each batch at random. "loss" has a value an update, and other scores one for 50."""
        examples = Examples(self._ready(x), self._loss(loss), x, y, sample_weight, training=True)
        drawn = batches.at_random(self, examples, updates, batch_size)
        return Fit(self, drawn, validation_data, callbacks, verbose, **options)

    @_running
    def fit_stateful(
        self,
        rows: Any,
        targets: Any,
        *,
        updates: int = 1000,
        batch_size: int = 10_000,
        warm_up: int = 10,
        depth: int | None = 5,
        streams: int = 1,
        loss: LossLike | None = None,
        sample_weight: Any = None,
        validation_data: tuple[Any, ...] | None = None,
        callbacks: Sequence[Callback] | None = None,
        verbose: int | str = "auto",
        **options: Unpack[FitOptions],
    ) -> Fit:
        """Trains on runs of consecutive rows, and keeps a history as `fit_batches` does.

        For each update, each of `streams` runs starts afresh at a random row, takes `warm_up` rows
        with no loss, then `batch_size // streams` rows whose losses flow `depth` steps back.
        Validation rows follow the training rows, the last run of which warms the state.
        """
        data, sizes = (rows, targets, sample_weight), (updates, batch_size, warm_up, depth, streams)
        drawn = batches.in_runs(self, self._loss(loss), data, *sizes)
        return Fit(self, drawn, validation_data, callbacks, verbose, **options)

    def predict(self, x: Any, batch_size: int | None = None, verbose: int | str = "auto") -> Array:
        """The outputs for (samples, *input_shape). It is safe to call from several threads.

        Keras's `batch_size` and `verbose` change nothing, here and in `evaluate`.
        """
        if type(x) is np.ndarray and (run := self._shortcuts.get((x.shape, get_num_threads()))):
            outputs = run(x, None)
            if outputs is not None:
                return outputs
        samples = as_samples("x", x.x if isinstance(x, Dataset) else x)
        program = self._ready(samples).graph.program(samples.shape[1:])
        outputs = run_samples(self, program, samples)
        key = (samples.shape, get_num_threads())
        if len(samples) * program.cost < SHORTCUT_COST and key not in self._shortcuts:
            if len(self._shortcuts) >= KEPT_SHORTCUTS:
                self._shortcuts = {}
            self._shortcuts[key] = self.engine.shortcut(program, samples.shape, outputs.shape)
        return outputs

    def __call__(self, x: Any, training: bool | None = False) -> Array:
        if isinstance(x, Symbol) or training:
            raise InputTypeError(
                "a model is called on data, to predict. To use it inside another, call its layers"
            )
        return self.predict(x)

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        *,
        loss: LossLike | None = None,
        return_dict: bool = False,
    ) -> Any:
        """The mean loss with its penalties; if metrics were compiled, a list of it and them."""
        x, y = unpacked(x, y)
        examples = Examples(self._ready(x), self._loss(loss), x, y, sample_weight)
        (value,), outputs = examples.scorer(bool(self.metrics))(None)()
        if not np.isfinite(value):
            self.predict(x)  # names the sample, if it is an output that overflows
            raise InputError("the loss is not finite: scale the targets")
        scores = {"loss": float(value)} | examples.measure(self.metrics, outputs)
        if return_dict:
            return scores
        return list(scores.values()) if self.metrics else scores["loss"]

    def loss_and_gradients(
        self,
        x: Any,
        y: Any,
        *,
        loss: LossLike | None = None,
        warm_up: int = 0,
        depth: int | None = None,
    ) -> tuple[float, list[Array]]:
        """The loss that `evaluate` gives, and its gradients in `get_weights` order."""
        task = Examples(self._ready(x), self._loss(loss), x, y, warm_up=warm_up, depth=depth).task
        found = self.engine.differentiate(task, None, 0, False)
        return found.loss, [
            each.view(found.weights) * each.trainable for each in self.graph.listed_tensors
        ]

    def stream(self) -> Stream:
        """A fresh stream. A model that cannot take one row at a time raises ValueError."""
        return Stream(self)

    def stream_obstacle(self) -> str | None:
        return self.graph.stream_obstacle()

    def get_weights(self) -> list[Array]:
        flat = self.engine.read()[0].copy()
        return [tensor.view(flat) for tensor in self.graph.listed_tensors]

    def set_weights(self, arrays: Iterable[Any]) -> None:
        """Sets all the weights or, on an error, none."""
        tensors, arrays = self.graph.listed_tensors, list(arrays)
        if len(arrays) != len(tensors):
            raise InputError(f"the model has {len(tensors)} weight arrays, not {len(arrays)}")
        flat = np.empty(self.count_params(), self.array_dtype)
        for tensor, given in zip(tensors, arrays, strict=True):
            array = converted(as_array(tensor.name, given), flat.dtype)
            if array.shape != tensor.shape:
                raise InputError(f"{tensor.name} has shape {tensor.shape}, not {array.shape}")
            if not np.isfinite(array).all():
                raise InputError(f"{tensor.name} holds a value that is NaN or infinite")
            tensor.view(flat)[...] = array
        self.engine.write(flat[None])

    def count_params(self) -> int:
        return self.graph.parameter_count

    def digest(self) -> str:
        """A fingerprint of the weights and their shapes."""
        import hashlib

        shapes = str([tensor.shape for tensor in self.graph.tensors]).encode()
        return hashlib.sha256(shapes + self.engine.read()[0].tobytes()).hexdigest()

    def summary(self) -> None:
        """Prints each layer's output shape, parameter count and, in a graph, inputs."""
        print(self.graph.summary())

    def save(self, path: PathLike) -> None:
        """Writes the layers, weights, optimiser and random state to one file, atomically."""
        from pynn.nn import storage

        storage.save(path, [self])

    save_weights = save

    def load_weights(self, path: PathLike) -> None:
        """Takes the weights, and nothing else, from a saved model with the same layers."""
        from pynn.nn import storage

        self.set_weights(storage.load_model(path).get_weights())

    def get_config(self) -> dict[str, Any]:
        """As JSON data, the layers and how they are joined."""
        layers = [layer.get_config() for layer in self.graph.layers]
        calls = [call._asdict() for call in self.graph.calls]
        return {"layers": layers, "input_shape": self.input_shape, "calls": calls}

    @staticmethod
    def from_config(
        config: Mapping[str, Any],
        *,
        seed: int | None = None,
        dtype: Any = "float32",
        device: str = "cpu",
    ) -> Model:
        """A model with fresh weights."""
        model = _blank(config)
        model._configure(None, seed, dtype, device)
        model._build(graph_of(config))
        return model

    def describe(self) -> dict[str, Any]:
        """As JSON data, all that `restore` needs beside the engine's values."""
        return {
            **self.get_config(),
            "name": self.name,
            "dtype": self.dtype,
            "seed": self.seed,
            "random_state": self.rng.bit_generator.state,
            "optimizer": self.optimizer.get_config(),
            "loss": self.loss.get_config(),
            "metrics": [
                each.get_config() for each in self.metrics if type(each) in BUILT_IN_METRICS
            ],
            "updates": self.updates,
        }

    @staticmethod
    def restore(description: Mapping[str, Any], values: Array, device: str) -> Model:
        model = _blank(description)
        model._configure(description["name"], description["seed"], description["dtype"], device)
        model._build(graph_of(description), values)
        model.rng.bit_generator.state = description["random_state"]
        model.optimizer = as_optimizer(description["optimizer"])
        model.loss, model.metrics = as_loss(description["loss"]), as_metrics(description["metrics"])
        model.updates = whole_number("updates", description["updates"], least=0, most=2**62)
        return model

    def to(self, *, dtype: Any = None, device: str | None = None) -> Model:
        """A copy, with its weights and optimiser, in another precision or on another device."""
        description = self.describe() | {"dtype": self.dtype if dtype is None else dtype}
        model = Model.restore(description, self.engine.read(), device or self.device)
        model.loss, model.metrics = self.loss, self.metrics
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        code = {"loss": self.loss, "metrics": self.metrics}  # which may hold a user's functions
        return Model.restore, (self.describe(), self.engine.read(), self.device), code

    def use_optimizer(self, optimizer: Optimizer) -> None:
        """An optimiser of the same class carries on from the moments; another starts afresh."""
        if type(optimizer) is not type(self.optimizer):
            self._forget_moments()
        self.optimizer = optimizer

    def checkpoint(self) -> Callable[[], None]:
        """Returns a function that brings back today's weights and moments."""
        restore_values, updates = self.engine.checkpoint(), self.updates

        def restore() -> None:
            restore_values()
            self.updates = updates

        return restore

    def _forget_moments(self) -> None:
        if "engine" in vars(self):
            values = self.engine.read().copy()
            values[1:] = self.updates = 0
            self.engine.write(values)

    def _loss(self, loss: LossLike | None) -> Loss:
        return self.loss if loss is None else as_loss(loss)

    def _ready(self, x: Any) -> Model:
        """The model, built for these samples if it has had no input shape so far."""
        return self


def _warn_of_unshared_weights(result: Symbol) -> None:
    """In Keras, an encoder cut out of an autoencoder learns with it. Here it would stay random."""
    for symbol in traced(result)[0]:
        assert symbol.layer is not None
        weighted = symbol.layer.weights(*(each.sample_shape for each in symbol.inputs))
        if weighted and _first_outputs.setdefault(symbol, id(result)) != id(result):
            warnings.warn(
                f"this model starts with fresh weights, and shares none with the earlier model "
                f"that has its {type(symbol.layer).__name__} too. Copy them with set_weights",
                stacklevel=3,
            )
            return


def _blank(config: Mapping[str, Any]) -> Model:
    from pynn.nn.sequential import Sequential  # it derives from Model

    return object.__new__(Model if "calls" in config else Sequential)


def graph_of(config: Mapping[str, Any]) -> LayerGraph:
    layers = [from_config(each) for each in config["layers"]]
    if "calls" not in config:
        return LayerGraph.stack(config["input_shape"], layers)
    return LayerGraph(config["input_shape"], layers, (Call(**call) for call in config["calls"]))


def _only(what: str, given: Symbol | Sequence[Symbol]) -> Symbol:
    if not isinstance(given, list | tuple):
        return given  # type: ignore[return-value]
    if len(given) != 1:
        raise InputError(f"a pynn model has one {what}, not {len(given)}")
    only: Symbol = given[0]
    return only
