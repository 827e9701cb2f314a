"""Gets the result of each job: from the store where it is there, and otherwise by running it."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from tqdm.auto import tqdm

from pynn._util import threads
from pynn._util.checks import whole_number
from pynn._util.errors import DeviceError, InputError
from pynn.comparison.execution.cluster import Cluster
from pynn.comparison.execution.local import Task, importing, started
from pynn.comparison.execution.runs import Job, Run, execute
from pynn.comparison.execution.store import keys_of, load_run, save_run
from pynn.forecasting.specs import RivalSpec

# Enough to fill any GPU. More would only cost memory, and lose more to an interruption.
MOST_FITS_TOGETHER = 320


class Runner:
    """Runs `jobs` fits at once on this machine's threads, or sends them to a Dask `scheduler`.

    Finished runs are kept in `folder`. The modules in `preload` are imported meanwhile.
    """

    def __init__(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        device: str = "cpu",
        folder: Path | None = None,
        progress: bool = True,
        preload: Sequence[str] = (),
    ) -> None:
        if jobs is not None and whole_number("jobs", jobs) and scheduler is not None:
            raise InputError("give jobs or a scheduler, not both: a cluster sets its own workers")
        self.width = min(jobs or threads.MOST_THREADS, threads.get_num_threads())
        self.device, self.folder, self.progress = device, folder, progress
        self.reused = 0
        self._together = MOST_FITS_TOGETHER
        self._seen: set[str] = set()
        self._preload = list(preload)
        if folder:  # now, so that a folder that cannot be written costs no training
            folder.mkdir(parents=True, exist_ok=True)
        self._cluster = Cluster(scheduler, device) if scheduler else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._cluster:
            self._cluster.close()

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item, in their order, on this machine's threads."""
        with started([Task(partial(function, item)) for item in items], self.width) as finished:
            results = dict(finished)
        return [results[index] for index in range(len(results))]

    def run(self, jobs: Sequence[Job], title: str) -> list[Run]:
        """The jobs' results, in their order. Each is stored the moment that it is finished."""
        keys = keys_of(jobs, self.device, self.map)
        waiting, runs = dict(zip(keys, jobs, strict=True)), {}
        for key in list(waiting):
            if self.folder and (stored := load_run(self.folder / f"{key}.npz")):
                runs[key] = stored
                del waiting[key]
        self.reused += len(runs.keys() - self._seen)
        self._seen.update(keys)
        names, new = list(waiting), list(waiting.values())
        # With disable=None, the bar shows on a terminal only.
        shown: dict[str, Any] = {"leave": False, "disable": None if self.progress else True}
        total = len(runs) + len(new)
        with (
            tqdm(desc=title, total=total, initial=len(runs), unit="run", **shown) as bar,
            closing(self._finished(new)) as finished,
        ):
            for index, run in finished:
                if self.folder:
                    save_run(self.folder / f"{names[index]}.npz", run)
                runs[names[index]] = run
                bar.update()
        return [runs[key] for key in keys]

    def _finished(self, jobs: list[Job]) -> Generator[tuple[int, Run]]:
        """Each job's index and run, as it ends."""
        modules, self._preload = self._preload, []
        places: defaultdict[str, list[int]] = defaultdict(list)
        for at, job in enumerate(jobs):
            places["rival" if isinstance(job.spec, RivalSpec) else job.device(self.device)].append(
                at
            )
        with importing(modules):
            if self._cluster:
                yield from self._cluster.run(jobs)
                return
            yield from self._fit_here(jobs, places.pop("cpu", []), places[self.device])
        # A rival starts its own threads on every core, and need not be safe beside another.
        for at in places["rival"]:
            yield at, execute([jobs[at]], "cpu")[0]

    def _fit_here(
        self, jobs: list[Job], on_cpu: list[int], on_gpu: list[int]
    ) -> Iterator[tuple[int, Run]]:
        """Each core takes whole models, while a GPU takes as many at a time as it can hold."""
        tasks = [
            Task(partial(execute, [job], "cpu"), job.spec.name, len(job.split.train))
            for job in (jobs[at] for at in on_cpu)
        ]
        on_gpu = sorted(on_gpu, key=lambda at: jobs[at].spec.name)  # alike models share launches
        with started(tasks, self.width) as finished:
            while group := on_gpu[: self._together]:
                try:
                    runs = execute([jobs[at] for at in group], self.device)
                except DeviceError:
                    if len(group) == 1:
                        raise
                    self._together = len(group) // 2
                    continue
                del on_gpu[: len(group)]
                yield from zip(group, runs, strict=True)
            yield from ((on_cpu[index], run) for index, (run,) in finished)
