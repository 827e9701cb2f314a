"""Decides which jobs share launches, and starts them."""

from collections import deque
from itertools import zip_longest
from typing import Any

from pynn._util.errors import DeviceError
from pynn.backends.engine import Items
from pynn.backends.opencl.plan import Work
from pynn.backends.opencl.plan_cache import plans_of
from pynn.backends.opencl.queue import Queue
from pynn.backends.opencl.runs import Job, Results, Run
from pynn.backends.opencl.store import Store
from pynn.backends.opencl.structures import Member

MOST_RUNS_AT_ONCE = 8


class Scheduler:
    """One model's own, or the one that several share inside `together`."""

    def __init__(self, queue: Queue, shared: bool) -> None:
        self.queue, self.shared, self._plans = queue, shared, plans_of(queue)
        self._store = Store(queue)
        self._lines: dict[int, deque[Job]] = {}  # each model's jobs, which run in order

    def place(self, x: Items, y: Items | None) -> tuple[Store, Member]:
        if not self.shared:
            store = Store(self.queue)
            return store, store.place(x, y)
        if not self._store.has_room_for(x, y):
            self._store = Store(self.queue)
        return self._store, self._store.place(x, y)

    def submit(self, job: Job) -> None:
        self._lines.setdefault(id(job.weights), deque()).append(job)

    def results_of(self, job: Job) -> Results:
        if job.results is None:
            self.launch()
        if job.results is None:
            raise DeviceError("this work never started, since work that was queued with it failed")
        return job.results

    def has_work_for(self, weights: Any) -> bool:
        return id(weights) in self._lines

    def launch(self) -> None:
        """Starts every job. If one fails, those that have not started are dropped."""
        with self.queue.working("computing"):
            lines, self._lines = list(self._lines.values()), {}
            while lines := [line for line in lines if line]:
                self._start(self._next_round(lines))
            self.queue.commands.flush()

    def _next_round(self, lines: list[deque[Job]]) -> list[list[Job]]:
        """Takes first jobs, grouped by their work. Scores wait for all training, to go together."""
        training = [line for line in lines if line[0].work.updates]
        groups: dict[Work, list[Job]] = {}
        for line in training or lines:
            job = line[0]
            if job.work not in groups and len(groups) == MOST_RUNS_AT_ONCE:
                continue
            group = groups.setdefault(job.work, [])
            has_room = len(group) < job.work.models_that_fit(self.queue.device)
            if not group or (has_room and group[0].store is job.store):
                group.append(line.popleft())
        return list(groups.values())

    def _start(self, groups: list[list[Job]]) -> None:
        """Runs of different work take turns, and a device may overlap them."""
        runs = [Run(self.queue, self._plans.get(jobs[0].work, len(jobs)), jobs) for jobs in groups]
        # A loss in Python reads from the main queue at every step.
        waits = any(jobs[0].work.request.custom_loss for jobs in groups)
        with self.queue.branching(1 if waits else len(runs)) as branches:
            steps = [run.steps(branches[i % len(branches)]) for i, run in enumerate(runs)]
            deque(zip_longest(*steps), maxlen=0)
        for run in runs:
            run.finish()
