"""The MQL5 include that goes beside an exported forecaster."""

import json
import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from pynn.data.recipe import PERIOD_TOLERANCE
from pynn.export.checking import TOLERANCE, expected_forecasts, made_up_rows, rows_to_forget
from pynn.export.features import lookback_of
from pynn.forecasting import Forecaster

SIGNATURE = b"// Written by pynn export"
# The self-check repeats a few rows to fill the lookback, and takes several steps to try the state.
TEST_ROWS, TEST_STEPS = 13, 3
# What both Windows and #resource take, none of which needs escaping in a string.
_RESOURCE_NAME = re.compile(r"[A-Za-z0-9_ .,()+=&@#!~'\[\]-]{1,60}")


def include_path(model_path: Path) -> Path:
    """Where the include goes. Refuses a name that MQL5 cannot hold, or a file in the way."""
    if not _RESOURCE_NAME.fullmatch(model_path.name):
        raise ValueError(
            f"MetaTrader cannot embed a file named {model_path.name!r}: use at most 60 Latin "
            "letters, digits, spaces, '.', '-' and '_'"
        )
    path = model_path.with_suffix(".mqh")
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(SIGNATURE)):
        raise FileExistsError(f"{path} is in the way, and pynn did not write it: use another name")
    return path


def include_text(forecaster: Forecaster, file_name: str) -> str:
    recipe, lookback = forecaster.recipe, lookback_of(forecaster.recipe)
    rows = made_up_rows(recipe, TEST_ROWS)
    repeated = np.resize(rows, (lookback + TEST_STEPS - 1, rows.shape[1]))
    expected, scale = expected_forecasts(forecaster, repeated)
    state_size = forecaster.model.network.architecture.state_size
    values = {
        "name": "Pynn_" + re.sub(r"\W", "_", Path(file_name).stem)[:40],
        "file": file_name,
        # As JSON, a name is one line of ASCII that ends in a quote, so it stays in its comment.
        "column_names": json.dumps(recipe.columns),
        "target_names": json.dumps(forecaster.targets),
        "lookback": lookback,
        "columns": len(recipe.columns),
        "targets": len(forecaster.targets),
        "state_size": state_size if forecaster.stateful else 0,
        "warm_up": rows_to_forget(forecaster),
        "period": float(recipe.period or 0),
        "period_tolerance": PERIOD_TOLERANCE,
        "test_steps": TEST_STEPS,
        "test_rows": ",\n      ".join(map(_numbers, rows)),
        "expected": _numbers(expected[-1]),
        "tolerance": _numbers(TOLERANCE * scale[-1]),
    }
    text = (resources.files("pynn.export") / "include.mqh").read_text(encoding="ascii")
    for section, wanted in (("bars", recipe.takes_bars), ("stateful", forecaster.stateful)):
        text = _choose(text, section, wanted)
    return Template(text).substitute(values)


def _choose(text: str, section: str, wanted: bool) -> str:
    """Keep the lines after "//if SECTION" or after "//else SECTION", up to "//end SECTION"."""
    pattern = rf"^//if {section}\n(.*?)(?:^//else {section}\n(.*?))?^//end {section}\n"
    return re.sub(pattern, r"\1" if wanted else r"\2", text, flags=re.MULTILINE | re.DOTALL)


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(repr(float(value)) for value in values)
