"""The gradient check: the kernels' gradients against differences, and float32 against float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pynn._util.checks import whole_number
from pynn._util.errors import InputTypeError
from pynn._util.types import Array
from pynn.backends import create_engine, supports_float64
from pynn.backends.engine import Engine
from pynn.backends.operations import Recur, Unfold
from pynn.backends.program import Program
from pynn.nn.gradcheck.case import Case
from pynn.nn.gradcheck.differences import difference_error
from pynn.nn.gradcheck.report import Finding, GradientReport
from pynn.nn.losses import BatchLoss, LossLike, as_loss
from pynn.nn.model import Model
from pynn.nn.samples import as_samples

__all__ = ["Finding", "GradientReport", "check_gradients"]

ROUNDED_DRAWS = 3
SAMPLES = 5  # the recurrent kernels take samples four at a time, and then the rest
LARGE_BATCH = 67  # several tiles and shards, and a short last one
TRAINING_PROBES = 2


def check_gradients(
    model: Model,
    *,
    loss: LossLike | None = None,
    y: Any = None,
    steps: int = 24,
    depth: int = 3,
    probes: int | None = 32,
    seed: int = 0,
    verbose: bool = True,
) -> GradientReport:
    """Checks the gradients of every weight, the inputs and a starting state, on a copy of `model`.

    Recurrent models are checked through the whole sequence, of `steps` steps unless the model fixes
    them, and again truncated to `depth`. Each tensor or gate is dealt into `probes` groups, and
    each group is moved at once with random signs; None moves every value on its own. Real updates
    on a tiny and a large batch are checked too. `y` gives example targets, for a loss function
    that cannot take random ones of the outputs' shape.
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"check_gradients takes a pynn model, not {type(model).__name__}")
    steps, depth = whole_number("steps", steps), whole_number("depth", depth)
    probes = None if probes is None else whole_number("probes", probes)
    loss = model.loss if loss is None else as_loss(loss)
    y = None if y is None else np.asarray(as_samples("y", y))
    rng, blank = np.random.default_rng(seed), np.zeros((3, model.count_params()))
    engines = [
        create_engine(model.device if supports_float64(model.device) else "cpu", blank),
        create_engine(model.device, blank.astype(np.float32)),
    ]
    if model.dtype == "mixed_bfloat16":
        engines.append(create_engine(model.device, blank.astype(np.float32), True))
    findings: dict[tuple[str, int | None], Finding] = {}
    for program, truncation in _programs(model, steps, depth, may_stream=y is None):
        tiny = 3 if program.batch_wide or isinstance(loss, BatchLoss) else 1
        filling = engines[1].filling_batch if program.recurrent and not truncation else 0
        for samples in (SAMPLES, tiny, LARGE_BATCH, *[filling + SAMPLES] * bool(filling)):
            case = Case(model, loss, program, truncation, samples, samples != SAMPLES, y)
            count = TRAINING_PROBES if case.as_in_training else probes
            for found in _findings(model, case, engines, count, rng):
                key = (found.name, found.depth)
                findings[key] = findings[key].merged(found) if key in findings else found
    report = GradientReport(list(findings.values()))
    if verbose:
        print(report)
    return report


def _programs(
    model: Model, steps: int, depth: int, may_stream: bool
) -> Iterator[tuple[Program, int]]:
    """The programs that the fits train, each with its depth."""
    shape = tuple(size or steps for size in model.input_shape)
    program = model.graph.program(shape, True)
    yield program, 0
    if may_stream and model.state_size and len(shape) == 2 and not model.stream_obstacle():
        program = model.graph.program((max(steps, depth + 2), shape[1]), True, True)
        yield program, depth if program.recurrent else 0
    elif program.recurrent:
        yield program, depth


def _findings(
    model: Model, case: Case, engines: list[Engine], probes: int | None, rng: np.random.Generator
) -> Iterator[Finding]:
    # Rounding can tip a value over a kink, so a narrow type is judged by its best of a few points.
    points = [case.draw_point(rng) for _ in range(ROUNDED_DRAWS)]
    exact, *rounded = ([case.gradient(engine, at) for at in points] for engine in engines)
    function = case.function(engines[0], points[0])
    for name, places in _parts(model, case):
        error, checked, kinks = difference_error(function, points[0], exact[0], places, probes, rng)
        single, *brain = (
            float(
                np.min(
                    [
                        _rounding_error(*pair, places, floor)
                        for pair in zip(exact, each, strict=True)
                    ]
                )
            )
            for each, floor in zip(rounded, (1e-3, 0.1), strict=False)
        )
        yield Finding(name, case.objective.depth or None, error, single, checked, kinks, *brain)


def _parts(model: Model, case: Case) -> Iterator[tuple[str, Array]]:
    """Each tensor, or each gate of one, with its places in the case's flat point."""
    weights, inputs, state = case.split(np.arange(case.size))
    if not case.as_in_training:
        yield "inputs", inputs.ravel()
    for tensor, weight in zip(model.graph.tensors, model.graph.weights, strict=True):
        if tensor.trainable:
            names = [f"{tensor.name}, {gate} gate" for gate in weight.gates] or [tensor.name]
            gates = np.split(tensor.view(weights), len(names), axis=-1)
            yield from zip(names, map(np.ravel, gates), strict=True)
    for part in () if case.as_in_training else model.graph.state:
        # Which steps a cache has seen is a fact, with no gradient.
        if _reads_state(case.program, part.offset) and not part.name.endswith("/filled"):
            yield f"{part.name}, starting state", np.concatenate([*map(part.view, state)], None)


def _reads_state(program: Program, offset: int) -> bool:
    return any(
        0
        <= offset - op.state_offset
        < (op.state_size if isinstance(op, Recur) else op.history * op.channels)
        for op in program.operations
        if isinstance(op, Recur | Unfold)
    )


def _rounding_error(exact: Array, rounded: Array, places: Array, floor: float) -> Any:
    # Below `floor` times the largest gradient, one is all rounding.
    scale = max(np.abs(exact[places]).max(), floor * np.abs(exact).max(), 1e-6)
    return np.abs(rounded[places] - exact[places]).max() / scale
