"""Objects that are wholly described by their arguments: layers, optimisers and losses."""

from collections.abc import Mapping
from typing import Any

from pynn._util.checks import construct, one_of
from pynn._util.errors import InputError


class Configurable:
    """Each attribute is an argument of `__init__`, checked there and never set again."""

    def get_config(self) -> dict[str, Any]:
        """Plain data that `from_config` turns back into an equal object."""
        settings = {
            key: value.get_config() if isinstance(value, Configurable) else value
            for key, value in vars(self).items()
        }
        return {"type": type(self).__name__, **settings}

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise AttributeError(f"{type(self).__name__} cannot be changed: make a new one")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        settings = (f"{key}={value!r}" for key, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(settings)})"


def from_table[C: Configurable](what: str, classes: list[type[C]], config: object) -> C:
    """Builds the one of `classes` that `config["type"]` names, from the other keys."""
    if not isinstance(config, Mapping):
        raise InputError(f"a {what} must be a table with a 'type', not {config!r}")
    settings = dict(config)
    by_name = {cls.__name__: cls for cls in classes}
    name = one_of(f"{what} type", settings.pop("type", None), by_name)
    return construct(name, by_name[name], settings)
