"""The CPU engine: the compiled core behind the seam."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from pynn._util.threads import get_num_threads
from pynn._util.types import Array, Shape
from pynn.backends.cpu import isa, schedule
from pynn.backends.cpu.fusion import specialised
from pynn.backends.cpu.queues import Queue, side_by_side
from pynn.backends.engine import (
    Derivatives,
    Items,
    Pending,
    Scorer,
    Shortcut,
    Task,
    Trainer,
    Updates,
)
from pynn.backends.planner import Request, plan_buffers
from pynn.backends.program import Program

if TYPE_CHECKING:
    from pynn.backends.cpu._core import Plan

KEPT_PLANS = 8
# With the samples of a batch, whether they may bring a state, and the threads.
PlanKey = tuple[Request, int, bool, int]


class CpuEngine:
    call_cost, filling_batch = 1 << 33, 0

    def __init__(self, values: Array, mixed: bool = False) -> None:
        self._core = isa.load_core(isa.CHOSEN, 8 * values.itemsize)
        self._bfloat16 = isa.bfloat16() if mixed else isa.Bfloat16.NONE
        pitch = -(-values.shape[1] // 16) * 16  # so that each row starts on a cache line
        rows = self._core.aligned_zeros(3 * pitch)[: 3 * pitch].reshape(3, pitch)
        self._values: Array = rows[:, : values.shape[1]]
        self._values[...] = values
        self._revision = np.zeros(1, np.int64)
        self._idle_plans: dict[PlanKey, Plan] = {}
        self.queue = Queue()

    def read(self) -> Array:
        self.queue.finish()
        return self._values

    def write(self, values: Array) -> None:
        self.read()[: len(values)] = values
        self._revision += 1

    def checkpoint(self) -> Callable[[], None]:
        saved = self.read().copy()
        return lambda: self.write(saved)

    def predict(self, program: Program, x: Items, outputs: Array, state: Array | None) -> bool:
        self.queue.finish()
        with self._plan(Request(program), len(outputs), state) as plan:
            return plan.predict(x, len(outputs), outputs, state)

    def shortcut(self, program: Program, given: Shape, returned: Shape) -> Shortcut:
        samples, stream = prod(given) // program.input_size, len(given) == 1
        plan = self._take((Request(program), samples, stream, get_num_threads()))
        run: Shortcut = self._core.Shortcut(plan, given, returned).run
        return run

    def trainer(self, task: Task, batch: int, keep_outputs: bool) -> Trainer:
        request = Request(task.program, task.objective, backward=True)

        def train(updates: Updates) -> tuple[Array, Array | None]:
            order, rates, seeds, rule = updates
            losses, coefficients = np.empty(len(rates)), np.array(rule, self._values.dtype)
            outputs = self._outputs(task, len(order)) if keep_outputs else None
            with self._plan(request, batch, None) as plan:
                plan.train(task, order, batch, coefficients, rates, seeds, losses, outputs)
            return losses, outputs

        return lambda updates: self.queue.submit(lambda: train(updates))

    def scorer(self, task: Task, keep_outputs: bool) -> Scorer:
        def score(state: Array | None) -> tuple[Array, Array | None]:
            outputs = self._outputs(task, task.samples) if keep_outputs or task.batch_loss else None
            with self._plan(Request(task.program, task.objective), task.samples, state) as plan:
                loss = plan.score(task, outputs, state, 0, None, None)
            if task.batch_loss and outputs is not None:
                loss += task.batch_loss(outputs, task.first_items)[0]
            return np.array([loss]), outputs if keep_outputs else None

        def submit(state: Array | None) -> Pending:
            moved = None if state is None else state.copy()
            return self.queue.submit(lambda: score(moved))

        return submit

    def differentiate(
        self, task: Task, state: Array | None, seed: int, with_inputs: bool
    ) -> Derivatives:
        self.queue.finish()
        stateful = state is not None
        request = Request(task.program, task.objective, True, with_inputs or stateful, stateful)
        shape = (task.samples, *task.program.input_shape)
        dx = np.empty(shape, self._values.dtype) if request.input_gradient else None
        moved, d_state = (None, None) if state is None else (state.copy(), np.zeros_like(state))
        with self._plan(request, task.samples, state) as plan:
            loss = plan.score(task, None, moved, seed, dx, d_state)
            return Derivatives(loss, plan.gradient(), dx, d_state)

    def _outputs(self, task: Task, samples: int) -> Array:
        return np.empty((samples, *task.program.output_shape), self._values.dtype)

    @contextmanager
    def _plan(self, request: Request, samples: int, state: Array | None) -> Iterator[Plan]:
        """A plan in use is out of the cache, so threads that overlap never share one."""
        key = (request, samples, state is not None, get_num_threads())
        plan = self._take(key)
        yield plan
        self._idle_plans[key] = plan

    def _take(self, key: PlanKey) -> Plan:
        plan = self._idle_plans.pop(key, None)
        if plan is not None:
            return plan
        request, samples, stateful, threads = key
        for number, idle in enumerate(reversed(list(self._idle_plans))):
            # A plan for another thread count would hold as much memory again.
            if number >= KEPT_PLANS or idle[:-1] == key[:-1]:
                self._idle_plans.pop(idle, None)
        if not (stateful or self._bfloat16):
            request = request._replace(program=specialised(request.program, request.backward))
        machine = schedule.Machine(threads, self._values.itemsize, self._bfloat16)
        cut = schedule.for_request(request, samples, machine)
        make: type[Plan] = self._core.Plan
        memory = (self._values, self._revision)
        return make(request, plan_buffers(request), cut, samples, *memory, self._bfloat16)


def together(engines: Sequence[CpuEngine]) -> AbstractContextManager[Callable[[], None]]:
    return side_by_side([engine.queue for engine in engines])
