"""A finished comparison, and the folder that it is written to."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pynn._util.files import Content, PathLike
from pynn._util.tables import csv_pieces
from pynn.comparison.commands import SAMPLE_FILE
from pynn.comparison.execution import Run
from pynn.comparison.folder import RESULTS, check_folder, write_folder
from pynn.comparison.report import wording
from pynn.comparison.report.terminal import render_text
from pynn.comparison.schema import ModelScore, Results, Verdict

_FIGURES = (
    *("scores", "control", "trading", "decay", "steps", "fan"),
    *("search", "loss", "accuracy", "updates"),
)
_OUTPUTS = (
    *(RESULTS, "report.html", "forecasts.csv"),
    *(f"{name}.png" for name in _FIGURES),
)


def prepare_folder(out: PathLike, inputs: object = (), sample: bool = False) -> Path:
    """Make the folder, or refuse it, before any training. `sample`: whether those bars go there."""
    return check_folder(out, (*_OUTPUTS, *[SAMPLE_FILE] * sample), inputs)


@dataclass(repr=False, eq=False)
class Comparison:
    """What `pynn.compare` returns. Printing it gives the verdict and the table."""

    results: Results
    """The contents of results.json."""
    forecasts: pd.DataFrame
    """Out of sample, in the user's units: the contents of forecasts.csv."""
    runs: dict[str, list[list[Run]]]
    """For each network, by seed and then by fold, with its learning curves."""
    earnings: pd.DataFrame | None
    """The trading curves, for bars."""
    reused_runs: int
    """How many runs were found finished in the output folder."""
    sample: pd.DataFrame | None = None
    """The S&P 500 bars, where no data was given: `pynn train` needs them in a file."""
    folder: Path | None = None
    """Where `save` wrote it."""
    moved_earlier_to: Path | None = None
    """Where `save` put another comparison that it found in the folder."""

    @property
    def verdict(self) -> Verdict:
        return self.results["verdict"]

    @property
    def models(self) -> dict[str, ModelScore]:
        return self.results["models"]

    def save(self, folder: PathLike) -> None:
        """Write the report and its files. Another comparison's files move to earlier/N there."""
        from pynn.comparison.report.figures import draw_all
        from pynn.comparison.report.page import render_report

        pictures = draw_all(self.results, self.forecasts, self.runs, self.earnings)
        files = self.results["commands"]["files"]
        contents: dict[str, Content] = {
            RESULTS: _json(self.results),
            "forecasts.csv": lambda: csv_pieces(self.forecasts),
            **{f"{name}.png": picture for name, picture in pictures.items()},
            "report.html": render_report(self.results, pictures),
            **{name: _json(config) for name, config in files.items()},
        }
        if self.sample is not None:
            contents[SAMPLE_FILE] = self.sample.to_csv(lineterminator="\n")
        self.folder, self.moved_earlier_to = write_folder(folder, contents, _OUTPUTS)

    def closing_lines(self) -> str:
        """Where the files went and, on the last line, the command that trains the winner."""
        lines = []
        if self.reused_runs:
            lines.append(f"Finished runs reused: {self.reused_runs}")
        if self.moved_earlier_to:
            lines.append(f"The earlier comparison was moved to {self.moved_earlier_to}")
        if self.folder:
            lines.append(f"Report: {self.folder / 'report.html'}")
        if command := self.results["commands"]["train"]:
            lines += ["", f"{wording.shipping(self.results)}:", command]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return render_text(self.results)


def _json(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
