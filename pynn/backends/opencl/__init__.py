"""The OpenCL engine. Weights, moments and data stay on the device, and the host waits only when it
asks for a result."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from pynn._util.errors import DeviceError, InputError
from pynn._util.types import Array, Shape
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
from pynn.backends.opencl.devices import open_device
from pynn.backends.opencl.fused import filling_batch
from pynn.backends.opencl.plan import Work
from pynn.backends.opencl.plan_cache import stand_in
from pynn.backends.opencl.queue import queue_of
from pynn.backends.opencl.runs import Job, Results
from pynn.backends.opencl.scheduler import Scheduler
from pynn.backends.planner import Request
from pynn.backends.program import Program

_OPENING = threading.Lock()  # or two threads might each open the device


class OpenCLEngine:
    def __init__(self, values: Array, number: str) -> None:
        with _OPENING:
            self.queue = queue_of(device := open_device(number))
        self._shape, self._dtype = values.shape, values.dtype
        if values.dtype == np.float64 and not device.has_float64:
            raise DeviceError(f"{device.name} has no float64: use dtype='float32'")
        self.call_cost = 1 << (39 if device.is_gpu else 31)
        self.filling_batch = filling_batch(device)
        self.scheduler = self._own = Scheduler(self.queue, shared=False)
        with self.queue.working("placing the weights"):
            self._values, self._bytes = self.queue.upload(values.copy()), values.nbytes

    def read(self) -> Array:
        with self._working("reading the weights"):
            return self.queue.download(self._values, self._shape, self._dtype)

    def write(self, values: Array) -> None:
        with self._working("placing the weights"):
            self.queue.upload(values.astype(self._dtype), self._values)

    def checkpoint(self) -> Callable[[], None]:
        def restore() -> None:
            with self._working("copying the weights"):
                self.queue.copy(self._values, saved, self._bytes)

        with self._working("copying the weights"):
            saved = self.queue.allocate(self._bytes)
            self.queue.copy(saved, self._values, self._bytes)
        return restore

    def predict(self, program: Program, x: Items, outputs: Array, state: Array | None) -> bool:
        work = Work(Request(stand_in(program)), self._dtype, len(outputs), state is not None, True)
        with self._working("predicting"):
            results = self._run_alone(work, x, state)
            outputs[...] = results.outputs.reshape(outputs.shape)
            if state is not None:
                state[...] = results.fetch("state", state.shape)
        return bool(np.isfinite(outputs).all() and np.isfinite(x.values).all())

    def shortcut(self, program: Program, given: Shape, returned: Shape) -> Shortcut:
        size, count = program.input_size, prod(given) // program.input_size

        def run(x: Any, state: Array | None) -> Array | None:
            if type(x) is not np.ndarray or (x.shape, x.dtype) != (given, self._dtype):
                return None
            items = Items(np.ascontiguousarray(x), None, size, size, count)
            outputs = np.empty((count, program.output_size), self._dtype)
            moved = None if state is None else state.copy()
            if not self.predict(program, items, outputs, moved):
                return None
            if state is not None:
                state[...] = moved
            return outputs.reshape(returned)

        return run

    def trainer(self, task: Task, batch: int, keep_outputs: bool) -> Trainer:
        store, member = self.scheduler.place(task.x, task.y)
        request = Request(stand_in(task.program), task.objective, backward=True)

        def train(updates: Updates) -> Pending:
            samples, rule = len(updates.order), updates.rule
            work = Work(
                request,
                self._dtype,
                batch if self.scheduler.shared else min(batch, samples),
                keep_outputs=keep_outputs,
                updates=True,
                clips_norm=bool(rule.clip_norm or rule.clip_global_norm),
            )
            placed = member._replace(samples=samples)
            return self._submit(Job(work, self._values, store, placed, task, updates))

        return train

    def scorer(self, task: Task, keep_outputs: bool) -> Scorer:
        store, member = self.scheduler.place(task.x, task.y)
        member = member._replace(samples=task.samples)
        request = Request(stand_in(task.program), task.objective)
        batch = _rounded_up(task.samples) if self.scheduler.shared else task.samples

        def score(state: Array | None) -> Pending:
            kept = keep_outputs or request.custom_loss
            work = Work(request, self._dtype, batch, state is not None, kept)
            start = None if state is None else state.copy()
            pending = self._submit(Job(work, self._values, store, member, task, state=start))

            def wait() -> tuple[Array, Array | None]:
                losses, outputs = pending()
                if task.batch_loss and outputs is not None:
                    losses = losses + task.batch_loss(outputs, task.first_items)[0]
                return losses, outputs if keep_outputs else None

            return wait

        return score

    def differentiate(
        self, task: Task, state: Array | None, seed: int, with_inputs: bool
    ) -> Derivatives:
        program, stateful = stand_in(task.program), state is not None
        request = Request(program, task.objective, True, with_inputs or stateful, stateful)
        shape = (task.samples, *program.input_shape)
        with self._working("differentiating"):
            work = Work(request, self._dtype, task.samples, stateful)
            results = self._run_alone(work, task.x, state, task, seed)
            return Derivatives(
                float(results.losses[0]),
                results.fetch("gradients", (program.parameter_count,)),
                results.fetch("input_gradient", shape) if request.input_gradient else None,
                None if state is None else results.fetch("state_gradient", state.shape),
            )

    @contextmanager
    def _working(self, doing: str) -> Iterator[None]:
        """What this model has queued comes first."""
        with self.queue.working(doing):
            if self.scheduler.has_work_for(self._values):
                self.scheduler.launch()
            yield

    def _run_alone(
        self, work: Work, x: Items, state: Array | None, task: Task | None = None, seed: int = 0
    ) -> Results:
        store, member = self._own.place(x, task.y if task else None)
        member = member._replace(samples=work.batch)
        job = Job(work, self._values, store, member, task, state=state, seed=seed)
        self._own.submit(job)
        return self._own.results_of(job)

    def _submit(self, job: Job) -> Pending:
        scheduler = self.scheduler
        with self.queue.working("computing"):
            scheduler.submit(job)
            if not scheduler.shared:
                scheduler.launch()

        def wait() -> tuple[Array, Array | None]:
            results = scheduler.results_of(job)
            member = job.member
            losses = results.losses[member.first_step :][: job.steps]
            if not job.work.keep_outputs:
                return losses, None
            return losses, results.outputs[member.first_sample :][: member.samples]

        return wait


def _rounded_up(samples: int) -> int:
    """By at most a quarter, so that models with about as many samples are scored together."""
    unit = 1 << max(0, samples.bit_length() - 3)
    return -(-samples // unit) * unit


@contextmanager
def together(engines: Sequence[Any]) -> Iterator[Callable[[], None]]:
    """See `pynn.backends.together`."""
    queues = {getattr(engine, "queue", None) for engine in engines}
    if len(queues) != 1 or None in queues:
        raise InputError("models that train together must be on one device")
    shared, before = Scheduler(engines[0].queue, True), [each.scheduler for each in engines]
    try:
        for engine in engines:
            engine.scheduler = shared
        yield shared.launch
        shared.launch()
    finally:
        for engine, scheduler in zip(engines, before, strict=True):
            engine.scheduler = scheduler
