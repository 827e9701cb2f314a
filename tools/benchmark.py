"""Times pynn against PyTorch, Keras and ONNX Runtime, and prints Markdown tables. Linux only.

pip install -e '.[bench]'
python tools/benchmark.py [SECTION ...] [--write docs/performance.md]
"""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import (
    cores,
    forecasts,
    formulas,
    interfaces,
    many_models,
    networks,
    usage,
    whole_comparison,
)
from benchmarks.arena import Arena

from pynn._util.files import write_atomically
from pynn._util.threads import available_cores

Section = Callable[[Arena], Iterator[str]]
USUAL: dict[str, Section] = {
    "train": networks.train,
    "predict": networks.predict,
    "train-blocks": networks.train_blocks,
    "predict-blocks": networks.predict_blocks,
    "stateful": networks.stateful,
    "random": networks.random,
    "latency": usage.latency,
    "suite": usage.suite,
    "comparison": whole_comparison.on_cores,
    "interfaces": interfaces.interfaces,
    "momentum": forecasts.momentum,
    "pool": forecasts.pool,
    "formulas": formulas.formulas,
    "scaling": cores.scaling,
    "adversity": cores.adversity,
    "footprint": usage.footprint,
}
# The rest need bfloat16 instructions, a GPU, or ETTh1 and neuralforecast.
SECTIONS = USUAL | {
    "train-bfloat16": networks.train_bfloat16,
    "predict-bfloat16": networks.predict_bfloat16,
    "gpu": networks.gpu,
    "gpu-together": many_models.race,
    "gpu-profile": many_models.profile,
    "gpu-comparison": whole_comparison.on_opencl,
    "gpu-interfaces": interfaces.on_opencl,
    "horizons": forecasts.horizons,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time pynn against its peers.")
    parser.add_argument(
        "sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default the first {len(USUAL)}"
    )
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument(
        "--write", type=Path, metavar="PAGE", help="replace the tables in this page"
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    for name in args.sections or USUAL:
        lines = []
        with closing(Arena(args.threads)) as arena:
            print(f"\n{name}\n")
            for line in SECTIONS[name](arena):
                print(line, flush=True)
                lines.append(line)
        if args.write:
            _replace_table(args.write, name, "\n".join(lines))


def _replace_table(page: Path, name: str, text: str) -> None:
    marks = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    old = page.read_text(encoding="utf-8")
    write_atomically(page, marks.sub(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", old))


if __name__ == "__main__":
    main()
