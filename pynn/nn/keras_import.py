"""`pynn.from_keras`. It reads a Keras 3 model through its public methods."""

import operator
import re
import sys
import warnings
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from pynn._util.errors import InputError, InputTypeError
from pynn.nn import layers, losses, optimizers
from pynn.nn.initializers import INITIALIZERS
from pynn.nn.layers import Layer
from pynn.nn.metrics import as_metrics
from pynn.nn.model import Model
from pynn.nn.sequential import Sequential
from pynn.nn.symbols import Input, Symbol

_LAYERS = {cls.__name__: cls for cls in layers.CLASSES}
# Keras's operations, as `x + y` and `keras.ops` record them.
_OPERATORS = {"Add": "__add__", "Subtract": "__sub__", "Multiply": "__mul__"}
_OPERATORS |= {"Divide": "__truediv__", "TrueDivide": "__truediv__", "Negative": "__neg__"}
_FUNCTIONS = {"relu", "sigmoid", "tanh", "silu", "softplus", "softsign", "selu", "relu6"}
# The settings of Keras's optimisers and losses that pynn has at one value, or that do not matter.
_FIXED: dict[str, Any] = {
    "amsgrad": False,
    "centered": False,
    "use_ema": False,
    "label_smoothing": 0,
    "axis": -1,
}
_FIXED |= {"reduction": "sum_over_batch_size"}
_IDLE = {"name", "dtype", "ema_momentum", "ema_overwrite_frequency"}


def from_keras(
    model: Any, *, seed: int | None = None, dtype: Any = None, device: str = "cpu"
) -> Model:
    """A Keras Sequential or functional model with its weights, and its loss and optimiser if any.

    A layer or setting that pynn lacks raises ValueError. The optimiser's moments start afresh.
    `dtype` defaults to the policy that the layers share.
    """
    if not _is_model(model):
        raise InputTypeError(
            "from_keras takes a Keras 3 Sequential or functional model, "
            f"not {type(model).__name__}; a subclass's code cannot be read"
        )
    if not model.built:
        raise InputError("the Keras model has no weights yet: start it with keras.Input(shape)")
    if (len(model.inputs), len(model.outputs)) != (1, 1):
        raise InputError(
            f"a pynn model has one input and one output, but {model.name} has "
            f"{len(model.inputs)} and {len(model.outputs)}"
        )
    reader, x = _Reader(), Input(tuple(model.inputs[0].shape[1:]))
    y = reader.apply(model, [x])
    if dtype is None:
        policies = {each.dtype_policy.name for each in reader.originals.values() if each.weights}
        dtype = next(iter(policies)) if len(policies) == 1 else "float32"
    settings: dict[str, Any] = {"name": model.name, "seed": seed, "dtype": dtype, "device": device}
    if type(model).__name__ == "Sequential" and not any(map(_is_model, model.layers)):
        made: Model = Sequential([x, *reader.layers.values()], **settings)
    else:
        made = Model(x, y, **settings)
    originals = (reader.originals[layer.name] for layer in made.layers if layer.name)
    made.set_weights(array for original in originals for array in original.get_weights())
    if getattr(model, "compiled", False):
        _compile_alike(made, model)
    return made


class _Reader:
    def __init__(self) -> None:
        self.layers: dict[int, Layer] = {}  # by the identity of Keras's layer, which may be shared
        self.originals: dict[str, Any] = {}

    def apply(self, original: Any, arguments: list[Any], **keywords: Any) -> Symbol:
        try:
            if not _is_model(original):
                return self._layer(original)(*arguments, **keywords)
        except (InputError, TypeError) as error:
            raise InputError(f"the Keras layer {original.name!r}: {error}") from None
        x: Symbol = arguments[0][0] if isinstance(arguments[0], list | tuple) else arguments[0]
        if type(original).__name__ != "Sequential":
            return self._functional(original, x)
        for layer in original.layers:
            x = self.apply(layer, [x])
        return x

    def _functional(self, model: Any, x: Symbol) -> Symbol:
        """Follows the config, in which each call names its inputs as (operation, call)."""
        config = model.get_config()
        if (len(model.inputs), len(model.outputs)) != (1, 1):
            raise InputError(f"the inner model {model.name} has several inputs or outputs")
        (source, *_), (result, call, _) = (
            np.array(config[f"{end}_layers"], object).ravel() for end in ("input", "output")
        )
        values = {(source, 0): x}
        kinds = {entry["name"]: entry["class_name"] for entry in config["layers"]}
        waiting = [
            (entry, number, node)
            for entry in config["layers"]
            for number, node in enumerate(entry["inbound_nodes"])
        ]
        while waiting:
            postponed = []
            for entry, number, node in waiting:
                try:
                    arguments, keywords = _resolved([node["args"], node["kwargs"]], values)
                except KeyError:
                    postponed.append((entry, number, node))
                    continue
                if entry["module"].startswith("keras.src.ops"):
                    y = _operation(entry, [*arguments, *keywords.values()])
                else:
                    keywords = {k: v for k, v in keywords.items() if not _is_default(k, v)}
                    y = self.apply(model.get_layer(entry["name"]), arguments, **keywords)
                values[entry["name"], number] = y
            if len(postponed) == len(waiting):
                raise InputError(f"the inputs of {postponed[0][0]['name']!r} cannot be traced")
            waiting = postponed
        # Here, but not among a call's inputs, an inner model's own graph counts as its first call.
        return values[result, call - (kinds[result] == "Functional")]

    def _layer(self, original: Any) -> Layer:
        if id(original) not in self.layers:
            name = original.name
            while name in self.originals:  # inner models may use the same names
                name += "_"
            self.layers[id(original)], self.originals[name] = _converted(original, name), original
        return self.layers[id(original)]


def _is_model(thing: Any) -> bool:
    return _is_keras(thing) and type(thing).__name__ in ("Sequential", "Functional")


def _is_keras(thing: Any) -> bool:
    return type(thing).__module__.startswith("keras.")


def _is_default(keyword: str, value: Any) -> bool:
    return value is None or (keyword == "training" and value is False and _records_training())


def _records_training() -> bool:
    """Some versions of Keras record training=False for a plain call, and then follow the fit."""
    keras = sys.modules["keras"]
    x = keras.Input((1,))
    call = keras.Model(x, keras.layers.Dropout(0.5)(x)).get_config()["layers"][1]["inbound_nodes"]
    return "training" in call[0]["kwargs"]


def _resolved(item: Any, values: Mapping[tuple[str, int], Symbol]) -> Any:
    if isinstance(item, list | tuple):
        return [_resolved(each, values) for each in item]
    if not isinstance(item, Mapping):
        return item
    kind, config = item.get("class_name"), item.get("config")
    if kind == "__keras_tensor__":
        return values[tuple(item["config"]["keras_history"][:2])]
    if kind == "__slice__":
        return slice(*(item["config"][end] for end in ("start", "stop", "step")))
    if kind == "__tuple__":
        return tuple(_resolved(item["config"]["value"], values))
    return config if kind else {key: _resolved(each, values) for key, each in item.items()}


def _operation(entry: Mapping[str, Any], operands: list[Any]) -> Symbol:
    kind, config, first = entry["class_name"], entry["config"], operands[0]
    made: Symbol
    try:
        if kind == "GetItem":
            made = first[tuple(operands[1])]
        elif kind == "Concatenate":
            made = layers.concatenate(first, config["axis"])
        elif kind == "Gelu":
            made = layers.GELU(config["approximate"])(first)
        elif kind.lower() in _FUNCTIONS:
            made = layers.Activation(kind.lower())(first)
        elif kind in _OPERATORS:
            made = getattr(operator, _OPERATORS[kind])(*operands)
        else:
            raise InputError("pynn has no such operation")
    except (InputError, TypeError) as error:
        raise InputError(f"the Keras operation {kind}: {error}") from None
    return made


def _converted(original: Any, name: str | None = None) -> Layer:
    kind = type(original).__name__
    if kind not in _LAYERS or not _is_keras(original):
        raise InputError(f"pynn has no layer {kind}")
    settings: dict[str, Any] = {}
    for key, value in original.get_config().items():
        if key in ("layer", "backward_layer"):
            part = "forward_layer" if key == "layer" and kind == "Bidirectional" else key
            settings[key] = _converted(getattr(original, part))
        elif key.endswith("_initializer"):  # the weights are copied, so an unknown one is no loss
            if (known := _snake_case(value["class_name"])) in INITIALIZERS:
                settings[key] = known
        elif key.endswith("_regularizer") and value and key != "activity_regularizer":
            if value["class_name"] not in ("L1", "L2", "L1L2"):
                raise InputError(f"pynn lacks {key}={value['class_name']}")
            settings[key] = value["config"]
        elif key not in ("dtype", "zero_output_for_mask", "unit_forget_bias", "batch_input_shape"):
            settings[key] = value
    if original.dtype_policy.quantization_mode:
        raise InputError(f"pynn lacks the dtype policy {original.dtype_policy.name}")
    settings["name"] = name
    return _LAYERS[kind](**settings)


def _compile_alike(made: Model, model: Any) -> None:
    config = model.get_compile_config()
    for key in ("loss_weights", "weighted_metrics"):
        if config.get(key):
            raise _uncompilable(f"{key}={config[key]!r}")
    loss = _only(model.loss)
    if callable(loss) and not hasattr(loss, "get_config") and loss.__module__.startswith("keras."):
        loss = loss.__name__
    optimizer = _twin(optimizers, model.optimizer) if model.optimizer else made.optimizer
    try:
        made.compile(optimizer, loss if isinstance(loss, str | None) else _twin(losses, loss))
    except InputError as error:
        raise _uncompilable(f"that loss ({error})") from None
    for metric in config.get("metrics") or []:
        table = isinstance(metric, Mapping) and metric.get("class_name") != "function"
        try:
            made.metrics += as_metrics([_metric_table(metric) if table else metric])
        except InputError, KeyError:
            name = metric.get("class_name", metric) if isinstance(metric, Mapping) else metric
            warnings.warn(f"pynn has no metric {name}, so it is left out", stacklevel=3)


def _metric_table(metric: Mapping[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in metric["config"].items() if key != "dtype"}
    return {"type": metric["class_name"], **settings}


def _only(given: Any) -> Any:
    return given[0] if isinstance(given, list | tuple) and len(given) == 1 else given


def _twin(module: Any, original: Any) -> Any:
    """pynn's optimiser or loss of the same name and settings."""
    kind = getattr(original, "__name__", type(original).__name__)
    if not _is_keras(original) or not hasattr(module, kind):
        raise _uncompilable(kind)
    cls, settings = getattr(module, kind), {}
    for key, value in original.get_config().items():
        if key in signature(cls).parameters and not isinstance(value, Mapping):
            settings[key] = value
        elif key not in _IDLE and value not in (None, _FIXED.get(key)):
            shown = value["class_name"] if isinstance(value, Mapping) else repr(value)
            raise _uncompilable(f"{kind} with {key}={shown}")
    return cls(**settings)


def _uncompilable(what: str) -> InputError:
    return InputError(
        f"the Keras model is compiled with {what}, which pynn lacks. To take the layers and "
        "weights alone, pass keras.Model(model.inputs, model.outputs)"
    )


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
