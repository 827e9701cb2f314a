"""What is particular to OpenCL: choosing a device, living within its limits, and failing aloud."""

import os
import sys
from unittest.mock import patch

import numpy as np
import pytest
from networks import assert_close, build, data_for
from test_process import run

import pynn
from pynn.backends.engine import Items
from pynn.backends.opencl import devices, runs
from pynn.backends.opencl.enqueuing import Launch, enqueue
from pynn.backends.opencl.plan_cache import plans_of
from pynn.backends.opencl.queue import Queue
from pynn.cli import main

LAYERS = [
    pynn.Conv1D(5, 2, padding="causal", activation="swish"),
    pynn.Dropout(0.2),
    pynn.LSTM(17, return_sequences=True),
    pynn.GRU(7),
    pynn.Dense(2),
]


@pytest.fixture
def limit(opencl, monkeypatch):
    """Makes the device report smaller limits."""
    plans_of.cache_clear()
    yield lambda name, value: monkeypatch.setattr(devices.open_device(""), name, value)
    plans_of.cache_clear()


@pytest.mark.parametrize(
    ("name", "value"),
    [("most_items", 16), ("local_bytes", 2048), ("memory_bytes", 2 << 20)],
)
def test_a_smaller_device_trains_as_the_cpu_does(name, value, limit):
    limit(name, value)
    models = [build(LAYERS, (6, 3), device=device) for device in ("cpu", "opencl")]
    x, y = data_for(models[0], 70)
    optimizer = pynn.SGD(0.1, clipnorm=0.1)
    found = [
        model.fit(x, y, batch_size=45, validation_data=(x, y), optimizer=optimizer, progress=False)
        for model in models
    ]
    assert_close(list(found[1].values()), list(found[0].values()), 1e-11)
    assert_close(models[1].get_weights(), models[0].get_weights(), 1e-11)


def test_layers_too_wide_for_a_work_group_carry_state(limit):
    limit("most_items", 16)
    layers = [pynn.LSTM(17, return_sequences=True), pynn.GRU(19, return_sequences=True)]
    on_cpu, model = (build(layers, (None, 3), device=device) for device in ("cpu", "opencl"))
    x, _ = data_for(model, 1, steps=9)
    stream = model.stream()
    found = np.vstack([stream.run(x[0, :5]), stream.step(x[0, 5]), stream.run(x[0, 6:])])
    assert_close(found, on_cpu.predict(x)[0], 1e-11)
    assert pynn.check_gradients(model, verbose=False).passed


def test_too_little_memory_is_an_error_and_the_model_survives(limit):
    model = build([pynn.Dense(2)], (300,), device="opencl")
    x, y = data_for(model, 1000)
    expected = model.predict(x[:2])
    limit("buffer_bytes", 1 << 20)
    with pytest.raises(pynn.DeviceError, match="too little memory"):
        model.fit(x, y, progress=False)
    np.testing.assert_array_equal(model.predict(x[:2]), expected)


def test_without_float64_the_check_uses_the_cpu(limit):
    limit("has_float64", False)
    with pytest.raises(pynn.DeviceError, match="no float64"):
        build(LAYERS, (6, 3), "float64", "opencl")
    assert pynn.check_gradients(build(LAYERS, (6, 3), "float32", "opencl"), verbose=False).passed


def test_the_host_uploads_the_data_once_and_reads_once_an_epoch(opencl, monkeypatch):
    model = build([pynn.Dense(2)], (30,), device=opencl)
    x, y = data_for(model, 200)
    sizes = {"upload": [], "download": []}
    for name, real in (("upload", Queue.upload), ("download", Queue.download)):

        def counted(queue, first, *rest, name=name, real=real):
            sizes[name].append(first.size)
            return real(queue, first, *rest)

        monkeypatch.setattr(Queue, name, counted)
    model.fit(x, y, epochs=3, batch_size=10, progress=False)
    assert (sizes["upload"].count(x.size), len(sizes["download"])) == (1, 3)


def test_a_kernel_that_allows_fewer_work_items_gets_fewer(limit):
    limit("most_items_of", lambda kernel: 16)
    on_cpu, model = (build(LAYERS, (6, 3), device=device) for device in ("cpu", "opencl"))
    x, _ = data_for(on_cpu, 3)
    with recorded_launches() as launches:
        assert_close(model.predict(x), on_cpu.predict(x), 1e-11)
    assert max(each.group[0] for call in launches.call_args_list for each in call.args[1]) == 16


def recorded_launches():
    return patch.object(runs, "enqueue", side_effect=runs.enqueue)


def test_a_chain_of_dense_layers_predicts_the_bits_of_a_large_batch(opencl):
    layers = [pynn.Dense(37, "swish"), pynn.Dense(21, "gelu"), pynn.Dense(2)]
    model = build(layers, (150,), "float32", opencl)
    x, _ = data_for(model, 5000)
    with recorded_launches() as launches:
        np.testing.assert_array_equal(model.predict(x[:19]), model.predict(x)[:19])
    assert [len(call.args[1]) for call in launches.call_args_list] == [3, 5]


def test_launches_with_events_train_alike(opencl, monkeypatch):
    def trained():
        model = build(LAYERS, (6, 3), device=opencl)
        model.fit(*data_for(model, 20), batch_size=8, verbose=0)
        return model.get_weights()

    usual = trained()
    monkeypatch.setattr("pynn.backends.opencl.enqueuing.WITH_EVENTS", True)
    assert_close(trained(), usual, 0)


def test_a_launch_that_the_driver_refuses_is_an_error(opencl):
    def misshapen(commands, launches, *sizes):
        enqueue(commands, [Launch(launches[0].kernel, 1, 5)], *sizes)

    model = pynn.Sequential(LAYERS, (6, 3), device=opencl)
    with (
        patch.object(runs, "enqueue", misshapen),
        pytest.raises(pynn.DeviceError, match="INVALID_WORK_GROUP_SIZE"),
    ):
        model.predict(data_for(model, 2)[0])


def test_more_models_take_no_more_launches(opencl):
    def launches_of(count):
        models = [pynn.Sequential(LAYERS, (6, 3), seed=n, device=opencl) for n in range(count)]
        x, y = data_for(models[0], 20)
        each = [{"x": x[n:], "y": y[n:], "validation_data": (x[n:], y[n:])} for n in range(count)]
        with recorded_launches() as launches:
            pynn.fit_together(models, each=each, epochs=2, batch_size=10, verbose=0)
        return sum(len(call.args[1]) for call in launches.call_args_list)

    assert launches_of(4) == launches_of(1)


@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm"])
@pytest.mark.parametrize("size", [1e10, 1e18])
def test_a_gradient_whose_squares_overflow_is_clipped(clip, size, opencl):
    model = pynn.Sequential([pynn.Dense(1, use_bias=False)], (2,), device=opencl)
    model.set_weights([[[1.0], [1.0]]])
    optimizer = pynn.SGD(1.0, **{clip: 0.5})
    model.fit([[0.6 * size, 0.8 * size]], [0.0], optimizer=optimizer, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0].ravel(), [0.7, 0.6], rtol=1e-6)


@pytest.mark.parametrize("layer", [pynn.LSTM(2), pynn.GRU(2), pynn.GlobalMaxPooling1D()])
def test_a_nan_is_passed_on(layer, opencl):
    model = pynn.Sequential([layer], (2, 1), device=opencl)
    x, outputs = np.float32([np.nan, 1]), np.zeros((1, *model.output_shape), "float32")
    model.engine.predict(model.graph.program((2, 1)), Items(x, None, 2, 2, 1), outputs, None)
    assert np.isnan(outputs).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_is_told_to_spawn(opencl):
    code = """
import os, signal, pynn
def build():
    return pynn.Sequential([pynn.Dense(1)], (1,), device="opencl")
model = build()
if os.fork():
    print(os.waitstatus_to_exitcode(os.wait()[1]) != -signal.SIGALRM)
else:
    signal.alarm(20)
    for use in (build, lambda: model.predict([[1]]), lambda: model.fit([[1]], [1], verbose=0)):
        try:
            use()
        except pynn.DeviceError as error:
            print("spawn" in str(error), flush=True)
"""
    assert run(code).stdout.split() == ["True"] * 4


def test_devices_are_listed_and_chosen_by_number(opencl, capsys):
    assert main(["info"]) == 0
    assert f"opencl:0  {devices.open_device('').name}" in capsys.readouterr().out
    assert build([pynn.Dense(1)], (1,), device="opencl:0").predict([[1]]).shape == (1, 1)
    with pytest.raises(pynn.DeviceError, match="there is no opencl:99"):
        build([pynn.Dense(1)], (1,), device="opencl:99")


def test_no_runtime_is_an_error_and_never_the_cpu(opencl):
    code = """
import pyopencl, pynn.cli
pyopencl.get_platforms = list
raise SystemExit(pynn.cli.main(["gradcheck", "--device", "opencl"]))
"""
    result = run(code)
    assert (result.returncode, result.stdout) == (2, "")
    assert "check your card's driver" in result.stderr


def test_no_pyopencl_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.setattr(devices, "opencl", devices.opencl.__wrapped__)
    assert main(["info"]) == 0
    assert "pynn's 'opencl' extra" in capsys.readouterr().out
