"""Threads, clusters, kills and resumes all give the same results, and lose nothing."""

import _thread
import json
import shutil
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from markets import led_table

from pynn._util import threads
from pynn._util.errors import DeviceError
from pynn.comparison import compare
from pynn.comparison.execution import Job, Runner, local, restored, runs
from pynn.comparison.execution.store import load_run
from pynn.forecasting.options import Options
from pynn.forecasting.specs import RIDGE

FIXTURES = Path(__file__).parent / "fixtures"
SETTINGS = {"target": "level", "models": "lstm", "epochs": 4, "window": 10}
RUNS = 9


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "table.csv"
    led_table(1500).to_csv(path, index_label="time")
    return path


@pytest.fixture(scope="module")
def reference(file):
    return compare(file, jobs=1, **SETTINGS)


@pytest.fixture
def two_threads():
    before = threads.get_num_threads()
    threads.set_num_threads(2)
    yield
    threads.set_num_threads(before)


def assert_same(result, reference):
    def timeless(comparison):
        models = {name: model | {"seconds": 0} for name, model in comparison.models.items()}
        return comparison.results | {"models": models}

    assert timeless(result) == timeless(reference)
    pd.testing.assert_frame_equal(result.forecasts, reference.forecasts, check_exact=True)


def stored(out):
    return sorted(out.glob("runs/*.npz"))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def compare_and_kill(victim, out, *args, **options):
    """Kill the process that `victim()` gives, as soon as the first run is stored."""
    finished_at_the_kill = []

    def kill():
        wait_until(lambda: stored(out))
        victim().kill()
        finished_at_the_kill.append(len(stored(out)))

    killer = threading.Thread(target=kill, daemon=True)
    killer.start()
    result = compare(*args, out=out, **options)
    killer.join()
    assert finished_at_the_kill[0] < RUNS
    return result


def test_two_threads_give_the_same_results_as_one(file, reference, two_threads):
    assert_same(compare(file, jobs=2, **SETTINGS), reference)


def test_the_last_task_takes_over_the_threads_of_the_others(two_threads):
    both, seen = threading.Barrier(2, timeout=60), []

    def work(last):
        seen.append(threads.get_num_threads() if both.wait() >= 0 else None)
        both.wait()
        if last:
            wait_until(lambda: threads.get_num_threads() == 2)
        return last

    assert Runner().map(work, [True, False]) == [True, False]
    assert seen == [1, 1]


def test_the_longest_task_goes_first_once_each_kind_has_been_tried(monkeypatch):
    clock, order = [0], []
    monkeypatch.setattr(local, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def work(kind, size):
        clock[0] += size * {"quick": 1, "slow": 10}[kind]
        order.append((kind, size))

    tasks = [
        local.Task(partial(work, kind, size), kind, size)
        for kind, sizes in (("slow", (1, 3, 2)), ("quick", (1, 30, 15)))
        for size in sizes
    ]
    schedule = local.Schedule(tasks, cores=1, width=1)
    for _ in tasks:
        schedule.do_next()
    assert sorted(order[:2]) == [("quick", 30), ("slow", 3)]
    assert order[2:] == [("slow", 2), ("quick", 15), ("slow", 1), ("quick", 1)]


def test_ctrl_c_is_heard_while_fits_run_and_stops_them(file, two_threads):
    def training():
        return [thread for thread in threading.enumerate() if thread.name.startswith("pynn")]

    def interrupt():
        try:
            wait_until(lambda: sum(map(is_fitting, training())) == 2)
            both_fitting.set()
        finally:
            _thread.interrupt_main()  # as on Windows, this does not break into a wait

    def is_fitting(thread):
        stack = traceback.walk_stack(sys._current_frames().get(thread.ident))
        return any("/nn/" in Path(frame.f_code.co_filename).as_posix() for frame, _ in stack)

    both_fitting = threading.Event()
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        compare(file, **SETTINGS | {"epochs": 10**6, "patience": 10**6})
    assert both_fitting.is_set()
    wait_until(lambda: not training())


def test_modules_are_imported_meanwhile_and_the_interpreter_is_left_as_it_was(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    usual = sys.getswitchinterval()
    Runner(preload=["colorsys"]).run([], "")
    assert "colorsys" in sys.modules
    assert sys.getswitchinterval() == pytest.approx(usual)


def test_an_error_in_a_thread_reaches_the_caller(two_threads):
    with pytest.raises(ZeroDivisionError):
        Runner().map(lambda number: 1 / number, [1, 0, 2])


@pytest.mark.parametrize(("room", "groups"), [(3, [3]), (2, [3, 1, 1, 1])])
def test_a_device_gets_as_many_networks_at_once_as_it_holds(file, monkeypatch, room, groups):
    calls, fit_many = [], runs.fit_many

    def on_the_cpu(fits, device):
        calls.append((device, len(fits)))
        if len(fits) > room:
            raise DeviceError("too little memory")
        return fit_many(fits, "cpu")

    monkeypatch.setattr(runs, "fit_many", on_the_cpu)
    options = Options.of(**{name: SETTINGS[name] for name in ("target", "models", "window")})
    dataset = options.dataset(file)
    split, (spec,) = dataset.split(dataset.test_periods(1)[0]), options.specs(dataset)
    jobs = [Job(each, split, seed) for seed in range(3) for each in (spec.with_epochs(1), RIDGE)]
    together = Runner(device="opencl").run(jobs, "")
    assert [count for device, count in calls if device == "opencl"] == groups
    for job, run, alone in zip(jobs, together, Runner().run(jobs, ""), strict=True):
        np.testing.assert_array_equal(run.outputs, alone.outputs)
        np.testing.assert_array_equal(restored(job, run).forecast(split.test), run.outputs)


def test_a_dask_cluster_of_which_one_worker_is_killed(file, reference, tmp_path):
    distributed = pytest.importorskip("distributed")
    psutil = pytest.importorskip("psutil")
    pytest.importorskip("optuna")
    search = {"search": 4, "seeds": 1, "folds": 1}
    # Even with no dashboard, Dask serves status pages, by default on every interface.
    status = "127.0.0.1:0"
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=status,
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", status]
        command += ["--nthreads", "1", "--no-nanny"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            for pid in (None, *(worker.pid for worker in workers)):
                sockets = psutil.Process(pid).net_connections()
                assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
            options = SETTINGS | {"scheduler": cluster.scheduler_address}
            result = compare_and_kill(lambda: workers[0], tmp_path, file, **options)
            searched = compare(file, **options | search)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_same(result, reference)
    assert_same(searched, compare(file, **SETTINGS | search))


def test_a_script_with_no_main_guard_resumes_after_kill_9(file, reference, tmp_path):
    script, out = tmp_path / "script.py", tmp_path / "out"
    script.write_text(
        f"import pynn\npynn.compare({str(file)!r}, out={str(out)!r}, jobs=2, **{SETTINGS!r})"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: stored(out))
        finally:
            process.kill()
    finished = len(stored(out))
    result = compare(file, out=out, jobs=1, **SETTINGS)
    assert 0 < result.reused_runs == finished < RUNS
    assert_same(result, reference)


def test_only_the_same_runs_are_reused_and_no_comparison_is_lost(tmp_path):
    table = led_table(500)
    settings = SETTINGS | {"seeds": 1, "folds": 2, "jobs": 1, "out": tmp_path}
    first = compare(table, **settings)
    stored(tmp_path)[0].write_bytes(stored(tmp_path)[0].read_bytes()[:300])
    again = compare(table, **settings)
    assert (again.reused_runs, again.moved_earlier_to) == (1, None)
    assert_same(again, first)

    assert compare(table, **settings | {"learning_rate": 0.01}).reused_runs == 0
    table.iloc[100, 0] += 0.01
    changed = compare(table, **settings)
    assert (changed.reused_runs, changed.moved_earlier_to) == (0, tmp_path / "earlier" / "2")
    kept = json.loads((tmp_path / "earlier" / "1" / "results.json").read_text())
    assert kept == again.results
    assert (tmp_path / "earlier" / "1" / "report.html").exists()


@pytest.mark.parametrize(("version", "weights"), [(1, []), (2, [[1, 2, 3]])])
def test_a_stored_run_still_reads(version, weights):
    run = load_run(FIXTURES / f"run-{version}.npz")
    assert (run.outputs.tolist(), run.best_epoch, run.overfits) == ([[0.5], [-1.0]], 2, False)
    assert [array.tolist() for array in run.weights] == weights


@pytest.mark.parametrize("version", [1, 2])
def test_the_folder_of_an_earlier_release_is_kept_whole(version, tmp_path):
    (tmp_path / "runs").mkdir()
    shutil.copy(FIXTURES / f"results-{version}.json", tmp_path / "results.json")
    shutil.copy(FIXTURES / f"run-{version}.npz", tmp_path / "runs")
    result = compare(led_table(500), **SETTINGS | {"seeds": 1, "folds": 1, "out": tmp_path})
    kept = (result.moved_earlier_to / "results.json").read_bytes()
    assert kept == (FIXTURES / f"results-{version}.json").read_bytes()
    assert load_run(tmp_path / "runs" / f"run-{version}.npz").best_epoch == 2
