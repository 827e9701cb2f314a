"""The command lines that repeat a comparison, and that train its best network."""

import os
import shlex
import subprocess
from typing import Any

# These shape the comparison, but mean nothing to a single model.
_COMPARE_ONLY = ("models", "seeds", "folds", "copies", "spread")


def compare_command(file: str | None, options: dict[str, Any]) -> str:
    """`options` are those of `pynn.compare` that were given, under their Python names."""
    return _command("compare", file, options)


def train_command(file: str, model: str, options: dict[str, Any]) -> str:
    shared = {name: value for name, value in options.items() if name not in _COMPARE_ONLY}
    return _command("train", file, {"model": model, "out": f"{model}.safetensors", **shared})


def _command(verb: str, file: str | None, options: dict[str, Any]) -> str:
    words = ["pynn", verb]
    if file is not None:
        words.append(f".{os.sep}{file}" if file.startswith("-") else file)
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        text = ",".join(value) if isinstance(value, list) else str(value)
        if name == "dayfirst":
            words.append("--dayfirst" if value else "--monthfirst")
        elif (name, value) != ("duplicates", "error"):
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
