"""Runs exported graphs with ONNX Runtime and NumPy alone, so that an old pair can run it too.

    python onnx_runner.py MODEL.onnx ...

It reads each model's samples from MODEL.in.npy, and writes its outputs to MODEL.out.npy.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime


def open_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def run(path, samples):
    """The outputs for these samples in turn, and the state after the last, if there is one."""
    session = open_session(path)
    first, *others = session.get_inputs()
    state = {other.name: np.zeros(other.shape, np.float32) for other in others}
    outputs = []
    for sample in samples:
        output, *moved = session.run(None, {first.name: sample[None].copy(), **state})
        state = dict(zip(state, moved, strict=True))
        outputs.append(output[0])
    return np.array(outputs), state.get("state")


if __name__ == "__main__":
    for model in map(Path, sys.argv[1:]):
        np.save(model.with_suffix(".out.npy"), run(model, np.load(model.with_suffix(".in.npy")))[0])
