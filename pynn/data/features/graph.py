"""A formula as a graph of causal primitives, and many formulas as one list of steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pynn._util.errors import InputError
from pynn.data._series import Primitive, Stream

MOST_STEPS = 100_000
MOST_REMEMBERED_ROWS = 10_000_000
# After this many spans, the start of an exponential mean has less than 5e-9 of its weight.
SETTLING_SPANS = 9.6


@dataclass(frozen=True, eq=False)
class Node:
    """A series, with one value for each row. No primitive can read a later row."""

    kind: Primitive
    sources: tuple[Node, ...] = ()
    rows: int = 0
    number: float = 0.0
    column: str | None = None
    """What a COLUMN reads; None for the rows' times, in epoch seconds."""

    def __add__(self, other: Node | float) -> Node:
        return Node(Primitive.ADD, (self, as_node(other)))

    def __sub__(self, other: Node | float) -> Node:
        return Node(Primitive.SUBTRACT, (self, as_node(other)))

    def __mul__(self, other: Node | float) -> Node:
        return Node(Primitive.MULTIPLY, (self, as_node(other)))

    def __truediv__(self, other: Node | float) -> Node:
        return Node(Primitive.DIVIDE, (self, as_node(other)))

    def __neg__(self) -> Node:
        return as_node(0) - self


def as_node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else Node(Primitive.CONSTANT, number=float(value))


def column(name: str | None) -> Node:
    return Node(Primitive.COLUMN, column=name)


class Step(NamedTuple):
    """A node whose sources, `x` and `y`, are places among the earlier steps.

    With one source, both name it. A COLUMN's `x` is its place among the program's inputs.
    """

    kind: Primitive
    x: int
    y: int
    rows: int
    number: float

    @property
    def sources(self) -> tuple[int, ...]:
        return () if self.kind in (Primitive.COLUMN, Primitive.CONSTANT) else (self.x, self.y)

    @property
    def warm_up(self) -> int:
        """How many rows after its source's first value its own comes."""
        return self.rows if self.kind == Primitive.LAG else max(self.rows - 1, 0)

    @property
    def history(self) -> int:
        """How many earlier rows of its source decide a value."""
        if self.kind != Primitive.SMOOTH:
            return self.warm_up
        return math.ceil(SETTLING_SPANS * (2 / self.number - 1))


def _in_order(nodes: Sequence[Node]) -> list[Node]:
    """Each after its sources, and independent exponential means side by side."""
    stages: dict[Node, int] = {}
    waiting = list(nodes)[::-1]
    while waiting:
        if unseen := [source for source in waiting[-1].sources if source not in stages]:
            waiting += unseen[::-1]
            continue
        node = waiting.pop()
        stage = max((stages[source] for source in node.sources), default=0)
        stages[node] = stage + (node.kind == Primitive.SMOOTH)
    return sorted(stages, key=lambda node: (stages[node], node.kind != Primitive.SMOOTH))


class Program:
    """Some nodes as one list of steps, in which whatever they share is computed once."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        inputs: dict[str | None, int] = {}
        steps: dict[Step, int] = {}
        places: dict[Node, int] = {}
        for node in _in_order(nodes):
            sources = [places[source] for source in node.sources] or [0]
            if node.kind == Primitive.COLUMN:
                sources = [inputs.setdefault(node.column, len(inputs))]
            step = Step(node.kind, sources[0], sources[-1], node.rows, node.number)
            places[node] = steps.setdefault(step, len(steps))
        self.inputs, self.steps = tuple(inputs), tuple(steps)
        self.outputs = tuple(places[node] for node in nodes)
        if len(steps) > MOST_STEPS or sum(step.rows for step in steps) > MOST_REMEMBERED_ROWS:
            raise InputError(
                f"the formulas are too large: together they may have {MOST_STEPS:,} operations, "
                f"and periods that add up to {MOST_REMEMBERED_ROWS:,} rows"
            )
        self.warm_up = self._longest_path([step.warm_up for step in steps])
        self.history = self._longest_path([step.history for step in steps])

    def stream(self, warm_up: int = 0) -> Stream:
        return Stream(self.steps, self.outputs, len(self.inputs), warm_up)

    def groups(self, count: int) -> list[list[int]]:
        """Deal the outputs into groups of about equal work, which share few steps."""
        costs = [1 + 3 * (step.kind >= Primitive.LOG) for step in self.steps]
        needs: list[set[int]] = []
        for place, step in enumerate(self.steps):
            needs.append({place}.union(*(needs[source] for source in step.sources)))
        wanted = [needs[place] for place in self.outputs]
        groups, done = [list[int]() for _ in range(count)], [set[int]() for _ in range(count)]
        loads = [0] * count
        for output in sorted(range(len(wanted)), key=lambda each: -len(wanted[each])):
            added = [sum(costs[place] for place in wanted[output] - each) + 4 for each in done]
            best = min(range(count), key=lambda group: loads[group] + 3 * added[group])
            loads[best] += added[best]
            groups[best].append(output)
            done[best] |= wanted[output]
        return [group for group in groups if group]

    def _longest_path(self, lengths: list[int]) -> int:
        for place, step in enumerate(self.steps):
            lengths[place] += max((lengths[source] for source in step.sources), default=0)
        return max(lengths[place] for place in self.outputs)
