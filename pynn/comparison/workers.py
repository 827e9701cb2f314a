"""Where runs happen: in this process, in local worker processes, or on a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, as_completed
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from pynn import threads
from pynn.comparison.runs import Job, Run, execute
from pynn.version import VERSION

RESTARTS_WITHOUT_PROGRESS = 3
IDLE_SECONDS = 120
CONNECT_SECONDS = 10


class LocalWorkers:
    """Shares this process's threads among `count` workers, and replaces any that is killed."""

    def __init__(self, count: int | None, device: str) -> None:
        self.device = device
        self.threads = threads.get_num_threads()
        self.count = min(count or (self.threads if device == "cpu" else 1), self.threads)
        self.pool: Any = None

    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Run]]:
        """Yield each job's key and result, as soon as it is finished."""
        busy = min(self.count, len(jobs))
        settings = (self.device, self.threads // max(busy, 1), VERSION)
        if busy <= 1:
            for key, job in jobs.items():
                yield key, execute(job.spec, job.split, job.seed, *settings)
            return
        waiting, restarts = dict(jobs), 0
        while waiting:
            self.pool = self.pool or ProcessPoolExecutor(
                busy, timeout=IDLE_SECONDS, initializer=_follow_parent, initargs=(os.getpid(),)
            )
            running: dict[Future[Run], str] = {}
            try:
                while waiting:
                    # One job for each worker: loky cannot drop a queue of them quietly on Ctrl-C.
                    unsent = [key for key in waiting if key not in running.values()]
                    for key in unsent[: busy - len(running)]:
                        job = waiting[key]
                        arguments = (job.spec, job.split, job.seed, *settings)
                        running[self.pool.submit(execute, *arguments)] = key
                    finished = next(as_completed(running))
                    yield running[finished], finished.result()
                    del waiting[running.pop(finished)]
                    restarts = 0
            except BrokenExecutor as error:
                self.close()
                if (restarts := restarts + 1) > RESTARTS_WITHOUT_PROGRESS:
                    raise ChildProcessError(
                        "worker processes keep dying, perhaps for lack of memory: try --jobs 1"
                    ) from error

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown(kill_workers=True)
            self.pool = None


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it. On Windows, orphans end once they are idle."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


class DaskWorkers:
    """One thread for each run, since a Dask worker starts as many runs as it has threads."""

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

    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Run]]:
        """Yield each job's key and result, as soon as it is finished."""
        # As a task, not scattered, a split is sent once and yet outlives the worker that held it.
        splits = {id(job.split): job.split for job in jobs.values()}
        held = {key: self.client.submit(_same, split, pure=False) for key, split in splits.items()}
        settings = (self.device, 1, VERSION)
        futures = {
            self.client.submit(
                execute, job.spec, held[id(job.split)], job.seed, *settings, pure=False
            ): key
            for key, job in jobs.items()
        }
        try:
            for future in self.dask.as_completed(futures, loop=self.client.loop):
                yield futures[future], future.result()
        except (self.dask.KilledWorker, CancelledError) as error:
            raise ConnectionError(f"the Dask cluster could not finish a run: {error}") from error

    def close(self) -> None:
        self.client.close()


def _same(value: object) -> object:
    return value
