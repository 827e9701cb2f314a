"""Runs work on plain threads, which is enough because the core and NumPy release the GIL."""

import math
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from queue import Empty, SimpleQueue

from pynn._util import threads

# On Windows, Ctrl-C cannot interrupt a wait, so no wait is longer than this.
WAIT_SECONDS = 0.1
# A fit takes the GIL back many times an epoch. Beside busy Python, each would cost it 5 ms.
SWITCH_SECONDS = 1e-4


@dataclass(frozen=True)
class Task[T]:
    do: Callable[[], T]
    kind: Hashable = None
    size: int = 1
    """Tasks of one kind take time in proportion to their size."""


class Schedule[T]:
    """Hands out the longest task first, and shares the cores among those that are running.

    Lengths are estimated from the tasks that have finished. Results never depend on the order.
    """

    def __init__(self, tasks: Sequence[Task[T]], cores: int, width: int) -> None:
        self.tasks, self.cores, self.width = tasks, cores, width
        self.waiting: dict[Hashable, list[int]] = {}
        for index in sorted(range(len(tasks)), key=lambda index: (tasks[index].size, -index)):
            self.waiting.setdefault(tasks[index].kind, []).append(index)
        self.pace: dict[Hashable, float] = {}
        self.running: list[int] = []
        self.cancelled = False
        self.lock = threading.Lock()

    def do_next(self) -> tuple[int, T]:
        with self.lock:
            kind = max((kind for kind in self.waiting if self.waiting[kind]), key=self._urgency)
            index = self.waiting[kind].pop()
            self.running.append(index)
        task, start = self.tasks[index], time.perf_counter()
        try:
            with threads.limit(lambda: self._share(index)):
                return index, task.do()
        finally:
            pace = (time.perf_counter() - start) / max(task.size, 1)
            with self.lock:
                self.running.remove(index)
                self.pace[kind] = max(pace, self.pace.get(kind, 0))

    def _urgency(self, kind: Hashable) -> tuple[float, int]:
        """A kind of which none has finished may be the slowest; such kinds take turns."""
        left = self.waiting[kind]
        return self.pace.get(kind, math.inf) * max(self.tasks[left[-1]].size, 1), len(left)

    def _share(self, index: int) -> int:
        """The core asks this before each chunk of work, so it is also where a fit is stopped."""
        if self.cancelled:
            raise CancelledError
        with self.lock:
            if any(self.waiting.values()):
                return max(self.cores // self.width, 1)
            each, spare = divmod(self.cores, len(self.running))
            return each + (self.running[::-1].index(index) < spare)  # the newest has most left


@contextmanager
def started[T](tasks: Sequence[Task[T]], most: int | None) -> Iterator[Iterator[tuple[int, T]]]:
    """Start at most `most` tasks at a time, and give each one's index and result as it ends.

    Leaving the block cancels whatever is left.
    """
    cores = threads.get_num_threads()
    width = min(most or cores, cores, len(tasks))
    if width <= 1:
        yield ((index, task.do()) for index, task in enumerate(tasks))
        return
    schedule = Schedule(tasks, cores, width)
    pool = ThreadPoolExecutor(width, thread_name_prefix="pynn")
    finished: SimpleQueue[Future[tuple[int, T]]] = SimpleQueue()
    try:
        for _ in tasks:
            pool.submit(schedule.do_next).add_done_callback(finished.put)
        yield (next_of(finished).result() for _ in tasks)
    finally:
        schedule.cancelled = True
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def importing(modules: Sequence[str]) -> Iterator[None]:
    """Import `modules` while the block trains: imports need the GIL, and training hardly does."""
    usual, pool = sys.getswitchinterval(), ThreadPoolExecutor(1, thread_name_prefix="pynn")
    try:
        sys.setswitchinterval(min(usual, SWITCH_SECONDS))
        imports = [pool.submit(import_module, module) for module in modules]
        yield
        # Two threads that import one package may see it half made.
        while wait(imports, WAIT_SECONDS).not_done:
            continue
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if usual > 2 * SWITCH_SECONDS:  # otherwise, whoever shortened it restores it
            sys.setswitchinterval(usual)


def next_of[T](queue: SimpleQueue[T]) -> T:
    while True:
        try:
            return queue.get(timeout=WAIT_SECONDS)
        except Empty:
            continue
