"""Turns a program into the launches of one batch: of several models at once, or of one model in as
many tiles as the device's memory needs."""

from typing import Any, NamedTuple

import numpy as np

from pynn.backends.opencl.chains import with_chains
from pynn.backends.opencl.devices import Device
from pynn.backends.opencl.launches import MOST_INDEX, Launches, Slot
from pynn.backends.opencl.operations import OPERATIONS
from pynn.backends.opencl.products import with_fused_activations
from pynn.backends.opencl.structures import Slice
from pynn.backends.opencl.tiles import Partials, Ports, Tile
from pynn.backends.planner import Request, Step, plan_buffers
from pynn.backends.program import Program

MOST_MODELS = 1024
SPLITS_PER_ITEM = 16


class Work(NamedTuple):
    """Everything but the number of models that decides a plan's launches."""

    request: Request
    dtype: np.dtype[Any]
    batch: int
    with_state: bool = False
    keep_outputs: bool = False
    updates: bool = False
    clips_norm: bool = False

    def samples_that_fit(self, device: Device) -> int:
        return max(1, _room(device) // (self.request.program.tape_size * self.dtype.itemsize))

    def models_that_fit(self, device: Device) -> int:
        program = self.request.program
        values = self.batch * program.tape_size + 8 * program.parameter_count
        return max(1, min(MOST_MODELS, _room(device) // (values * self.dtype.itemsize)))


def _room(device: Device) -> int:
    return min(device.memory_bytes // 16, device.buffer_bytes, MOST_INDEX)


class Plan:
    """Under a loss in Python, its first stage ends with `y` and its second starts from `dy`."""

    def __init__(self, launches: Launches, work: Work) -> None:
        self.launches, self._work, self._partials = launches, work, Partials()
        request, batch = work.request, work.batch
        fused = with_chains(with_fused_activations(request.program), launches, batch)
        self._flow = plan_buffers(request._replace(program=fused))
        tiles = 1 if request.batch_wide else -(-batch // work.samples_that_fit(launches.device))
        size = -(-batch // tiles)
        self._buffers = [launches.buffer(i, size * each) for i, each in enumerate(self._flow.sizes)]
        self.y, self.dy = self._buffers[self._flow.y], self._buffers[self._flow.dy]
        state_size = request.program.state_size * work.with_state
        for first in range(0, batch, size):
            samples = min(size, batch - first)
            self._add_tile(
                Tile(launches, request, self._partials, samples, first, state_size, work.updates)
            )
        self.slice_count, self.gradients, self.sum_terms = 0, None, None
        if request.objective:
            self._add_closing()
        # What no kernel writes, such as the unused rows of a position embedding, stays zero.
        partials = launches.buffer("partials", self._partials.size)
        launches.queue.clear(partials, launches.models * self._partials.size * work.dtype.itemsize)
        self.arguments = {"partials": partials, "partials_pitch": np.int64(self._partials.size)}

    def _ports(self, step: Step) -> Ports:
        x, dx, (y, dy) = (
            tuple(None if each is None else self._buffers[each] for each in group)
            for group in (step.x, step.dx, (step.y, step.dy))
        )
        return Ports(step.number, x, y, dx, dy)

    def _add_tile(self, tile: Tile) -> None:
        launches, request, flow, first = self.launches, tile.request, self._flow, tile.first
        program = request.program

        def run(step: Step) -> Any:
            return OPERATIONS[type(step.operation)](tile, step.operation, self._ports(step))

        def move(kernel: str, size: int, **buffers: Any) -> None:
            launches.each(kernel, tile.samples * size, size=size, first=first, **buffers)

        move("gather", program.input_size, x=self._buffers[flow.x], starts=Slot("data"))
        backward_of = {step.number: run(step) for step in flow.forward}
        if self._work.keep_outputs:
            move("hand_over", program.output_size, results=Slot("outputs"), source=self.y)
        if not request.custom_loss:
            self._add_loss(tile)
        elif request.backward:
            launches.stages.append([])
        for step in flow.backward:
            if step.dy is None:
                run(step)
            else:
                backward_of[step.number]()
        if flow.dx is not None:
            dx = self._buffers[flow.dx]
            move("hand_over", program.input_size, results=Slot("input_gradient"), source=dx)

    def _add_loss(self, tile: Tile) -> None:
        launches, program, objective = self.launches, tile.request.program, tile.request.objective
        if not objective:
            return
        rows, settings = program.output_size // program.width, objective.settings(program)
        launches.each(
            "score",
            tile.samples * rows,
            row_losses=launches.buffer("row losses", self._work.batch * rows),
            dy=self.dy,
            y=self.y,
            settings=launches.constant("settings", np.array(settings, launches.dtype)),
            kind=objective.kind,
            weighted=objective.weighted,
            rows=rows,
            unscored=objective.unscored_rows(program),
            terms=objective.terms(program),
            width=program.width,
            target_width=objective.target_width(program),
            first=tile.first,
        )

    def _add_closing(self) -> None:
        launches, work, program = self.launches, self._work, self._work.request.program
        slices, penalties = _slices(program, self._partials, launches.group)
        self.slice_count = count = len(slices)
        self.gradients = launches.buffer("gradients", program.parameter_count)
        shared = {
            # The last, empty, slice is that of the work-group which sums the rows' losses.
            "slices": launches.constant("slices", np.array([*slices, Slice()], np.int32)),
            "slice_count": count,
            "norms": launches.buffer("norms", count) if work.clips_norm else None,
            "gradients": self.gradients,
            "size": program.parameter_count,
        }
        rows = 0 if work.request.custom_loss else work.batch * program.output_size // program.width
        launches.add(
            "sum_gradients",
            count + 1,
            penalties=launches.constant("penalties", np.array(penalties, launches.dtype)),
            row_losses=launches.buffer("row losses", rows),
            rows=rows,
            update_now=work.updates and not work.clips_norm,
            **shared,
        )
        if work.clips_norm:
            launches.add("update_clipped", count, **shared)
        self.sum_terms = launches.kernel("sum_terms", None, launches.group, {"slice_count": count})


def _slices(
    program: Program, partials: Partials, group: int
) -> tuple[list[Slice], list[tuple[float, float]]]:
    """With the L1 and L2 of each. Where the splits are many, several work-items share a weight."""
    slices: list[Slice] = []
    penalties = []
    for tensor in program.tensors:
        start, (splits, split_size) = partials.places.get(tensor.offset, (0, (0, 0)))
        step = group // min(8, 1 << (splits // (SPLITS_PER_ITEM + 1)).bit_length())
        starts = range(0, tensor.size, step)
        whole = Slice(0, 0, tensor.trainable, 0, splits, split_size, len(slices), len(starts))
        for at in starts:
            size = min(step, tensor.size - at)
            slices.append(whole._replace(offset=tensor.offset + at, size=size, partial=start + at))
            penalties.append((tensor.l1, tensor.l2))
    return slices, penalties
