"""Runs jobs on a Dask cluster."""

import warnings
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any

from pynn._util import threads
from pynn._util.errors import InputError
from pynn.comparison.execution.local import next_of
from pynn.comparison.execution.runs import Job, Run, execute
from pynn.data.splits import Split
from pynn.version import VERSION

CONNECT_SECONDS = 10


class Cluster:
    def __init__(self, address: str, device: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise ImportError(
                "--scheduler needs Dask: install pynn with its 'dask' extra"
            ) from error
        self.dask: Any = distributed
        self.device = device
        self.client = self.dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        if not self.client.nthreads():
            warnings.warn(
                f"the cluster at {address} has no workers yet; runs will wait", stacklevel=3
            )

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[int, Run]]:
        """Yield each job's index and result, as soon as it is finished."""
        # As a task, not scattered, a split is sent once and yet outlives the worker that held it.
        splits = {id(job.split): job.split for job in jobs}
        held = {key: self.client.submit(_same, split, pure=False) for key, split in splits.items()}
        finished: SimpleQueue[Any] = SimpleQueue()
        indices = {}
        for index, job in enumerate(jobs):
            rest = {name: value for name, value in vars(job).items() if name != "split"}
            future = self.client.submit(
                _execute, rest, held[id(job.split)], self.device, VERSION, pure=False
            )
            indices[future] = index
            future.add_done_callback(finished.put)
        try:
            for _ in jobs:
                future = next_of(finished)
                yield indices[future], future.result()
        except (self.dask.KilledWorker, CancelledError) as error:
            raise ConnectionError(f"the Dask cluster could not finish a run: {error}") from error

    def close(self) -> None:
        self.client.close()


def _execute(rest: dict[str, Any], split: Split, device: str, version: str) -> Run:
    """On one thread, since a Dask worker starts as many runs as it has threads."""
    if version != VERSION:
        raise InputError(f"a worker has pynn {VERSION}, but the comparison runs on {version}")
    with threads.limit(1):
        return execute([Job(split=split, **rest)], device)[0]


def _same(value: object) -> object:
    return value
