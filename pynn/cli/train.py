"""`pynn train`: fit one model, and save it with its data recipe."""

import argparse
from typing import Any

from pynn.cli import options
from pynn.cli.outputs import check_out, show_notes


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        help="fit one model, and save it with its features and scaling",
        description="Fit one network of a suite or config, as `pynn compare` does, and save it "
        "with all that `pynn predict` and `pynn export` need.",
    )
    parser.add_argument("file", metavar="FILE", help="bars or a table")
    parser.add_argument("--model", required=True, metavar="NAME", help="a network, such as lstm")
    parser.add_argument("--out", required=True, metavar="MODEL", help="the file to write")
    parser.add_argument("--seed", type=int, metavar="N", help="default 0")
    options.add_data_options(parser)
    options.add_training_options(parser)
    options.add_reader_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pynn.forecasting import train

    check_out(args.out, args.file, args.config)
    names = (*options.READER, *options.DATA, *options.TRAINING, "seed", "device")
    forecaster = train(args.file, args.model, **options.given(args, names))
    forecaster.save(args.out)
    about = forecaster.about
    show_notes(about["notes"])
    print(
        f"Trained {args.model} ({forecaster.model.count_params():,} parameters) on "
        f"{about['training_rows']:,} windows; the next {about['validation_rows']:,} were held out."
    )
    print(f"Saved {args.out}, which forecasts {' and '.join(forecaster.targets)}.")
    return 0
