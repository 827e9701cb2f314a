"""`pynn predict`: a saved model's forecasts for a file."""

import argparse
from typing import Any

from pynn._util.errors import InputError
from pynn._util.files import as_path, check_output, write_output
from pynn.cli import options
from pynn.cli.notes import show_notes

_MOST_SHOWN = 8


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="write a saved model's forecasts for a file",
        description="Write a forecast, in the data's own units, for every bar with enough "
        "history. Each is made from its bar and the ones before it.",
    )
    parser.add_argument("model", metavar="MODEL", help="from `pynn train`")
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="of the kind that the model was trained on"
    )
    parser.add_argument("--out", required=True, metavar="FORECASTS.csv", help="the file to write")
    parser.add_argument(
        "--positions", action="store_true", help="add the position to hold, as the report trades it"
    )
    options.add_options(parser, "predict")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pynn._util.tables import csv_pieces
    from pynn.forecasting import Forecaster
    from pynn.loading import load

    given = options.keywords(args)
    check_output(args.out, "forecasts", options.inputs_of([args.model, *args.files], given))
    forecaster = load(as_path(args.model), given.pop("device", "cpu"))
    if not isinstance(forecaster, Forecaster):
        raise InputError(
            f"{args.model} is a bare network, with no recipe to turn a file into its inputs: "
            "use a model from `pynn train`, or this one's `predict` in Python"
        )
    source = options.source_of(args.files, given)
    forecasts = forecaster.predict(source, **given)
    notes = forecasts.attrs["notes"]
    if args.positions and "position" not in forecasts:
        forecasts["position"] = forecaster.positions(source, **given)
    write_output(args.out, lambda: csv_pieces(forecasts), "forecasts")
    show_notes(notes)
    last = [f"{name} {value:.6g}" for name, value in forecasts.iloc[-1].items()]
    shown = last if len(last) <= _MOST_SHOWN else [*last[: _MOST_SHOWN - 1], "...", last[-1]]
    place = " for ".join(map(str, forecasts.index[-1:].to_frame().iloc[0]))
    print(f"Wrote {len(forecasts):,} forecasts to {args.out}.")
    print(f"The last, at {place}: {', '.join(shown)}")
    return 0
