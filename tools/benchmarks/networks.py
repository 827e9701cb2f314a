"""Training and prediction against the peers, on the CPU and on a GPU."""

import os
from collections.abc import Iterator
from contextlib import closing
from statistics import geometric_mean

import numpy as np

import pynn
from benchmarks.arena import Arena
from benchmarks.cases import SGEMM_SIZE, Case, drawn_at_random, from_suite, recurrent
from benchmarks.tables import against, duration, table

# (batch, steps, inputs, units): the targets for training and prediction.
SHAPES = {
    (1000, 40, 4, 40): (6, 2),
    (32, 40, 4, 40): (5, 2.5),
    (1, 40, 4, 40): (10, 3),
    (64, 100, 16, 64): (3, 2.5),
    (64, 100, 32, 128): (2.5, 2),
    (64, 50, 128, 256): (1.6, 1.2),
    (64, 25, 512, 512): (1.1, 1),
}
PEERS = {"with_torch": "PyTorch", "with_keras": "Keras", "with_onnx": "ONNX Runtime"}


def table_cases() -> list[tuple[Case, tuple[float, float]]]:
    cases = [(recurrent("LSTM", *shape), targets) for shape, targets in SHAPES.items()]
    others = [recurrent("GRU", *shape) for shape in SHAPES if shape[3] <= 128]
    others += [from_suite(name, batch) for name in ("perceptron", "conv") for batch in (32, 1000)]
    return [*cases, *((case, (3, 2)) for case in others)]


def _contest(arena: Arena, case: Case, work: str) -> tuple[list[float], float]:
    """pynn's time and the peers', and the ratio to the fastest peer."""
    peers = list(PEERS)[: 2 if work == "train" else 3]
    if case.dtype == "float64":
        peers.remove("with_keras")  # on JAX it rounds intermediate results to float32
    times = arena.race([f"{module}.{work}" for module in ("with_pynn", *peers)], case)
    return times, min(times[1:]) / times[0]


def _speed_table(arena: Arena, work: str, cases: list[tuple[Case, float]]) -> Iterator[str]:
    rate = 2 * SGEMM_SIZE**3 / arena.race(["with_pynn.sgemm"], SGEMM_SIZE)[0]

    def row(case: Case, target: float) -> list[str]:
        times, ratio = _contest(arena, case, work)
        share = case.flops(work == "train") / times[0] / rate
        return [case.name, *map(duration, times), *against(target, ratio), f"{share:.0%}"]

    peers = list(PEERS.values())[: 2 if work == "train" else 3]
    header = ["Work", "pynn", *peers, "Ratio", "Target", f"Of SGEMM's {rate / 1e9:.0f} GFLOP/s"]
    return table(header, (row(*each) for each in cases))


def train(arena: Arena) -> Iterator[str]:
    cases = [(case, targets[0]) for case, targets in table_cases()]
    return _speed_table(arena, "train", [*cases, (from_suite("lstm", 1000), 4)])


def predict(arena: Arena) -> Iterator[str]:
    return _speed_table(arena, "predict", [(case, targets[1]) for case, targets in table_cases()])


def random(arena: Arena) -> Iterator[str]:
    seed = int(os.environ.get("BENCHMARK_SEED") or int.from_bytes(os.urandom(3)))
    rng, ratios = np.random.default_rng(seed), []

    def row(case: Case) -> list[str]:
        times, ratio = _contest(arena, case, "train")
        ratios.append(ratio)
        return [case.name, duration(times[0]), duration(min(times[1:])), *against(1, ratio)]

    header = ["(batch, steps, inputs) and layers", "pynn", "Fastest peer", "Ratio", "Target"]
    yield from table(header, (row(drawn_at_random(rng)) for _ in range(30)))
    ratio, goal = against(3, geometric_mean(ratios))
    yield f"| **Geometric mean** (seed {seed}) | | | {ratio} | {goal} |"


def stateful(arena: Arena) -> Iterator[str]:
    head = [pynn.Dense(40, "swish")] * 3
    layers = [pynn.LSTM(40, return_sequences=True), *head, pynn.Dense(2)]
    case = Case("The book's stateful `lstm`: 10,000 rows, depth 5", layers, (10_010, 160), 1)
    ours, peer = arena.race(["with_pynn.stateful", "with_torch.stateful"], case)
    row = [case.name, duration(ours), duration(peer), *against(5, peer / ours)]
    return table(["One update", "pynn", "PyTorch", "Ratio", "Target"], [row])


def gpu(arena: Arena) -> Iterator[str]:
    from pynn.backends.opencl.devices import open_device

    # The targets against the eager step and against the graph.
    targets = {
        (1000, 40, 4, 40): (None, 2),
        (10000, 40, 4, 40): (None, 3),
        (32, 40, 4, 40): (3, None),
        (64, 100, 32, 128): (3, None),
        (64, 50, 128, 256): (None, None),
        (64, 25, 512, 512): (None, None),
    }
    contenders = ["with_pynn.train_on_device", "with_torch.train_eager", "with_torch.train_graph"]

    def row(case: Case, goals: tuple[float | None, float | None]) -> list[str]:
        # cuDNN is left to use TF32, whose rounding needs the looser check.
        ours, eager, graph, cpu = arena.race([*contenders, "with_pynn.train"], case, 1e-2)
        ratios = [*against(goals[0], eager / ours), *against(goals[1], graph / ours)]
        return [case.name, *map(duration, (ours, eager, graph)), *ratios, duration(cpu)]

    cases = [(recurrent("LSTM", *shape), goals) for shape, goals in targets.items()]
    cases += [(from_suite(name, 1000), (None, None)) for name in ("perceptron", "conv", "lstm")]
    header = [f"On {open_device('').name}", "pynn", "Eager", "CUDA graph"]
    header += ["To eager", "Target", "To graph", "Target", f"pynn, {arena.threads} CPU threads"]
    with closing(arena):
        yield from table(header, (row(*each) for each in cases))
