"""Runs a model forward in calls that are short, so that memory is bounded and Ctrl-C is heard."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.backends.program import Program
from pynn.nn.samples import Samples, items_of, require_finite

if TYPE_CHECKING:
    from pynn.nn.model import Model

CALL_VALUES = 1 << 21  # of input, converted at a time
ROWS_A_CALL = 4096


def run_samples(model: Model, program: Program, x: Samples) -> Array:
    engine, dtype = model.engine, model.array_dtype
    outputs = np.empty((len(x), *program.output_shape), dtype)
    size = max(64, min(CALL_VALUES // program.input_size, 2 * engine.call_cost // program.cost))
    for first in range(0, len(x), size):
        part = slice(first, first + size)
        if not engine.predict(program, items_of(x[part], dtype), outputs[part], None):
            _name_fault("x", x[part], outputs[part], first)
    return outputs


def run_rows(
    model: Model,
    rows: Samples,
    state: Array,
    adapt: Callable[[Program], Program] = lambda program: program,
) -> Array:
    """An output for each row. It moves `state` on."""
    outputs = np.empty((len(rows), model.output_shape[-1] or 1), model.array_dtype)
    for first in range(0, len(rows), ROWS_A_CALL):
        part = slice(first, first + ROWS_A_CALL)
        program = adapt(model.graph.program(rows[part].shape, False, True))
        items = items_of(rows[part], outputs.dtype)
        if not model.engine.predict(program, items, outputs[None, part], state):
            _name_fault("rows", rows[part], outputs[part], first)
    return outputs


def overflow(place: str, values: Samples) -> InputError:
    return InputError(
        f"the output for {place} is not finite: its values, which reach "
        f"{np.abs(values).max():.3g}, overflow inside the model. Scale the data"
    )


def _name_fault(name: str, samples: Samples, outputs: Array, first: int) -> None:
    """There may be none: an engine may also report a NaN in a row that no window touches."""
    require_finite(name, items_of(samples, outputs.dtype), samples.shape[1:], first)
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(1)).all():
        bad = int(finite.argmin())
        raise overflow(f"{name}[{first + bad}]", samples[bad : bad + 1])
