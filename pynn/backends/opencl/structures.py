"""The tables that the host hands to kernels, stated once for both."""

from typing import NamedTuple


class Member(NamedTuple):
    """One model's part in a launch, as int64. Arrays are named by their places in a `Store`."""

    values: int
    starts: int  # -1: item i starts at i * stride
    stride: int
    width: int
    targets: int
    target_width: int  # of an item
    samples: int = 0
    first_sample: int = 0  # in the order, and in the outputs
    first_step: int = 0  # in the rates, the seeds and the losses


class Slice(NamedTuple):
    """The stretch of one tensor that a work-group updates, as int32."""

    offset: int = 0
    size: int = 0
    trainable: int = 0
    partial: int = 0  # where the first of its partial gradients starts
    splits: int = 0
    split_size: int = 0
    tensor_first: int = 0  # the number of its tensor's first slice
    tensor_slices: int = 0


class Link(NamedTuple):
    """One dense layer of a chain, as int32."""

    inputs: int
    outputs: int
    matrix: int
    bias: int
    activation: int
    first_column: int  # on the tape


def c_structures() -> str:
    return "".join(
        f"typedef struct {{ {kind} {', '.join(table._fields)}; }} {table.__name__};\n"
        for table, kind in ((Member, "long"), (Slice, "int"), (Link, "int"))
    )
