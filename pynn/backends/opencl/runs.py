"""Runs jobs of one kind in the same launches, each on its own model's weights and data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from pynn._util.types import Array, Shape
from pynn.backends.engine import Task, Updates
from pynn.backends.opencl.enqueuing import Launch, enqueue
from pynn.backends.opencl.plan import Plan, Work
from pynn.backends.opencl.queue import Queue
from pynn.backends.opencl.store import Store
from pynn.backends.opencl.structures import Member


@dataclass(eq=False)
class Job:
    """One call of one model. Its `member` is completed by the run that takes it."""

    work: Work
    weights: Any
    store: Store
    member: Member
    task: Task | None = None
    updates: Updates | None = None
    state: Array | None = None
    seed: int = 0  # where there are no updates
    results: Results | None = None  # once it has started

    @property
    def steps(self) -> int:
        return -(-self.member.samples // self.work.batch)


class Results:
    """What a run leaves on the device, fetched once for all of its jobs."""

    def __init__(self, queue: Queue, work: Work, samples: int, steps: int) -> None:
        self._queue, self._work, self._samples = queue, work, samples
        program, itemsize = work.request.program, work.dtype.itemsize
        self.host_losses = np.zeros(steps)
        counts = {
            "losses": steps if work.request.objective else None,
            "outputs": samples * program.output_size if work.keep_outputs else None,
            "input_gradient": samples * program.input_size if work.request.input_gradient else None,
        }
        self.buffers = {
            name: None if count is None else queue.allocate(count * itemsize)
            for name, count in counts.items()
        }

    def fetch(self, name: str, shape: Shape) -> Array:
        with self._queue.working("reading a result"):
            return self._queue.download(self.buffers[name], shape, self._work.dtype)

    @cached_property
    def losses(self) -> Array:
        return self.host_losses + self.fetch("losses", self.host_losses.shape)

    @cached_property
    def outputs(self) -> Array:
        return self.fetch("outputs", (self._samples, *self._work.request.program.output_shape))


class Run:
    """Longer jobs come first, so that those still at work are always the first of the models."""

    def __init__(self, queue: Queue, plan: Plan, jobs: Sequence[Job]) -> None:
        self._queue, self._plan, self._work = queue, plan, jobs[0].work
        self._jobs = jobs = sorted(jobs, key=lambda job: -job.steps)
        samples = [0, *accumulate(job.member.samples for job in jobs)]
        steps = [0, *accumulate(job.steps for job in jobs)]
        for job, sample, step in zip(jobs, samples, steps, strict=False):
            job.member = job.member._replace(first_sample=sample, first_step=step)
        work, itemsize = self._work, self._work.dtype.itemsize
        self._results = Results(queue, work, samples[-1], steps[-1])
        pitch = 3 * work.request.program.parameter_count
        self._weight_bytes = pitch * itemsize
        tables = {
            name: table if table is None else queue.upload(table) for name, table in self._tables()
        }
        updates = [job.updates for job in jobs if job.updates]
        tables["order"] = queue.allocate(8 * samples[-1]) if updates else None
        for each, first in zip(updates, samples, strict=False):  # too long to be joined first
            queue.upload(np.asarray(each.order, np.int64), tables["order"], 8 * first)
        self._results.buffers |= {name: tables[name] for name in ("state", "state_gradient")}
        self._results.buffers["gradients"] = plan.gradients
        self._arguments = plan.arguments | tables | self._results.buffers
        self._arguments |= {
            "data": jobs[0].store.buffer(),
            "weights": self._stacked_weights(),
            "pitch": np.int64(pitch),
            "batch": work.batch,
            "terms": queue.allocate(steps[-1] * (plan.slice_count + 1) * itemsize),
        }
        plan.launches.bind(self._arguments)

    def steps(self, commands: Any) -> Iterator[bool]:
        """Enqueues one batch of every model for each item drawn."""
        plan, live = self._plan, list(self._jobs)
        first, *later = plan.launches.stages
        for step in range(live[0].steps):
            while live[-1].steps <= step:
                live.pop()
            enqueue(commands, first, len(live), step)
            for stage in later:
                self._take_loss_in_python(live, step)
                enqueue(commands, stage, len(live), step)
            yield True
        if plan.sum_terms:
            launch = Launch(plan.sum_terms, len(self._results.host_losses), plan.launches.group)
            enqueue(commands, [launch], 1, 0)

    def finish(self) -> None:
        for job in self._jobs:
            job.results = self._results
        if self._work.updates and len(self._jobs) > 1:
            stacked, size = self._arguments["weights"], self._weight_bytes
            for number, job in enumerate(self._jobs):
                self._queue.copy(job.weights, stacked, size, start=number * size)

    def _stacked_weights(self) -> Any:
        if len(self._jobs) == 1:
            return self._jobs[0].weights
        size = self._weight_bytes
        stacked = self._queue.allocate(len(self._jobs) * size)
        for number, job in enumerate(self._jobs):
            self._queue.copy(stacked, job.weights, size, to=number * size)
        return stacked

    def _tables(self) -> Iterator[tuple[str, Array | None]]:
        jobs, work = self._jobs, self._work
        updates = [job.updates for job in jobs if job.updates]
        yield "members", np.array([job.member for job in jobs], np.int64)
        yield "rates", _joined([each.rates for each in updates], work.dtype)
        yield "rules", _joined([np.array(each.rule) for each in updates], work.dtype)
        seeds = [job.updates.seeds if job.updates else np.array([job.seed]) for job in jobs]
        yield "seeds", _joined(seeds, np.uint32)
        state = None
        if work.with_state:
            state = np.zeros((len(jobs), work.batch, work.request.program.state_size), work.dtype)
            for rows, job in zip(state, jobs, strict=True):
                rows[: job.member.samples] = job.state
        yield "state", state
        yield "state_gradient", np.zeros_like(state) if work.request.state_gradient else None

    def _take_loss_in_python(self, live: list[Job], step: int) -> None:
        batch, queue, plan = self._work.batch, self._queue, self._plan
        shape = (len(live), batch, *self._work.request.program.output_shape)
        outputs = queue.download(plan.y, shape, self._work.dtype)
        gradients = np.zeros_like(outputs)
        for job, y, dy in zip(live, outputs, gradients, strict=True):
            assert job.task is not None
            assert job.task.batch_loss is not None
            order = job.updates.order if job.updates else job.task.first_items
            items = order[step * batch : (step + 1) * batch]
            loss, dy[: len(items)] = job.task.batch_loss(y[: len(items)], items)
            self._results.host_losses[job.member.first_step + step] = loss
        queue.upload(gradients, plan.dy)


def _joined(arrays: list[Array], dtype: Any) -> Array | None:
    return np.concatenate(arrays, dtype=dtype, casting="unsafe") if arrays else None
