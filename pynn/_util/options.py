"""The keywords of `compare` and `train` as command-line options, stated once.

The commands build their parsers from this table, and the commands that pynn prints are spelled
from it, so the two cannot drift apart. An option is its keyword, with `-` for `_`.
"""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

BOTH = ("compare", "train")
COMPARE, TRAIN, READING = ("compare",), ("train",), (*BOTH, "predict")


@dataclass(frozen=True)
class Option:
    keyword: str
    metavar: str
    help: str
    parse: Callable[[str], Any] = str
    verbs: tuple[str, ...] = BOTH
    flag: str = ""  # where it is not the keyword's own
    constant: bool | None = None  # the value that an option with no argument stands for
    repeated: bool = False

    @property
    def spelling(self) -> str:
        return self.flag or "--" + self.keyword.replace("_", "-")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def steps(text: str) -> int | str:
    """One number of rows, or several as text such as 1-96, which the library reads."""
    return int(text) if text.lstrip("-").isdecimal() else text


def named_file(text: str) -> tuple[str, str]:
    name, file = text.split("=", 1)
    return name, file


_LABELS = "for bars: zigzag (default), return, barrier, volatility or position"
_SUITES = "windowed (default), stateful, attention, modern, momentum or horizon"
_OTHER = "another symbol, for formulas such as NAME.close; may be repeated"
_FORMULA = "an input such as 'rsi(close, 14)'; may be repeated"
_TRUST = "columns or causes of suspicion that you vouch for"

GROUPS = {
    "what to forecast": (
        Option("label", "NAME", _LABELS),
        Option("target", "COLUMN", "for any table: this column's next value; '*' for every one"),
        Option("label_column", "COLUMN", "a label of your own, which is never an input"),
        Option("known_after", "N", "rows until that label is final", int),
        Option("horizon", "N", "rows ahead (default 1); or several, as 1-96 or 1,6,24", steps),
        Option("quantiles", "Q,Q", "also forecast these quantiles, such as 0.1,0.9", numbers),
        Option("barrier", "X", "the barriers' distance, in units of volatility", float),
        Option("pool", "", "many files, or a long or wide table", verbs=READING, constant=True),
    ),
    "what to forecast from": (
        Option("features", "FORMULA", _FORMULA, flag="--feature", repeated=True),
        Option("features", "SET", "a packaged set of inputs: book (default) or momentum"),
        Option("others", "NAME=FILE", _OTHER, named_file, READING, "--with", repeated=True),
        Option("window", "N", "rows in a sample (default 40)", int),
        Option("timeframe", "PERIOD", "build bars such as 5min or H4 from shorter ones or ticks"),
    ),
    "trading": (
        Option("spread", "PRICE", "as a price, like 0.0001 (default: the file's)", float),
        Option("point", "PRICE", "the unit of the file's spread (default: its last digit)", float),
        Option("commission", "BP", "basis points of the value traded, each way", float),
        Option("delay", "N", "1 (default) fills at the next open, 0 at the bar's own close", int),
    ),
    "the models (defaults come from the suite or config)": (
        Option("suite", "NAME", _SUITES),
        Option("config", "FILE", "your own models and settings"),
        Option("models", "A,B", "only these networks of the suite", names, COMPARE),
        Option("epochs", "N", "the most passes over the training rows", int),
        Option("patience", "N", "stop after this many epochs with no better validation loss", int),
        Option("updates", "N", "stateful: the number of updates, in place of --epochs", int),
        Option("batch_size", "N", "rows in an update", int),
        Option("learning_rate", "RATE", "of the optimiser", float),
        Option("seed", "N", "default 0", int, TRAIN),
        Option("seeds", "N", "fits of each network, whose mean is used", int),
        Option("search", "N", "candidate settings to try on each fold", int, COMPARE),
    ),
    "the test": (
        Option("folds", "N", "walk-forward folds (default 3)", int, COMPARE),
        Option("train_window", "N", "train on only the newest N rows", int),
        Option("validate_from", "DATE", "where the validation rows start"),
        Option("test_from", "DATE", "where the test rows start", verbs=COMPARE),
        Option("season", "N", "rows in a season, for the seasonal baseline", int, COMPARE),
        Option("copies", "N", "coin-flipped copies (default and least 19)", int, COMPARE),
        Option("trust", "A,B", _TRUST, names, COMPARE, repeated=True),
    ),
    "where to run": (
        Option("device", "NAME", "cpu (default), opencl or opencl:N", verbs=READING),
        Option("dtype", "NAME", "float32 (default), float64 or mixed_bfloat16"),
        Option("jobs", "N", "runs at once (default: one a core)", int, COMPARE),
        Option("scheduler", "ADDRESS", "run on this Dask cluster", verbs=COMPARE),
        Option("progress", "", "show no progress", flag="--no-progress", constant=False),
    ),
    "reading the file (needed only where a message asks)": (
        Option("dayfirst", "", "01/02 is 1 February", verbs=READING, constant=True),
        Option("dayfirst", "", "01/02 is 2 January", str, READING, "--monthfirst", False),
        Option("decimal", "MARK", "the decimal mark, '.' or ','", verbs=READING),
        Option("symbol", "NAME", "the symbol to read, where there are several", verbs=READING),
        Option("duplicates", "WHICH", "keep the first or last row at one time", verbs=READING),
        Option("columns", "A,B", "a name for each column; _ leaves one out", names, READING),
        Option("encoding", "NAME", "such as cp1251 (default: detected)", verbs=READING),
        Option("adjust", "", "do not adjust by Adj Close", str, READING, "--no-adjust", False),
    ),
}
OPTIONS = tuple(option for group in GROUPS.values() for option in group)
# These have no place in the table, as each command words them in its own way.
_POSITIONED = tuple(Option(keyword, "", "") for keyword in ("model", "out"))


def command_line(verb: str, source: object, keywords: Mapping[str, Any]) -> str:
    """The command, for this system's shell, that does what `pynn.<verb>(source, **keywords)` does.

    Keywords that the command lacks are left out, and FILE stands for data that has no file.
    """
    sources = [] if source is None else source if isinstance(source, list | tuple) else [source]
    files = [_file(each) for each in sources]
    words = ["pynn", verb, *(f".{os.sep}{f}" if f.startswith("-") else f for f in files)]
    for keyword, value in keywords.items():
        for option in (*_POSITIONED, *OPTIONS):
            if option.keyword == keyword and verb in option.verbs and value is not None:
                words += _words(option, value)
    if os.name != "nt":
        return shlex.join(words)
    import subprocess

    # cmd and PowerShell also take these characters for their own, unless they are quoted.
    quoted = [subprocess.list2cmdline([word]) for word in words]
    return " ".join(f'"{w}"' if set(w) & set("()<>&|^,;@") and w[0] != '"' else w for w in quoted)


def _words(option: Option, value: Any) -> list[str]:
    if option.constant is not None:
        return [option.spelling] * (bool(value) == option.constant)
    if option.keyword == "features" and option.repeated == isinstance(value, str):
        return []
    if option.keyword == "others":
        texts = [f"{name}={_file(source)}" for name, source in value.items()]
    elif option.keyword == "features" and option.repeated:
        texts = list(value)
    else:
        texts = [text] if (text := _text(value)) else []
    flag = option.spelling
    return [word for t in texts for word in ([f"{flag}={t}"] if t.startswith("-") else [flag, t])]


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "FILE"
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return str(value)
    items = list(value)
    is_run = len(items) > 2 and isinstance(items[0], int)
    if is_run and items == list(range(items[0], items[0] + len(items))):
        return f"{items[0]}-{items[-1]}"
    return ",".join(map(str, items))


def _file(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "FILE"
