"""How many threads the CPU core may use."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pynn._util.checks import whole_number

MOST_THREADS = 256


def cpu_quota(root: Path = Path("/")) -> float:
    """The tightest CPU quota, in cores, of this process's control groups and their parents."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    if not membership.exists():
        return math.inf
    quotas = [math.inf]
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            files = [mount / controllers / folder / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                quota, period = " ".join(file.read_text() for file in files).split()
                if quota not in ("max", "-1"):
                    quotas.append(int(quota) / int(period))
    return min(quotas)


def _allowed_cores() -> int:
    return max(1, int(min(os.process_cpu_count() or 1, cpu_quota(), MOST_THREADS)))


def available_cores() -> int:
    """The cores that affinity, the container's quota and OMP_NUM_THREADS leave to this process."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(_allowed_cores(), int(asked) if asked.isdecimal() and int(asked) else MOST_THREADS)


class _ThisThread(threading.local):
    limit: Callable[[], int] | None = None


_this_thread = _ThisThread()
_threads = available_cores()


def get_num_threads() -> int:
    """The most threads that a call from this thread will use."""
    limit = _this_thread.limit
    return _threads if limit is None else max(1, min(_threads, limit()))


def set_num_threads(count: int) -> None:
    """Sets the thread count for the whole process. Results do not depend on it."""
    global _threads
    _threads = whole_number("the number of threads", count, most=MOST_THREADS)


@contextmanager
def limit(count: int | Callable[[], int]) -> Iterator[None]:
    """Lowers the thread count for calls that this thread makes inside the block.

    A function is asked before each stretch of work, so it may follow the load, or raise to cancel.
    """
    before, process = _this_thread.limit, os.getpid()
    fixed = 0 if callable(count) else whole_number("the number of threads", count)
    asked = count if callable(count) else lambda: fixed
    _this_thread.limit = asked if before is None else lambda: min(before(), asked())
    try:
        yield
    finally:
        if os.getpid() == process:
            _this_thread.limit = before


if hasattr(os, "register_at_fork"):
    # In a forked child, GNU OpenMP waits for ever on the forking thread's vanished workers.
    os.register_at_fork(after_in_child=lambda: setattr(_this_thread, "limit", lambda: 1))
