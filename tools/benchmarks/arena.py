"""Times contenders in alternation, each in its own process, on the same cores."""

import os
import signal
import time
from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from multiprocessing import get_context
from typing import Any

import numpy as np

ROUNDS, SECONDS_A_ROUND = 7, 0.1


class Worker:
    """It is suspended between requests, so that its idle threads cannot spin on another's time."""

    def __init__(self, threads: int) -> None:
        context = get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end,), daemon=True)
        settings = {"OMP_NUM_THREADS": str(threads), "KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
        os.environ.update(settings)
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they hold back a current BLAS
            os.environ.pop(name, None)
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(cores)[:threads])
        self._process.start()
        os.sched_setaffinity(0, cores)

    def ask(self, *request: Any) -> Any:
        self._signal(signal.SIGCONT)
        self._pipe.send(request)
        answer = self._pipe.recv()
        self._signal(signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: int) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)


class Arena:
    """A contender is "module.function" in this package: it takes a case and returns a Job."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._workers: dict[str, Worker] = {}

    def prepare(
        self, contenders: Iterable[str], case: Any, tolerance: float = 1e-4
    ) -> list[Worker]:
        """Raises AssertionError unless all agree with the first."""
        workers: list[Worker] = []
        expected = None
        entries: Counter[str] = Counter()
        for contender in contenders:
            # One process for each library, and another each time that it enters again.
            entries[library := contender.partition(".")[0]] += 1
            name = f"{library} {entries[library]}"
            if name not in self._workers:
                self._workers[name] = Worker(self.threads)
            workers.append(self._workers[name])
            check = np.ravel(workers[-1].ask("prepare", contender, case))
            expected = check if expected is None else expected
            limit = tolerance * np.abs(expected).max()
            np.testing.assert_allclose(check, expected, rtol=0, atol=limit, err_msg=contender)
        return workers

    def race(self, contenders: Iterable[str], case: Any, tolerance: float = 1e-4) -> list[float]:
        return alternate(self.prepare(contenders, case, tolerance))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
        self._workers.clear()


def alternate(workers: list[Worker]) -> list[float]:
    """Each one's seconds a step: the median of several rounds."""
    rounds = [[worker.ask("time") for worker in workers] for _ in range(ROUNDS)]
    return list(map(float, np.median(rounds, axis=0)))


def _serve(pipe: Any) -> None:
    while True:
        request, *arguments = pipe.recv()
        if request == "prepare":
            module, _, function = arguments[0].partition(".")
            job = getattr(import_module(f"benchmarks.{module}"), function)(arguments[1])
            for _ in range(2):
                started = time.perf_counter()
                job.call()
            calls = max(1, round(SECONDS_A_ROUND / (time.perf_counter() - started)))
            pipe.send(job.check)
        elif request == "time":
            call = job.call
            if calls > 1:
                call()  # wakes the threads and refills the caches
            started = time.perf_counter()
            for _ in range(calls):
                call()
            pipe.send((time.perf_counter() - started) / (calls * job.steps))
        else:
            pipe.send(_each_call(job.call, arguments[0]))


def _each_call(call: Any, count: int) -> Any:
    clock, stamps = time.perf_counter, [0.0] * (count + 1)
    for number in range(count):
        stamps[number] = clock()
        call()
    stamps[count] = clock()
    return np.diff(stamps)
