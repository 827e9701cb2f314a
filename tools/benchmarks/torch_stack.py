"""Many of the book's models as one PyTorch network, by hand: each weight has an axis of models.

`torch.func.vmap` cannot batch `nn.LSTM`, so the LSTM is a loop over PyTorch's fused cell.
"""

from typing import Any

import torch
from torch.nn import functional

from benchmarks.cases import Case, Leaf, leaves_of
from benchmarks.torch_twin import ACTIVATIONS


class Stack:
    """Values are (models, samples, ...). It needs CUDA, and lets products use TF32."""

    def __init__(self, case: Case, models: int) -> None:
        torch.backends.cuda.matmul.allow_tf32 = True
        self.models, self.leaves = models, leaves_of(case.model())
        self.weights = [
            [self.stacked(w).requires_grad_() for w in each.weights] for each in self.leaves
        ]
        parameters = [tensor for own in self.weights for tensor in own]
        self.optimizer = torch.optim.Adam(parameters, fused=True, capturable=True)

    def stacked(self, array: Any) -> Any:
        return torch.stack([torch.tensor(array, device="cuda")] * self.models)

    def __call__(self, x: Any) -> Any:
        for leaf, weights in zip(self.leaves, self.weights, strict=True):
            x = _apply(leaf, x, *weights)
        return x

    def step(self, x: Any, y: Any) -> None:
        self.optimizer.zero_grad()
        (self.models * functional.mse_loss(self(x), y)).backward()
        self.optimizer.step()


def _apply(leaf: Leaf, x: Any, *weights: Any) -> Any:
    layer = leaf.settings
    match layer["type"]:
        case "Flatten":
            return x.flatten(2)
        case "Reshape":
            return x.reshape(*x.shape[:2], *layer["target_shape"])
        case "MaxPooling2D":
            planes = x.flatten(0, 1).permute(0, 3, 1, 2)
            pooled = functional.max_pool2d(planes, layer["pool_size"], layer["strides"])
            return pooled.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])
        case "LSTM":
            return _lstm(x, *weights)
    kernel, bias = weights
    if layer["type"] == "Conv2D":
        x = x.unfold(2, kernel.shape[1], 1).unfold(3, kernel.shape[2], 1).movedim(4, -1).flatten(4)
    return ACTIVATIONS[layer["activation"]](_affine(x, kernel.flatten(1, -2), bias))


def _affine(x: Any, kernel: Any, bias: Any) -> Any:
    return torch.baddbmm(bias[:, None], x.flatten(1, -2), kernel).unflatten(1, x.shape[1:-1])


def _lstm(x: Any, kernel: Any, recurrent: Any, bias: Any) -> Any:
    models, samples = x.shape[:2]
    h = c = x.new_zeros(models * samples, recurrent.shape[1])
    # A column of ones carries the bias, whose gradient then needs no pass of its own.
    steps = functional.pad(x, (0, 1), value=1).permute(2, 0, 1, 3).contiguous()
    kernel = torch.cat([kernel, bias[:, None]], 1)
    for step in steps:
        sums = (
            (step @ kernel).flatten(0, 1),
            (h.view(models, samples, -1) @ recurrent).flatten(0, 1),
        )
        h, c, _ = torch.ops.aten._thnn_fused_lstm_cell(*sums, c)
    return h.view(models, samples, -1)
