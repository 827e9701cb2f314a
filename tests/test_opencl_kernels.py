"""Every OpenCL kernel, on programs small enough for Oclgrind: against finite differences, against
the CPU, and with several models in each launch."""

from math import prod
from pathlib import Path

import numpy as np
import pytest
from networks import TOLERANCE, assert_close

import pynn
from pynn.backends import create_engine, together
from pynn.backends import operations as ops
from pynn.backends.definitions import Activation, LossKind, UpdateRule
from pynn.backends.engine import Items, Task, Updates
from pynn.backends.opencl import devices, fused, products
from pynn.backends.opencl.plan_cache import plans_of
from pynn.backends.opencl.queue import Queue
from pynn.backends.program import INPUT, Builder, Objective, Program

STEPS, FEATURES = 5, 3
ADAM = UpdateRule(0.9, 0.1, 0.999, 0.001, 0, 1e-3, scales_last=True)


class Sketch(Builder):
    """Builds a program on (STEPS, FEATURES), and lays out its weights."""

    def __init__(self):
        super().__init__()
        self.tensors, self.state_size = [], 0

    def tensor(self, *shape, **settings):
        offset = sum(tensor.size for tensor in self.tensors)
        self.tensors.append(ops.Tensor(f"w{offset}", shape, offset, **settings))
        return self.tensors[-1]

    def dense(self, x, inputs, outputs, kind=None, rows=STEPS):
        weights = self.tensor(inputs, outputs, l2=0.01), self.tensor(outputs)
        y = self.add(ops.Affine(rows, *weights), x)
        return y if kind is None else self.add(ops.Activate(rows, outputs, kind), y)

    def recur(self, x, inputs, units, gru, sequences=True, kind=Activation.TANH):
        width = units * (3 if gru else 4)
        weights = [self.tensor(*shape) for shape in [(inputs, width), (units, width)]]
        bias = self.tensor(2, width) if gru else self.tensor(width)
        op = ops.Recur(STEPS, gru, sequences, *weights, bias, self.state_size, kind)
        self.state_size += op.state_size
        return self.add(op, x)

    def program(self, output, *shape):
        return Program(self.nodes, output, self.tensors, (STEPS, FEATURES), shape, self.state_size)


def activations(s):
    x = total = s.dense(INPUT, FEATURES, 3)
    for kind in Activation:
        total = s.add(ops.Add(STEPS * 3), total, s.add(ops.Activate(STEPS, 3, kind), x))
    for kind in (Activation.GELU, Activation.ELU):
        total = s.dense(s.add(ops.Rescale(STEPS * 3, 0.2, 0.1), total), 3, 3, kind)
    return s.program(total, STEPS, 3)


def merges(s):
    shared = ops.Affine(STEPS, s.tensor(FEATURES, FEATURES), None)
    positions = s.add(ops.Broadcast(STEPS * FEATURES, s.tensor(STEPS + 2, FEATURES)))
    x = s.add(shared, s.add(ops.Add(STEPS * FEATURES), INPUT, positions))
    y = s.add(ops.Drop(STEPS * FEATURES, 7, 2**30, 4 / 3), s.add(shared, x))
    both = s.add(ops.Multiply(STEPS * FEATURES), x, y), s.dense(x, FEATURES, 2)
    return s.program(s.add(ops.Concatenate(STEPS, FEATURES, 2), *both), STEPS, FEATURES + 2)


def windows(s):
    taps = (np.arange(STEPS)[:, None] + [-2, -1, 0]).astype(np.int32)
    s.state_size = 2 * 4
    x = s.add(ops.Unfold(taps, STEPS, 4, history=2), s.dense(INPUT, FEATURES, 4))
    x = s.dense(x, 12, 9, Activation.SWISH)
    for average in (False, True):
        x = s.add(ops.Pool(taps, STEPS, 9, average), x)
    return s.program(s.dense(x, 9, 2), STEPS, 2)


def normalisations(s):
    x = s.dense(INPUT, FEATURES, 18, Activation.TANH)
    x = s.add(ops.LayerNormalize(STEPS, 18, 1e-3, s.tensor(18), s.tensor(18)), x)
    for batch_wide in (True, False):
        x = s.add(ops.Activate(STEPS, 18, Activation.SOFTSIGN), x)
        learned = [s.tensor(18) for _ in range(2)]
        moving = [s.tensor(18, trainable=False) for _ in range(2)]
        x = s.add(ops.BatchNormalize(STEPS, 18, 1e-3, *learned, *moving, 0.9, batch_wide), x)
    return s.program(s.dense(x, 18, 2), STEPS, 2)


def attention(s):
    q, k, v = (s.dense(INPUT, FEATURES, 2 * size) for size in (4, 4, 2))
    drop = ops.Drop(2 * STEPS * STEPS, 5, 2**30, 4 / 3)
    whole = s.add(ops.Attend(STEPS, STEPS, 2, 4, 2, -STEPS, STEPS, drop), q, k, v)
    causal = ops.Attend(STEPS, STEPS, 2, 4, 2, -STEPS, 0)
    s.state_size = 2 * (8 + 4 + 1)
    return s.program(s.attend_in_stream(causal, q, k, whole, 2, 0), STEPS, 4)


def chained(s):
    x = s.dense(s.dense(INPUT, FEATURES, 13, Activation.SWISH), 13, 2)
    x = s.add(ops.Affine(STEPS, s.tensor(2, 9), None), x)
    twice_read = s.dense(x, 9, 4, Activation.ELU)
    x = s.dense(s.dense(twice_read, 4, 16, Activation.TANH), 16, 4)
    return s.program(s.add(ops.Add(STEPS * 4), x, twice_read), STEPS, 4)


def cells(s):
    x = s.recur(INPUT, FEATURES, 17, gru=False)
    return s.program(s.recur(x, 17, 5, gru=True, kind=Activation.SOFTSIGN), STEPS, 5)


def last_step(s):
    return s.program(s.recur(INPUT, FEATURES, 5, gru=False, sequences=False), 5)


def wide_cells(s):
    x = s.recur(INPUT, FEATURES, 17, gru=True)
    return s.program(s.recur(x, 17, 21, gru=False, sequences=False), 21)


PROGRAMS = {
    sketch.__name__: sketch(Sketch())
    for sketch in (
        *(activations, merges, windows, normalisations),
        *(attention, chained, cells, wide_cells),
    )
}


def engine_for(program, device, dtype="float64", seed=0):
    values = np.zeros((3, program.parameter_count), dtype)
    values[0] = np.random.default_rng(seed).uniform(-0.5, 0.5, values.shape[1]).astype("float32")
    for tensor in program.tensors:
        tensor.view(values[0])[...] += not tensor.trainable  # a variance must be positive
    return create_engine(device, values)


def items(array):
    size = prod(array.shape[1:])
    return Items(array, None, size, size, len(array))


def task_for(program, samples, dtype="float64", seed=0, objective=None):
    rng, objective = np.random.default_rng(seed), objective or Objective(LossKind.MSE)
    rows = (*program.output_shape[:-1], objective.target_width(program))
    x, y = (rng.uniform(0, 2, (samples, *shape)) for shape in (program.input_shape, rows))
    x, y = (each.astype("float32").astype(dtype) for each in (x - 1, y // 1 if rows[-1] < 3 else y))
    if objective.kind != LossKind.CUSTOM:
        return Task(program, objective, items(x), items(y))

    def spread(outputs, first_items):
        errors = outputs - y[first_items]
        return float(errors.var()), 2 * (errors - errors.mean()) / errors.size

    return Task(program, objective, items(x), None, spread)


def state_for(program, samples, dtype="float64"):
    state = np.random.default_rng(5).uniform(0.6, 1, (samples, program.state_size))
    return state.astype("float32").astype(dtype) if program.state_size else None


def results_on(device, program, dtype="float64", samples=7, objective=None):
    engine = engine_for(program, device, dtype)
    task, state = (
        task_for(program, samples, dtype, 0, objective),
        state_for(program, samples, dtype),
    )
    loss, weights, inputs, start = engine.differentiate(task, state, 3, with_inputs=True)
    found = [np.array(loss), inputs, *([] if state is None else [start, state])]
    found += [tensor.view(weights) for tensor in program.tensors if tensor.trainable]
    outputs = np.empty((samples, program.output_size), dtype)
    if not program.batch_wide:
        engine.predict(program, task.x, outputs, state)
        found += [outputs, engine.scorer(task, False)(state)()[0]]
    return found


@pytest.fixture(autouse=True)
def _exact_buffers(monkeypatch):
    """The pool's spare room and old contents would hide an overrun, or a read before a write."""

    def allocate(queue, size):
        cl, nans = devices.opencl(), np.full(max(size, 8), 255, np.uint8)
        return cl.Buffer(queue.device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=nans)

    monkeypatch.setattr(Queue, "allocate", allocate)
    plans_of.cache_clear()  # or a plan made under other limits would serve
    yield
    plans_of.cache_clear()


@pytest.fixture
def device(opencl):
    return devices.open_device("")


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_match_finite_differences(name, opencl):
    program, rng = PROGRAMS[name], np.random.default_rng(1)
    engine, task = engine_for(program, opencl), task_for(program, 3)
    weights, direction = engine.read()[:1], rng.standard_normal(program.parameter_count)
    for tensor in program.tensors:
        tensor.view(direction)[...] *= tensor.trainable

    def derivatives(distance):
        engine.write(weights + distance * direction)
        return engine.differentiate(task, state_for(program, 3), 3, with_inputs=True)

    expected = (derivatives(1e-6).loss - derivatives(-1e-6).loss) / 2e-6
    assert derivatives(0).weights @ direction == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", PROGRAMS)
def test_operations_match_the_cpu(name, dtype, opencl):
    found = results_on(opencl, PROGRAMS[name], dtype)
    assert_close(found, results_on("cpu", PROGRAMS[name]), 3 * TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cells", {"is_gpu": True, "compute_units": 132}),  # one chain to a work-item
        ("cells", {"is_gpu": True, "compute_units": 0}),  # three chains
        ("last_step", {"is_gpu": True, "compute_units": 132}),
        ("wide_cells", {"most_items": 16}),  # a launch for each step
        ("merges", {"compute_units": 132}),  # small tiles
        ("chained", {"compute_units": 0, "most_items": 64}),  # every row in one work-group
        ("normalisations", {"most_items": 16, "compute_units": 132}),
        ("attention", {"memory_bytes": 1 << 18}),  # in tiles
    ],
)
def test_the_kernels_of_other_devices_match_the_cpu(name, settings, device, monkeypatch):
    for limit, value in settings.items():
        monkeypatch.setattr(device, limit, value)
    objective = Objective(LossKind.MSE, depth=2 if name in ("cells", "last_step") else 0)
    program = PROGRAMS.get(name) or last_step(Sketch())
    found, expected = (results_on(on, program, objective=objective) for on in ("opencl", "cpu"))
    assert_close(found, expected, 1e-11)


@pytest.mark.parametrize("name", ["windows", "cells"])
def test_the_kernels_for_many_rows_match_the_cpu(name, device, monkeypatch):
    monkeypatch.setattr(device, "compute_units", 132)
    monkeypatch.setattr(device, "is_gpu", True)
    monkeypatch.setattr(products, "MANY_ROWS", 1)
    monkeypatch.setattr(products, "TALL_ITEMS", 16)
    found, expected = (results_on(on, PROGRAMS[name], samples=14) for on in ("opencl", "cpu"))
    assert_close(found, expected, 1e-11)


@pytest.mark.parametrize(
    "objective",
    [
        Objective(LossKind.PINBALL, quantiles=(0.1, 0), weighted=True, warm_up=2),
        Objective(LossKind.SPARSE_LOGITS, weighted=True),
        Objective(LossKind.CUSTOM),
    ],
)
def test_losses_match_the_cpu(objective, opencl):
    program = PROGRAMS["windows"]
    found, expected = (results_on(on, program, objective=objective) for on in (opencl, "cpu"))
    assert_close(found, expected, 1e-11)


def start_epoch(engine, program, number, rule=ADAM, objective=None, rate=0.01):
    """Each model has its own data, length, rate and seeds; most end on a short batch."""
    task = task_for(program, 6 + 3 * number, seed=number, objective=objective)
    order = np.random.default_rng(number).permutation(task.samples)
    steps = np.arange(-(-task.samples // 4))
    updates = Updates(order, rate * (1 + number + steps), np.uint32(steps + number), rule)
    pendings = [engine.trainer(task, 4, True)(updates)]
    if not program.batch_wide:
        validation = task_for(program, 9 + number % 2, seed=9, objective=objective)
        state = state_for(program, validation.samples)
        pendings.append(engine.scorer(validation, True)(state))
    return lambda: [*(array for wait in pendings for array in wait()), engine.read()]


def train_together(programs, **settings):
    engines = [engine_for(program, "opencl", seed=n) for n, program in enumerate(programs)]
    with together(engines) as launch:
        waits = [start_epoch(engines[n], each, n, **settings) for n, each in enumerate(programs)]
        launch()
        return [wait() for wait in waits]


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        *(([name] * 3, {}) for name in PROGRAMS),
        (["merges", "cells", "merges", "cells"], {"rule": ADAM._replace(clip_norm=0.01)}),
        (["normalisations"] * 2, {"rule": ADAM._replace(clip_global_norm=0.01)}),
        (["windows", "merges", "windows"], {"objective": Objective(LossKind.CUSTOM)}),
    ],
)
def test_models_together_end_as_each_does_on_the_cpu(names, settings, opencl):
    programs = [PROGRAMS[name] for name in names]
    for n, found in enumerate(train_together(programs, **settings)):
        alone = engine_for(programs[n], "cpu", seed=n)
        assert_close(found, start_epoch(alone, programs[n], n, **settings)(), 1e-10)


@pytest.mark.parametrize("most_items", [16, 256])
def test_wide_layers_and_many_rows_have_a_model_axis(most_items, device, monkeypatch):
    monkeypatch.setattr(device, "most_items", most_items)
    monkeypatch.setattr(device, "is_gpu", most_items > 16)
    monkeypatch.setattr(products, "MANY_ROWS", 1)
    monkeypatch.setattr(products, "TALL_ITEMS", 16)
    program = PROGRAMS["wide_cells" if most_items == 16 else "windows"]
    for n, found in enumerate(train_together([program] * 2)):
        assert_close(found, start_epoch(engine_for(program, "cpu", seed=n), program, n)(), 1e-10)


@pytest.fixture
def fused_layers(device, monkeypatch):
    """The layers that were planned for tensor cores. Where there are none, a stand-in serves."""
    if not device.has_tensor_cores:
        stand_in = str(Path(__file__).with_name("tensor_cores.cl"))
        monkeypatch.setattr(fused, "SOURCES", (stand_in, *fused.SOURCES[1:]))
        monkeypatch.setattr(device, "has_tensor_cores", True)
    planned, recur = [], fused.recur
    monkeypatch.setattr(fused, "LEAST_GROUPS_PER_UNIT", 0)
    monkeypatch.setattr(fused, "recur", lambda *given: planned.append(given[1]) or recur(*given))
    return planned


def stacked(s):
    x = s.recur(s.recur(INPUT, FEATURES, 17, gru=False), 17, 7, gru=True, sequences=False)
    return s.program(x, 7)


def shared_with_no_bias(s):
    op = ops.Recur(STEPS, False, True, s.tensor(8, 32), s.tensor(8, 32), None, 0)
    return s.program(s.add(op, s.add(op, s.dense(INPUT, FEATURES, 8))), STEPS, 8)


@pytest.mark.parametrize("sketch", [stacked, shared_with_no_bias])
@pytest.mark.parametrize("compute_units", [0, 132])  # all tiles in one work-group, or one in each
def test_tensor_cores_give_each_model_its_float64_gradient(
    sketch, compute_units, fused_layers, device, monkeypatch
):
    monkeypatch.setattr(device, "compute_units", compute_units)
    program, descent = sketch(Sketch()), UpdateRule(outer_epsilon=1)

    def start(engine, dtype, number):
        before, task = engine.read()[0].copy(), task_for(program, 37 - number, dtype, number)
        updates = Updates(np.arange(task.samples), np.ones(1, dtype), np.uint32([0]), descent)
        wait = engine.trainer(task, 37, True)(updates)
        return lambda: [*wait(), *(t.view(before - engine.read()[0]) for t in program.tensors)]

    engines = [engine_for(program, "opencl", "float32", seed) for seed in range(2)]
    with together(engines):
        waits = [start(engine, "float32", n) for n, engine in enumerate(engines)]
    assert len(fused_layers) == 2
    for n, wait in enumerate(waits):
        expected = start(engine_for(program, "cpu", seed=n), "float64", n)()
        assert_close(wait(), expected, TOLERANCE["float32"])


def test_the_gradient_check_reaches_the_tensor_cores(fused_layers, device, monkeypatch):
    monkeypatch.setattr(fused, "LEAST_GROUPS_PER_UNIT", 6 / device.compute_units)
    model = pynn.Sequential([pynn.LSTM(8, "softsign")], (3, 2), seed=0, device="opencl")
    assert pynn.check_gradients(model, probes=1, verbose=False).passed
    assert fused_layers


def test_a_model_that_diverges_leaves_the_others_alone(opencl):
    program = PROGRAMS["cells"]
    engines = [engine_for(program, opencl, seed=n) for n in range(3)]
    with together(engines):
        rates = enumerate((0.01, np.inf, 0.01))
        waits = [start_epoch(engines[n], program, n, rate=rate) for n, rate in rates]
    found, healthy = [wait() for wait in waits], train_together([program] * 3)
    assert np.isnan(found[1][0]).all()
    assert_close(found[0] + found[2], healthy[0] + healthy[2], 0)
