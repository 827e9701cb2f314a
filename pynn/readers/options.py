"""The options that every reader takes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from pynn._util.checks import flag, one_of
from pynn._util.errors import InputTypeError


@dataclass(frozen=True)
class Reading:
    dayfirst: bool | None = None
    decimal: str | None = None
    symbol: str | None = None
    duplicates: str = "error"
    columns: Sequence[str] | None = None
    encoding: str | None = None
    adjust: bool = True
    timeframe: str | None = None

    def __post_init__(self) -> None:
        flag("dayfirst", False if self.dayfirst is None else self.dayfirst)
        flag("adjust", self.adjust)
        one_of("duplicates", self.duplicates, ("error", "first", "last"))
        names = self.columns
        if names is not None and (
            isinstance(names, str) or not all(isinstance(n, str) for n in names)
        ):
            raise InputTypeError(f"columns must be a list of names, not {names!r}")

    @staticmethod
    def of(options: dict[str, Any]) -> Reading:
        for name in options.keys() - READER_OPTIONS:
            raise InputTypeError(
                f"unknown option {name!r}: choose from {', '.join(READER_OPTIONS)}"
            )
        return Reading(**{name: value for name, value in options.items() if value is not None})


READER_OPTIONS = tuple(field.name for field in fields(Reading))
