"""Graphs of operations against the oracle, on every instruction set and device."""

from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import oracle
import pytest
from networks import TOLERANCE, assert_close, assert_same_bits

import pynn
from pynn.backends import create_engine, together
from pynn.backends import operations as ops
from pynn.backends.definitions import Activation, LossKind, UpdateRule, c_definitions
from pynn.backends.engine import Items, Task, Updates
from pynn.backends.planner import Request, plan_buffers
from pynn.backends.program import INPUT, Builder, Objective, Program

MSE = Objective(LossKind.MSE)
PLAIN_DESCENT = UpdateRule(mean_gain=1, outer_epsilon=1, scales_last=True)


class Graph(Builder):
    """Every value is (steps, width)."""

    def __init__(self, steps, width):
        super().__init__()
        self.steps, self.widths, self.tensors, self.state_size = steps, {INPUT: width}, [], 0

    def tensor(self, *shape, name="weight", trainable=True):
        offset = sum(tensor.size for tensor in self.tensors)
        self.tensors.append(ops.Tensor(name, shape, offset, trainable=trainable))
        return self.tensors[-1]

    def then(self, operation, *inputs):
        value = self.add(operation, *inputs)
        self.widths[value] = operation.output_size // self.steps
        return value

    def size(self, x):
        return self.steps * self.widths[x]

    def dense(self, x, width):
        return self.then(
            ops.Affine(self.steps, self.tensor(self.widths[x], width), self.tensor(width)), x
        )

    def activate(self, x, kind, alpha=None):
        return self.then(ops.Activate(self.steps, self.widths[x], kind, alpha), x)

    def layer_norm(self, x, weighted=True):
        weights = [self.tensor(self.widths[x]) if weighted else None for _ in range(2)]
        return self.then(ops.LayerNormalize(self.steps, self.widths[x], 0.1, *weights), x)

    def batch_norm(self, x, batch_wide=True, weighted=True):
        width = self.widths[x]
        weights = [self.tensor(width) if weighted else None for _ in range(2)]
        weights += [self.tensor(width, name=n, trainable=False) for n in ("mean", "variance")]
        return self.then(ops.BatchNormalize(self.steps, width, 0.1, *weights, 0.9, batch_wide), x)

    def attention(self, x, heads, key, value, causal=False, dropout=None, history=0):
        q, k, v = (self.dense(x, heads * size) for size in (key, key, value))
        steps = self.steps
        op = ops.Attend(steps, steps, heads, key, value, -steps, 0 if causal else steps, dropout)
        if not history:
            return self.then(op, q, k, v)
        y = self.attend_in_stream(op, q, k, v, history, self.state_size)
        self.state_size += history * (heads * (key + value) + 1)
        self.widths[y] = heads * value
        return y

    def convolution(self, x, filters, shifts, biased=True):
        taps = np.add.outer(np.arange(self.steps), shifts).astype(np.int32)
        unfolded = self.then(
            ops.Unfold(np.where(taps < self.steps, taps, -1), self.steps, self.widths[x]), x
        )
        weights = (
            self.tensor(self.widths[unfolded], filters),
            self.tensor(filters) if biased else None,
        )
        return self.then(ops.Affine(self.steps, *weights), unfolded)

    def program(self, y):
        shapes = [(self.steps, self.widths[value]) for value in (INPUT, y)]
        return Program(self.nodes, y, self.tensors, *shapes, self.state_size)


def dropout(size=0):
    return ops.Drop(size, 12345, 2**30, 4 / 3)


def meeting_paths(g):
    a = g.dense(INPUT, g.widths[INPUT])
    shared = g.nodes[0].operation
    b = g.then(shared, g.activate(a, Activation.TANH))
    total = g.then(ops.Add(g.size(a)), g.then(ops.Add(g.size(a)), a, a), b)
    square = g.then(ops.Multiply(g.size(a)), total, total)
    gated = g.then(ops.Multiply(g.size(a)), INPUT, g.then(ops.Rescale(g.size(a), -0.5, 2), b))
    table = g.then(ops.Broadcast(g.size(a), g.tensor(g.steps + 2, g.widths[a])))
    left = g.then(ops.reverse(g.steps, g.widths[a]), g.then(ops.Add(g.size(a)), square, table))
    g.dense(a, 2)  # leads nowhere
    right = g.then(ops.repeat(g.steps, 3, g.widths[a]), g.then(dropout(g.size(a)), gated))
    return g.then(ops.Concatenate(g.steps, g.widths[left], g.widths[right]), left, right)


def shared_cell(g):
    weights = g.tensor(3, 12), g.tensor(3, 12), g.tensor(12)
    cell = ops.Recur(g.steps, False, True, *weights, 0)
    return g.then(cell, g.then(cell, INPUT))


def cross_attention(g):
    k, v = (g.then(ops.repeat(g.steps, 2, 6), g.dense(INPUT, 6)) for _ in range(2))
    op = ops.Attend(g.steps, 2 * g.steps, 2, 3, 3, -g.steps, 2 * g.steps)
    return g.then(op, g.dense(INPUT, 6), k, v)


def block(g):
    attended = g.dense(g.attention(INPUT, 8, 4, 4, dropout=dropout()), 4)
    return g.dense(g.layer_norm(g.then(ops.Add(g.size(INPUT)), INPUT, attended)), 2)


def two_batch_norms(g, width):
    hidden = g.activate(g.batch_norm(g.dense(INPUT, width)), Activation.TANH)
    return g.dense(g.batch_norm(g.dense(hidden, width)), 2)


def convolutions(g, width):
    causal = g.convolution(INPUT, width, [-140, -70, 0])
    return g.convolution(g.convolution(causal, 16, [-1, 0, 1, 2], False), 19, [-3, -2, 0])


def cached(g):
    positions = g.positions_in_stream(g.tensor(4, 3), g.steps, 0)
    g.state_size = 3
    return g.attention(g.then(ops.Add(g.size(INPUT)), INPUT, positions), 2, 3, 2, history=3)


# Samples, steps, the input's width, and the graph.
CASES = {
    "meeting-paths": (5, 3, 7, meeting_paths),
    "meeting-paths-team": (9, 4, 460, meeting_paths),
    "shared-cell": (5, 4, 3, shared_cell),
    "cross-attention": (3, 9, 2, cross_attention),
    "block": (45, 40, 4, block),
    "one-step": (2, 1, 3, lambda g: g.attention(INPUT, 1, 1, 1)),
    "causal": (2, 77, 3, lambda g: g.attention(INPUT, 3, 5, 17, True, dropout())),
    "attention-team": (1, 150, 3, lambda g: g.attention(INPUT, 5, 41, 24)),
    "long": (1, 140, 3, lambda g: g.attention(INPUT, 2, 4, 3, True, dropout())),
    "cached": (2, 60, 3, cached),
    "convolutions": (3, 150, 16, lambda g: convolutions(g, 32)),
    "convolutions-team": (1, 300, 16, lambda g: convolutions(g, 96)),
    "bare-norms": (4, 3, 5, lambda g: g.layer_norm(g.batch_norm(INPUT, True, False), False)),
    "leading-norm": (4, 3, 5, lambda g: g.layer_norm(INPUT)),
    "moving-statistics": (40, 3, 5, lambda g: g.batch_norm(g.dense(INPUT, 7), False)),
    "batch-norm-tiles": (70, 300, 3, lambda g: two_batch_norms(g, 12)),
    "batch-norm-team": (50, 1, 3, lambda g: g.layer_norm(g.batch_norm(two_wide(g)))),
}
CASES |= {
    f"norms-{n}": (7, 5, 2, lambda g, n=n: g.batch_norm(g.layer_norm(g.dense(INPUT, n))))
    for n in (2, 4, 16, 41)
}
CASES |= {
    kind.name: (3, 2, 5, lambda g, kind=kind: g.activate(steep(g), kind)) for kind in Activation
}
CASES["slope"] = (3, 2, 5, lambda g: g.activate(steep(g), Activation.LEAKY_RELU, 1.5))
CUT_UP = ["block", "batch-norm-tiles", *(name for name in CASES if name.endswith("team"))]


def two_wide(g):
    return g.dense(g.dense(INPUT, 400), 530)


def steep(g):
    return g.then(ops.Rescale(g.steps * 19, 3), g.dense(INPUT, 19))


@cache
def case(name):
    samples, steps, width, build = CASES[name]
    graph, rng = Graph(steps, width), np.random.default_rng(0)
    program = graph.program(build(graph))
    weights = np.empty(program.parameter_count)
    for tensor in program.tensors:
        drawn = rng.standard_normal(tensor.shape) / (tensor.size // tensor.columns) ** 0.5
        tensor.view(weights)[...] = abs(drawn) if tensor.name == "variance" else drawn
    x, y = (rng.standard_normal((samples, n)) for n in (program.input_size, program.output_size))
    return program, *(each.astype("float32").astype(float) for each in (weights, x, y))


def engine_for(weights, dtype="float64", device="cpu"):
    return create_engine(device, np.array([weights, 0 * weights, 0 * weights], dtype))


def items(array, dtype="float64"):
    width = prod(array.shape[1:])
    return Items(np.ascontiguousarray(array, dtype), None, width, width, len(array))


def updates(samples, batch, dtype="float64", rate=0.01):
    count = -(-samples // batch)
    order = np.random.default_rng(1).permutation(samples).astype(np.int64)
    seeds = np.arange(count, dtype=np.uint32)
    return Updates(order, np.full(count, rate, dtype), seeds, PLAIN_DESCENT)


def trainable(program):
    return np.concatenate([np.full(each.size, each.trainable) for each in program.tensors] or [[]])


@cache
def expected(name):
    program, weights, x, y = case(name)
    return oracle.program_gradients(program, weights, x, lambda p: ((p - y) ** 2).mean(), seed=7)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients(name, dtype, kernels):
    pynn.set_num_threads(3)
    program, weights, x, y = case(name)
    engine, task = engine_for(weights, dtype, kernels), Task(program, MSE, items(x, dtype), None)
    task = task._replace(y=items(y, dtype))
    loss, d_weights, dx = expected(name)
    for with_inputs in (False, True):
        found = engine.differentiate(task, None, 7, with_inputs)
        assert_close(found.loss, loss, TOLERANCE[dtype])
        kept = trainable(program)
        assert_close(found.weights * kept, d_weights * kept, TOLERANCE[dtype])
    assert_close(found.inputs.reshape(x.shape), dx, TOLERANCE[dtype])
    outputs = engine.scorer(task, True)(None)()[1].reshape(y.shape)
    assert_close(outputs, oracle.run_program(program, weights, x), TOLERANCE[dtype])


@pytest.mark.parametrize("name", CUT_UP)
def test_same_bits_at_any_thread_count(name, kernels):
    program, weights, x, y = case(name)
    x, y, batch = np.concatenate([x, x[::-1], x[:1]]), np.concatenate([y, y, y[:1]]), len(x)
    task, results = Task(program, MSE, items(x, "float32"), items(y, "float32")), []
    for threads in (1, 2, 5):
        pynn.set_num_threads(threads)
        engine = engine_for(weights, "float32", kernels)
        trained = engine.trainer(task, batch, True)(updates(len(x), batch, "float32", 1e-4))()
        results.append([*trained, engine.read(), *engine.scorer(task, True)(None)()])
    assert np.isfinite(results[0][0]).all()
    assert_same_bits(results[1], results[0])
    assert_same_bits(results[2], results[0])


def test_only_updates_move_the_moving_statistics(device):
    graph = Graph(50, 3)
    program = graph.program(graph.batch_norm(INPUT))
    x = 1e3 + np.random.default_rng(0).standard_normal((300, 50, 3))
    engine, task = engine_for(np.ones(12), device=device), Task(program, MSE, items(x), items(x))
    engine.differentiate(task, None, 0, False)
    engine.scorer(task, False)(None)()
    steps = updates(300, 200)
    engine.trainer(task, 200, False)(steps._replace(rule=PLAIN_DESCENT._replace(shrink=0.5)))()
    moving = np.ones((2, 3))
    for batch in (x[steps.order[:200]], x[steps.order[200:]]):
        moving = 0.9 * moving + 0.1 * np.array([batch.mean((0, 1)), batch.var((0, 1))])
    np.testing.assert_allclose(engine.read()[0, 6:], moving.ravel(), rtol=1e-10)


def test_a_stream_of_cached_attention_gives_the_whole_run(device):
    program, weights, x, _ = case("cached")
    graph = Graph(1, 3)
    step = engine_for(weights, device=device).shortcut(graph.program(cached(graph)), (3,), (4,))
    state = np.zeros((1, program.state_size))
    outputs = np.array([step(row, state) for row in x[0].reshape(-1, 3)])
    assert_close(outputs.ravel(), oracle.run_program(program, weights, x[:1])[0], 1e-12)


def softmax(p):
    return oracle.ACTIVATIONS["softmax"](p)


def pinball(p, y):
    levels = np.array([0.1, 0.9])
    missed = oracle.np.maximum(levels * (y - p)[..., 1:], (levels - 1) * (y - p)[..., 1:])
    return (((p - y) ** 2)[..., 0] + missed.sum(-1)) / 3


def sparse(p, y):
    return -(oracle.np.log(p / p.sum(-1, keepdims=True)) * (y == np.arange(3))).sum(-1)


ROW_LOSSES = {
    Objective(LossKind.MSE): lambda p, y: ((p - y) ** 2).mean(-1),
    Objective(LossKind.PINBALL, quantiles=(0, 0.1, 0.9)): pinball,
    Objective(LossKind.SPARSE): sparse,
    Objective(LossKind.SPARSE_LOGITS): lambda p, y: sparse(softmax(p), y),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("objective", ROW_LOSSES, ids=lambda objective: objective.kind.name)
def test_row_losses(objective, weighted, device):
    graph, rng = Graph(4, 2), np.random.default_rng(0)
    program = graph.program(graph.activate(graph.dense(INPUT, 3), Activation.SIGMOID))
    weights, x = rng.standard_normal(9), rng.standard_normal((5, 8))
    y = rng.integers(3, size=(5, 4, objective.target_width(program)))
    factors = rng.uniform(size=(5, 4)) if weighted else 1

    def loss(outputs):
        return (factors * ROW_LOSSES[objective](outputs.reshape(5, 4, 3), y))[:, 1:].mean()

    targets = items(np.dstack([y, factors]) if weighted else y)
    task = Task(program, objective._replace(weighted=weighted, warm_up=1), items(x), targets)
    found = engine_for(weights, device=device).differentiate(task, None, 0, False)
    assert_close(
        list(found[:2]), list(oracle.program_gradients(program, weights, x, loss)[:2]), 1e-11
    )


@pytest.mark.parametrize("name", ["block", "batch-norm-tiles", "meeting-paths-team"])
def test_a_custom_loss_trains_as_its_built_in_twin(name, device):
    pynn.set_num_threads(3)
    program, weights, x, y = case(name)

    def squared_error(outputs, chosen):
        assert np.float32(1e-38) / np.float32(4) > 0  # the caller's floating-point mode
        error = outputs - y[chosen].reshape(outputs.shape)
        return np.mean(error**2), 2 * error / error.size

    results = []
    custom = Task(program, Objective(LossKind.CUSTOM), items(x), None, squared_error)
    for task in (custom, Task(program, MSE, items(x), items(y))):
        engine, batch = engine_for(weights, device=device), len(x) - 2
        trained = engine.trainer(task, batch, True)(updates(len(x), batch, rate=1e-4))()
        results.append([*trained, engine.read()[0], engine.scorer(task, False)(None)()[0]])
    assert_close(*results, 1e-10)


def test_what_a_custom_loss_raises_ends_the_call(device):
    pynn.set_num_threads(3)
    program, weights, x, _ = case("block")
    task = Task(program, Objective(LossKind.CUSTOM), items(x), None, lambda *_: 1 / 0)
    engine = engine_for(weights, device=device)
    with pytest.raises(ZeroDivisionError):
        engine.trainer(task, 20, False)(updates(len(x), 20))()
    assert_same_bits([engine.read()[0]], [weights])


def test_an_overflow_is_reported_and_leaves_a_stream_alone(kernels):
    graph = Graph(1, 3)
    program, weights = graph.program(graph.layer_norm(cached(graph))), np.ones(100)
    engine = engine_for(weights[: program.parameter_count], "float32", kernels)
    huge, state = np.full((1, 3), 3e38, "float32"), np.zeros((1, program.state_size), "float32")
    assert not engine.predict(program, items(huge, "float32"), np.empty((1, 4), "float32"), None)
    assert engine.shortcut(program, (3,), (4,))(huge[0], state) is None
    assert not state.any()


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_models_side_by_side_end_as_they_would_alone(threads):
    pynn.set_num_threads(threads)
    program, weights, x, y = case("block")
    task, results = Task(program, MSE, items(x), items(y)), []

    def queue(engine, rate):
        train, score = engine.trainer(task, 20, True), engine.scorer(task, True)
        return train(updates(len(x), 20, rate=rate)), score(None)

    rates = (0.01, 1e200, 0.03)
    for engines in ([], [engine_for(weights) for _ in rates]):
        with together(engines) as launch:
            used = engines or [engine_for(weights) for _ in rates]
            queued = list(map(queue, used, rates, strict=True))
            launch()
            results.append([each for model in queued for wait in model for each in wait()])
    assert_same_bits(*results)
    assert [np.isfinite(losses).all() for losses in results[0][::4]] == [True, False, True]


def test_a_failure_among_models_side_by_side_reaches_the_caller():
    pynn.set_num_threads(2)
    program, weights, x, _ = case("block")
    task = Task(program, Objective(LossKind.CUSTOM), items(x), None, lambda *_: 1 / 0)
    engines = [engine_for(weights) for _ in range(3)]
    with together(engines) as launch:
        for engine in engines:
            engine.trainer(task, 20, False)(updates(len(x), 20))
        with pytest.raises(ZeroDivisionError):
            launch()


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(seed, device):
    rng = np.random.default_rng(seed)

    def build(g):
        values, size = [INPUT], g.size(INPUT)
        for _ in range(12):
            a, b = values[-1 - int(rng.integers(min(2, len(values))))], rng.choice(values)
            kinds = [
                lambda a=a: g.dense(a, 3),
                lambda a=a: g.activate(a, Activation(rng.integers(4))),
                lambda a=a: g.layer_norm(a),
                lambda a=a: g.batch_norm(a),
                lambda a=a: g.attention(a, 1, 2, 3),
                lambda a=a, b=b: g.then(ops.Multiply(size), a, int(b)),
                *[lambda a=a, b=b: g.then(ops.Add(size), a, int(b))] * 3,
            ]
            values.append(kinds[rng.integers(len(kinds))]())
        return values[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CASES, seed, (4, 5, 3, build))
        test_outputs_and_gradients(seed, "float64", device)


@pytest.mark.parametrize("seed", range(6))
def test_random_attention(seed, kernels):
    if kernels == "opencl":
        pytest.skip("each size of head would compile its own kernels")
    rng = np.random.default_rng(seed)
    pynn.set_num_threads(int(rng.integers(1, 4)))

    def build(g):
        heads, key, value = (int(rng.choice(sizes)) for sizes in ([1, 3], *[[3, 4, 8]] * 2))
        history = int(rng.choice([0, 0, 5, 130]))
        return g.attention(INPUT, heads, key, value, rng.random() < 0.5, dropout(), history)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CASES, name := f"attention-{seed}", (2, int(rng.integers(1, 110)), 2, build))
        test_outputs_and_gradients(name, "float32", kernels)


def test_a_maximum_does_not_hide_an_overflow(kernels):
    graph = Graph(2, 1)
    huge = graph.then(ops.Rescale(2, 1e30), INPUT)
    undefined = graph.then(ops.Rescale(2, 0), huge)
    top = graph.add(ops.Pool(np.array([[0, 1]], np.int32), 2, 1, False), undefined)
    program = Program(graph.nodes, top, [], (2, 1), (1,), 0)
    engine, outputs = engine_for(np.empty(0), "float32", kernels), np.empty((1, 1), "float32")
    for x, finite in (([1e30, 1], False), ([1, 1e30], False), ([1, 1], True)):
        assert engine.predict(program, items(np.array([x]), "float32"), outputs, None) == finite


def test_the_core_has_the_same_definitions():
    header = Path(__file__).parents[1] / "csrc/definitions.h"
    assert header.read_text(encoding="utf-8") == c_definitions()


def test_a_stack_predicts_in_two_buffers():
    graph, value = Graph(2, 3), INPUT
    for _ in range(9):
        value = graph.dense(value, 3)
    assert plan_buffers(Request(graph.program(value))).sizes == [6, 6]
