"""Options that several commands share. Each is None unless given, and is named as in Python."""

import argparse
from collections.abc import Iterable
from typing import Any

READER = ("dayfirst", "decimal", "symbol", "duplicates", "columns")
DATA = ("label", "target", "horizon", "window")
TRAINING = ("suite", "config", "epochs", "patience", "updates", "batch_size", "learning_rate")


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options among `names` that the user gave, as keyword arguments."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (needed only where a message asks)")
    order = group.add_mutually_exclusive_group()
    for flag, value, date in (
        ("--dayfirst", True, "1 February"),
        ("--monthfirst", False, "2 January"),
    ):
        order.add_argument(
            flag, dest="dayfirst", action="store_const", const=value, help=f"01/02 is {date}"
        )
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark, '.' or ','")
    group.add_argument("--symbol", help="the symbol to read, where the file holds several")
    group.add_argument(
        "--duplicates", choices=("first", "last"), help="which of two rows at one time to keep"
    )
    group.add_argument(
        "--columns",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help="a name for each of the file's columns, with _ to leave one out",
    )


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to forecast")
    what = group.add_mutually_exclusive_group()
    what.add_argument(
        "--label",
        choices=("zigzag", "return"),
        help="for bars: the next ZigZag vertex (default), or the return over the horizon",
    )
    what.add_argument("--target", metavar="COLUMN", help="for any table: this column's next value")
    group.add_argument("--horizon", type=int, metavar="N", help="rows ahead (default 1)")
    group.add_argument("--window", type=int, metavar="N", help="rows in a sample (default 40)")


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add the options in TRAINING, and --device."""
    group = parser.add_argument_group("training (defaults come from the suite or config)")
    models = group.add_mutually_exclusive_group()
    models.add_argument(
        "--suite", choices=("windowed", "stateful"), help="packaged models (default windowed)"
    )
    models.add_argument("--config", metavar="FILE.toml", help="your own models and settings")
    for flag, text in (
        ("--epochs", "the most passes over the training rows"),
        ("--patience", "windowed: stop after this many epochs with no better validation loss"),
        ("--updates", "stateful: the number of updates, in place of --epochs"),
        ("--batch-size", "rows in an update"),
    ):
        group.add_argument(flag, type=int, metavar="N", help=text)
    group.add_argument("--learning-rate", type=float, metavar="RATE", help="of the optimiser")
    group.add_argument("--device", help="cpu (default), opencl or opencl:N")
