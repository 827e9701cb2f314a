"""Many small models at once on a GPU, and where their time goes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any
from unittest.mock import patch

import pynn
from benchmarks.arena import Arena
from benchmarks.cases import Case, Job, from_suite, recurrent
from benchmarks.tables import duration, table
from pynn.backends.opencl.devices import open_device, opencl
from pynn.backends.opencl.enqueuing import Launch
from pynn.backends.opencl.queue import queue_of

MODELS, BATCH, BATCHES, EPOCHS = 64, 250, 100, 10
STREAM_COUNTS, REPLAYS = (4, 16, 64), 10


def fit_together(case: Case, count: int = MODELS, batches: int = BATCHES) -> Job:
    """Each model has its own seed and its own shuffles."""
    models = [
        pynn.Sequential(case.layers, case.shape, seed=seed, device="opencl")
        for seed in range(count)
    ]
    x, y = case.data(batches)
    fit = partial(pynn.fit_together, models, x, y, batch_size=case.batch, verbose=0)
    return Job(
        partial(fit, epochs=EPOCHS), models[0].predict(x[: case.batch]), count * batches * EPOCHS
    )


def graphs_on_streams(case: Case) -> Job:
    """A CUDA graph for each model, on one fixed batch, at the best of several stream counts."""
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"  # or the streams share 8 hardware queues
    import torch

    from benchmarks.torch_twin import Twin

    twins = [Twin(case, "cuda") for _ in range(MODELS)]
    x, y = map(twins[0].tensor, case.data())
    check = twins[0](x).detach().cpu().numpy()
    streams, graphs = [torch.cuda.Stream() for _ in twins], [torch.cuda.CUDAGraph() for _ in twins]
    for twin, stream, graph in zip(twins, streams, graphs, strict=True):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                twin.step(x, y)
        with torch.cuda.graph(graph, stream=stream):
            twin.step(x, y)

    def replay(count: int, recorded: Any = (twins, x, y)) -> None:  # the graphs point to these
        for _ in range(REPLAYS):
            for number, graph in enumerate(graphs):
                torch.cuda.set_stream(streams[number % count])
                graph.replay()
        torch.cuda.synchronize()

    calls = [partial(replay, count) for count in STREAM_COUNTS]
    return Job(min(calls, key=_seconds), check, MODELS * REPLAYS)


def stacked_graph(case: Case) -> Job:
    """One CUDA graph for all the models, on one fixed batch."""
    import torch

    from benchmarks.torch_stack import Stack

    stack, graph = Stack(case, MODELS), torch.cuda.CUDAGraph()
    x, y = map(stack.stacked, case.data())
    check = stack(x)[0].detach().cpu().numpy()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            stack.step(x, y)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        stack.step(x, y)

    def replay(recorded: Any = (stack, x, y)) -> None:  # the graph points to these
        for _ in range(REPLAYS):
            graph.replay()
        torch.cuda.synchronize()

    return Job(replay, check, MODELS * REPLAYS)


def _seconds(call: Callable[[], Any]) -> float:
    call()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def race(arena: Arena) -> Iterator[str]:
    def row(name: str) -> list[str]:
        ways = ("fit_together", "graphs_on_streams", "stacked_graph")
        case = from_suite(name, BATCH)
        # cuDNN is left to use TF32, whose rounding needs the looser check.
        ours, *peers = arena.race([f"many_models.{way}" for way in ways], case, 1e-2)
        cells = [cell for peer in peers for cell in (duration(peer), f"{peer / ours:.2f}x")]
        return [f"{MODELS} of {case.name}", duration(ours), *cells]

    header = [f"A step of each model, on {open_device('').name}", "pynn"]
    header += ["Graphs on streams", "Ratio", "Stacked by hand", "Ratio"]
    with closing(arena):
        yield from table(header, map(row, ("lstm", "conv", "perceptron")))


def kernel_seconds(job: Job) -> dict[str, float]:
    """Each kernel's time on the device for a step, by OpenCL's events."""
    cl, queue = opencl(), queue_of(open_device(""))
    with_event, events = Launch.with_event, []

    def recorded(launch: Launch, commands: Any) -> None:
        events.append((launch.kernel, with_event(launch, commands)))

    job.call()
    queue.commands.finish()
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    with (
        patch.object(queue, "commands", cl.CommandQueue(queue.device.context, None, profiling)),
        patch("pynn.backends.opencl.enqueuing.WITH_EVENTS", True),
        patch.object(Launch, "with_event", recorded),
    ):
        job.call()
        queue.commands.finish()
    seconds: dict[str, float] = defaultdict(float)
    for kernel, event in events:
        seconds[kernel.function_name] += (event.profile.end - event.profile.start) / 1e9 / job.steps
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))


def profile(_: Arena) -> Iterator[str]:
    def row(case: Case, count: int) -> list[str]:
        job = fit_together(case, count, batches=20)
        kernels = kernel_seconds(job)
        total = sum(kernels.values())
        shares = [f"`{name}` {each / total:.0%}" for name, each in list(kernels.items())[:5]]
        rate = f"{case.flops(training=True) / total / 1e12:.1f}"
        return [f"{count} of {case.name}", duration(total), rate, ", ".join(shares)]

    cases = [(from_suite(name, BATCH), MODELS) for name in ("lstm", "conv", "perceptron")]
    cases += [(from_suite("perceptron", 1000), 1), (recurrent("LSTM", 48, 35, 60, 200), 1)]
    header = ["A step of each model", "In kernels", "TFLOP/s", "The largest"]
    return table(header, (row(*each) for each in cases))
