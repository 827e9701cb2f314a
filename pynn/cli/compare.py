"""`pynn compare`: which model is better, and whether any has skill."""

import argparse
from pathlib import Path
from typing import Any

from pynn.cli import options

_OWN = ("models", "seeds", "folds", "copies", "spread", "jobs", "scheduler", "device")


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="compare networks and baselines on a series, and give a verdict",
        description="Train a suite of networks on purged walk-forward folds, test them against "
        "baselines and coin-flipped prices, and write a report. A stopped run resumes.",
    )
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="bars or a table (default: daily S&P 500 bars)"
    )
    parser.add_argument(
        "--out",
        default="pynn-report",
        metavar="DIR",
        help="the folder to write (default %(default)s)",
    )
    options.add_data_options(parser)
    protocol = parser.add_argument_group("the comparison")
    protocol.add_argument("--models", metavar="A,B", help="only these networks of the suite")
    for flag, text in (
        ("--seeds", "fits of each network on each fold (default 3)"),
        ("--folds", "walk-forward folds (default 3)"),
        ("--copies", "coin-flipped copies in the control (default and least 19)"),
    ):
        protocol.add_argument(flag, type=int, metavar="N", help=text)
    protocol.add_argument(
        "--spread",
        type=float,
        metavar="PRICE",
        help="as a price, like 0.0001 (default: the file's)",
    )
    where = protocol.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="runs at once (default: one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    options.add_training_options(parser)
    options.add_reader_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from pynn.comparison.api import compare

    names = (*options.READER, *options.DATA, *options.TRAINING, *_OWN)
    comparison = compare(args.file, out=args.out, **options.given(args, names))
    print(comparison, end="\n\n")
    if comparison.reused_runs:
        print(f"Finished runs reused from {Path(args.out, 'runs')}: {comparison.reused_runs}")
    if comparison.moved_earlier_to:
        print(f"The earlier comparison in {args.out} was moved to {comparison.moved_earlier_to}")
    print(f"Report: {Path(args.out, 'report.html')}")
    if command := comparison.results["commands"]["train"]:
        print(f"\nTo train the best network:\n{command}")
    return 0
