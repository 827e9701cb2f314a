"""What is to be fitted: a network, ridge or a rival, before the data has given it its sizes."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from importlib import import_module
from typing import Any, ClassVar

from pynn._util.checks import one_of, whole_number
from pynn._util.errors import InputError
from pynn.forecasting import ranges
from pynn.forecasting.ranges import Range
from pynn.nn import layers, optimizers

BASELINES = ("constant", "persistence", "seasonal", "long", "trend", "ridge")
KINDS = ("windowed", "stateful")
# These may stand for a size, so that one file serves any window and any table.
SIZE_NAMES = ("window", "features", "targets", "segment")
_ONLY_FOR = {
    "windowed": ("patience", "stride"),
    "stateful": ("updates", "warm_up", "depth", "streams"),
}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,39}")


@dataclass(frozen=True)
class Training:
    """The "windowed" kind trains by epochs, with early stopping; "stateful", by updates."""

    optimizer: dict[str, Any]
    kind: str = "windowed"
    loss: str = "mse"
    batch_size: int = 250
    epochs: int | None = None
    patience: int | None = None
    stride: int | None = None
    updates: int | None = None
    warm_up: int = 10
    depth: int = 5
    streams: int = 1

    def updated(self, changes: dict[str, Any], prefix: str = "") -> Training:
        """With checked `changes`; errors name each key after `prefix`."""
        keys = [each.name for each in fields(self) if each.name != "kind"]
        as_table(changes, f"[{prefix.rstrip('.')}]", [*keys, "learning_rate"])
        checked: dict[str, Any] = {}
        for key, value in changes.items():
            if any(key in only for kind, only in _ONLY_FOR.items() if kind != self.kind):
                raise InputError(f"{prefix}{key} does not apply to {self.kind} training")
            if key in ("optimizer", "learning_rate"):
                try:
                    table = as_table(changes.get("optimizer", self.optimizer), "it")
                    rate = {name: changes[name] for name in ("learning_rate",) if name in changes}
                    optimizers.from_config(checked.setdefault("optimizer", table | rate))
                except (TypeError, ValueError) as error:
                    raise InputError(f"{prefix}{key}: {error}") from error
            elif key == "loss":
                checked[key] = one_of(prefix + key, value, ("mse", "mae", "huber"))
            else:
                checked[key] = whole_number(prefix + key, value, least=0 if key == "warm_up" else 1)
        if "epochs" in changes and "updates" in changes:
            raise InputError(f"give {prefix}epochs or {prefix}updates, not both")
        if "epochs" in changes or "updates" in changes:
            checked = {"epochs": None, "updates": None} | checked
        return replace(self, **checked)

    def to_config(self) -> dict[str, Any]:
        """The keys of a model's own `training` table."""
        others = [key for kind, only in _ONLY_FOR.items() if kind != self.kind for key in only]
        items = asdict(self).items()
        return {k: v for k, v in items if v is not None and k not in ("kind", *others)}


@dataclass(frozen=True)
class ModelSpec:
    """A network: one of a suite, or one that was built in Python."""

    name: str
    layers: list[dict[str, Any]]
    training: Training
    stateful: bool = False
    """Whether it takes one flattened window a step, and carries its state from row to row."""
    dtype: str = "float32"
    built: dict[str, Any] | None = None
    """In place of `layers`: the config of a model that was built in Python."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """What a search may vary, by path into `to_config()`."""
    seeded: ClassVar[bool] = True

    @property
    def defaults(self) -> dict[str, Any]:
        return {path: each.default for path, each in self.ranges.items()}

    def with_values(self, values: dict[str, Any]) -> ModelSpec:
        """The model with a value for some of its ranges, and nothing left to search."""
        entry = ranges.with_values(self.to_config(), values)
        where = f"models.{self.name}"
        training = self.training.updated(entry["training"], f"{where}.training.")
        spec = replace(self, layers=entry["layers"], training=training, ranges={})
        for number, layer in enumerate(spec.sized_layers(dict.fromkeys(SIZE_NAMES, 1)), 1):
            try:
                layers.from_config(layer)
            except (TypeError, ValueError) as error:
                raise InputError(f"{where}, layer {number}: {error}") from error
        return spec

    def with_epochs(self, epochs: int) -> ModelSpec:
        return replace(self, training=self.training.updated({"epochs": epochs}))

    def sized_layers(self, sizes: dict[str, int]) -> list[dict[str, Any]]:
        """The layers' settings, with a number in place of each of SIZE_NAMES."""

        def sized(value: Any) -> Any:
            if isinstance(value, list):
                return [sized(item) for item in value]
            if isinstance(value, dict):
                return {key: sized(item) for key, item in value.items()}
            return sizes.get(value, value) if isinstance(value, str) else value

        return [sized(layer) for layer in self.layers]

    def to_config(self) -> dict[str, Any]:
        """Its table under [models], with each range at its default."""
        training = self.training.to_config()
        return {"layers": self.layers, "stateful": self.stateful, "training": training}

    def identity(self) -> dict[str, Any]:
        """Plain values that differ wherever a fit could."""
        return {key: value for key, value in asdict(self).items() if key != "ranges"}


@dataclass(frozen=True)
class RidgeSpec:
    name: str = "ridge"
    choice: tuple[tuple[int, float], ...] | None = None
    """Each target's set of inputs and its penalty; with none, validation chooses them."""
    seeded: ClassVar[bool] = False

    def identity(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class RivalSpec:
    """A scikit-learn regressor, which sees each window as one flat row."""

    name: str
    estimator: Any
    seeded: ClassVar[bool] = False

    def identity(self) -> dict[str, Any]:
        digest = import_module("joblib").hash(self.estimator)  # scikit-learn brings joblib
        return {"name": self.name, "rival": repr(self.estimator), "hash": digest}


Spec = ModelSpec | RidgeSpec | RivalSpec
RIDGE = RidgeSpec()


def checked_name(name: Any, taken: Collection[str] = ("constant", "persistence", "ridge")) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)) or name in (*taken, "actual"):
        raise InputError(
            f"{name!r} cannot name a model: start with a letter, use at most 40 letters, digits, "
            f"'-', '_' and '.', and avoid {', '.join(taken)} and actual"
        )
    return name


def as_table(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a table, not {value!r}")
    for key in value if keys else ():
        one_of(f"{where} key", key, keys or ())
    return value
