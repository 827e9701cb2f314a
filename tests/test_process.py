"""pynn as a guest in a process: imports, threads, forks and the floating-point mode."""

import inspect
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from networks import assert_same_bits, build, data_for

import pynn
from pynn._util import threads
from pynn.backends.cpu import isa

FIT = """
import numpy as np, pynn
pynn.set_num_threads(2)
def fit():
    model = pynn.Sequential([pynn.LSTM(16), pynn.Dense(1)], (20, 4), seed=0)
    # Equal values would hide the order of the sums.
    x = np.random.default_rng(0).standard_normal((512, 20, 4))
    losses = model.fit(x, x[:, -1, 0], batch_size=256, progress=False)["loss"]
    return losses, [weights.tobytes() for weights in model.get_weights()]
"""


def run(code, folder=None, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=200,
        cwd=folder,
        env=os.environ | environment,
        check=False,
    )


def output_of(code, **environment):
    result = run(code, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_import_and_help_load_numpy_alone():
    code = """
import sys, numpy
before = set(sys.modules)
import pynn.cli
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = eval(output_of(code))
    assert {name for name in loaded if "cython" not in name} <= {"pynn", "numpy"}


def test_every_public_name_resolves():
    assert all(getattr(pynn, name) for name in pynn.__all__ if name != "export_onnx")


def test_every_public_function_and_method_has_a_signature():
    """Editors ask for it, and it fails where an annotation names what was never imported."""
    for name in set(pynn.__all__) - (set() if find_spec("onnxruntime") else {"export_onnx"}):
        value = getattr(pynn, name)
        methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        for key, function in [(name, value), *methods]:
            if inspect.isfunction(function) and (key == "__init__" or key[0] != "_"):
                assert isinstance(inspect.signature(function), inspect.Signature)


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    ignored = shutil.ignore_patterns("*.so", "*.pyd")
    package = Path(pynn.__file__).parent  # Wine 8 lacks the call behind the default, copy2
    shutil.copytree(package, tmp_path / "pynn", ignore=ignored, copy_function=shutil.copy)
    # An editable install's own finder would supply the missing modules.
    code = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in str(f)]"
    assert "pip install -e ." in run(code + "; import pynn", tmp_path).stderr


@pytest.mark.parametrize("name", isa.AVAILABLE)
def test_the_environment_chooses_the_instruction_set(name):
    code = FIT + "fit(); import sys; print([m for m in sys.modules if '._core_' in m])"
    assert output_of(code, PYNN_ISA=name) == f"['pynn.backends.cpu._core_{name}_32']"


def test_an_instruction_set_that_the_cpu_lacks_is_refused():
    assert "this CPU runs only" in run("import pynn", PYNN_ISA="mmx").stderr


def test_subnormals_are_flushed_inside_kernels_only():
    code = FIT + "fit(); print(np.float32(1e-38) / np.float32(4) > 0, 5e-324 * 2 > 0)"
    assert output_of(code) == "True True"
    model = pynn.Sequential([pynn.Dense(1)], (1,))
    model.set_weights([[[1e-20]], [0]])
    assert model.stream().step([1e-20]) == model.predict([[1e-20]]) == 0
    assert np.float32(1e-20) * np.float32(1e-20) > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_fit_fork_fit_ends():
    code = """
import os, signal
expected = fit()
if not os.fork():
    signal.alarm(60)
    pynn.set_num_threads(2)
    os._exit(int(fit() != expected))
print(os.wait()[1], fit() == expected)
"""
    assert output_of(FIT + code) == "0 True"


def test_threads_that_led_a_team_end_cleanly():
    code = """
import faulthandler, threading, numpy as np, pynn
from pynn._util.threads import limit
faulthandler.enable()  # it also reports the faults that Windows swallows as a thread ends
x, ended = np.ones((64, 20, 4), np.float32), []
def fit():
    with limit(2):
        model = pynn.Sequential([pynn.LSTM(32), pynn.Dense(4)], (20, 4), seed=0)
        ended.append(model.fit(x, x[:, 0], batch_size=64, progress=False))
for _ in range(600):
    pair = [threading.Thread(target=fit) for _ in range(2)]
    [each.start() for each in pair], [each.join() for each in pair]
print(len(ended))
"""
    done = run(code)
    assert (done.stdout.strip(), done.stderr) == ("1200", "")


def test_threads_follow_the_environment_and_the_affinity():
    show = "import pynn; print(pynn.get_num_threads())"
    assert output_of(show, OMP_NUM_THREADS="1") == "1"
    if hasattr(os, "sched_setaffinity"):
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert output_of(pin + show, OMP_NUM_THREADS="8") == "1"


def test_fewer_threads_than_asked_for_give_the_same_bits():
    assert output_of(FIT + "print(fit())", OMP_THREAD_LIMIT="1") == output_of(FIT + "print(fit())")


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000"}, 1),
        (
            "3:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_container_quota_limits_the_threads(membership, files, cores, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(tmp_path) == cores
    monkeypatch.setattr(threads, "cpu_quota", lambda: min(cores, 1.5))
    assert threads.available_cores() == 1


def test_fits_on_several_threads_follow_their_own_limits():
    pynn.set_num_threads(3)

    def fit(count):
        model = build([pynn.LSTM(17), pynn.BatchNormalization(), pynn.Dense(2)], (20, 3), "float32")
        with threads.limit(2), threads.limit(lambda: count):
            assert pynn.get_num_threads() == min(2, count)
            model.fit(*data_for(model, 600), batch_size=256, verbose=0)
        return np.concatenate([weights.ravel() for weights in model.get_weights()])

    with ThreadPoolExecutor(3) as pool:
        assert_same_bits(pool.map(fit, (1, 2, 3)), [fit(1)] * 3)


def test_predict_from_several_threads(device):
    model = build([pynn.LSTM(17), pynn.Dense(2)], (20, 3), "float32", device)
    x, _ = data_for(model, 300)
    parts = [x[first : first + (1, 40, 200)[first % 3]] for first in range(90)]
    with ThreadPoolExecutor(6) as pool:
        assert_same_bits(list(pool.map(model.predict, parts)), map(model.predict, parts))


@pytest.mark.parametrize(
    "order",
    [
        "pynn, torch, sklearn.cluster",
        "torch, sklearn.cluster, pynn",
        "sklearn.cluster, pynn, torch",
    ],
)
def test_one_process_with_pytorch_and_scikit_learn(order):
    if not all(find_spec(name) for name in ("torch", "sklearn")):
        pytest.skip("PyTorch and scikit-learn are not installed")
    use = """
expected = fit()
assert torch.nn.LSTM(4, 32)(torch.ones(20, 64, 4))[0].isfinite().all()
sklearn.cluster.KMeans(2).fit(np.arange(4000.0).reshape(-1, 2))
print(fit() == expected)
"""
    assert output_of(f"import {order}\n{FIT}{use}") == "True"
