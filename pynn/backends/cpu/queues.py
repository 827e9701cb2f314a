"""Many models at once: each core takes whole models, which needs no barrier between cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pynn._util.threads import get_num_threads, limit

PATIENCE = 0.05  # seconds between looks at the caller's thread limit, and for Ctrl-C


class Queue:
    """One model's work, in order. Unless it is `held`, each job runs as it is submitted."""

    def __init__(self) -> None:
        self.held = False
        self.jobs: deque[Callable[[], None]] = deque()

    def submit[Result](self, job: Callable[[], Result]) -> Callable[[], Result]:
        results: list[Result] = []
        if self.held:
            self.jobs.append(lambda: results.append(job()))
        else:
            results.append(job())

        def wait() -> Result:
            if not results:
                self.finish()
            return results[0]

        return wait

    def finish(self) -> None:
        while self.jobs:
            self.jobs.popleft()()


@contextmanager
def side_by_side(queues: Sequence[Queue]) -> Iterator[Callable[[], None]]:
    """Holds the queues, and gives a function that empties them all."""
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(len(queues) or 1) as pool:

        def launch() -> None:
            waiting = deque(queue for queue in queues if queue.jobs)
            threads, unfinished = get_num_threads(), set(waiting)
            if min(threads, len(waiting)) <= 1:
                for queue in waiting:
                    queue.finish()
                return

            def work() -> None:
                # The last few models take over the cores of those that have ended.
                with limit(lambda: threads // max(1, len(unfinished))):
                    for queue in _drained(waiting):
                        for job in _drained(queue.jobs):
                            job()
                        unfinished.remove(queue)

            workers = {pool.submit(work) for _ in range(min(threads, len(waiting)))}
            try:
                while workers:
                    ended, workers = wait(workers, PATIENCE)
                    for worker in ended:
                        worker.result()
                    threads = get_num_threads()
            finally:
                for queue in queues:
                    queue.jobs.clear()
                wait(workers)

        try:
            for queue in queues:
                queue.held = True
            yield launch
        finally:
            for queue in queues:
                queue.held = False
                queue.jobs.clear()


def _drained[Item](items: deque[Item]) -> Iterator[Item]:
    """Other threads may empty the deque meanwhile."""
    while True:
        try:
            item = items.popleft()
        except IndexError:
            return
        yield item
