"""How training takes to more cores, to a busy machine and to saturated gates."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from benchmarks.arena import Arena, alternate
from benchmarks.cases import SGEMM_SIZE, from_suite, recurrent
from benchmarks.tables import duration, table

OURS = ["with_pynn.train"]
CASES = [
    *(recurrent("LSTM", batch, 40, 4, 40) for batch in (1000, 32, 1)),
    recurrent("LSTM", 64, 25, 512, 512),
    *(from_suite(name, batch) for name in ("perceptron", "conv") for batch in (1000, 32)),
]


def scaling(arena: Arena) -> Iterator[str]:
    counts = [2**power for power in range(arena.threads.bit_length())]
    with ExitStack() as stack:
        arenas = [stack.enter_context(closing(Arena(count))) for count in counts]

        def row(name: str, work: list[str], case: Any) -> list[str]:
            one, *more = alternate([each.prepare(work, case)[0] for each in arenas])
            return [name, duration(one), *(f"{one / each:.2f}x" for each in more)]

        # What the machine itself gives: its "cores" may be hyperthreads.
        sgemm = ("NumPy's SGEMM, for comparison", ["with_pynn.sgemm"], SGEMM_SIZE)
        rows = [*((case.name, OURS, case) for case in CASES), sgemm]
        header = ["Training step", "1 thread", *(f"{count} threads" for count in counts[1:])]
        yield from table(header, (row(*each) for each in rows))


def adversity(arena: Arena) -> Iterator[str]:
    rows = []
    for case in (CASES[0], CASES[1], CASES[3]):
        for work, title in (("train", "Training"), ("predict", "Predicting")):
            workers = arena.prepare([f"with_pynn.{work}"], case)
            (quiet,) = alternate(workers)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    (crowded,) = alternate(workers)
                finally:
                    busy.kill()
            rows.append([f"{title} {case.name} beside a busy process", f"{crowded / quiet:.2f}x"])
    ordinary = recurrent("LSTM", 64, 500, 4, 40)
    with closing(Arena(arena.threads)) as other:
        workers = arena.prepare(OURS, ordinary) + other.prepare(
            OURS, ordinary._replace(amplitude=50)
        )
        usual, saturated = alternate(workers)
    rows.append([f"Training {ordinary.name} with saturated gates", f"{saturated / usual:.2f}x"])
    return table(["Condition", "Time, against the usual"], rows)
