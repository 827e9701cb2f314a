"""A model taken one row at a time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pynn._util.errors import InputError
from pynn._util.types import Array
from pynn.nn.inference import overflow, run_rows
from pynn.nn.samples import as_array, as_samples, converted, finite_items

if TYPE_CHECKING:
    from pynn.nn.model import Model


class Stream:
    """Carries state from row to row, and follows the model's weights as they change."""

    def __init__(self, model: Model) -> None:
        self._model, self._dtype = model, model.array_dtype
        self._features = model.input_shape[-1] or 1
        program = model.graph.program((1, self._features), False, True)
        self._step = model.engine.shortcut(program, (self._features,), (program.output_size,))
        self._state = np.zeros((1, model.state_size), self._dtype)

    def step(self, row: Any) -> Array:
        """One row in, one output out. A row that is refused leaves the state as it was."""
        output = self._step(row, self._state)
        if output is None and (output := self._step(as_array("row", row), self._state)) is None:
            row = np.atleast_1d(converted(as_array("row", row), self._dtype))
            if row.shape != (self._features,):
                raise InputError(f"a row must have shape ({self._features},), not {row.shape}")
            finite_items("row", row, self._dtype)
            if (output := self._step(row, self._state)) is None:
                raise overflow("the row", row)
        return output

    def run(self, rows: Any) -> Array:
        """The outputs of `step` for each of these rows, at the speed of a batch."""
        state = self._state.copy()
        outputs = run_rows(self._model, as_samples("rows", rows), state)
        self._state = state
        return outputs

    @property
    def state(self) -> Array:
        """A copy of the state, layer after layer: h then c, or recent inputs, keys and values."""
        state: Array = self._state[0].copy()
        return state

    @state.setter
    def state(self, saved: Array) -> None:
        state = converted(as_array("state", saved), self._dtype)
        if state.shape != self._state.shape[1:]:
            raise InputError(f"the state has shape {self._state.shape[1:]}, not {state.shape}")
        if not np.isfinite(state).all():
            raise InputError("the state holds a value that is not finite")
        self._state = state[None].copy()

    def reset(self) -> None:
        self._state = np.zeros_like(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._model,), self.state

    def __setstate__(self, state: Array) -> None:
        self.state = state
