"""The model file: safetensors, with a JSON description under the metadata key "pynn"."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pynn._util.errors import InputError
from pynn._util.files import PathLike, as_path, write_output
from pynn._util.types import Array
from pynn.nn.model import DTYPES, Model, graph_of
from pynn.version import VERSION

FORMAT_VERSION = 2
ROWS = ("weights", "first_moment", "second_moment")
# What reading a description of the wrong form can raise.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError)


def save(path: PathLike, models: Sequence[Model], extras: dict[str, Any] | None = None) -> None:
    """`extras` is JSON data that the layers above keep with the models."""
    import safetensors.numpy  # here, since `import pynn` loads NumPy alone

    values = [model.engine.read() for model in models]
    header = {
        "format": FORMAT_VERSION,
        "written_by": VERSION,
        "models": [model.describe() for model in models],
        "extras": extras or {},
    }
    header["checksum"] = _checksum(header, values)
    arrays = {
        _key(number, row, tensor.name): tensor.view(flat)
        for number, model in enumerate(models)
        for row, flat in zip(ROWS, values[number], strict=True)
        for tensor in model.graph.tensors
    }
    write_output(path, safetensors.numpy.save(arrays, {"pynn": json.dumps(header)}), "model")


def load(path: PathLike, device: str) -> tuple[list[Model], dict[str, Any]]:
    from safetensors import SafetensorError, safe_open

    if not as_path(path).is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    try:
        opened = safe_open(as_path(path), "np")
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a pynn model, or its header is damaged, or it is cut short: {error}"
        ) from None
    with opened as file:
        if "pynn" not in (metadata := file.metadata() or {}):
            raise InputError(f"{path} is a safetensors file, but not a pynn model")
        try:
            stored = json.loads(metadata["pynn"])
            if not (newer := stored["format"] > FORMAT_VERSION):
                header = _migrated(stored)
                values = [_values(file, *each) for each in enumerate(header["models"])]
        except (SafetensorError, *MALFORMED) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"the header of {path} is damaged: {cause}") from None
    if newer:
        raise InputError(
            f"{path} has format {stored['format']}, from a newer pynn; this one ({VERSION}) "
            f"reads up to format {FORMAT_VERSION}. Upgrade pynn."
        )
    if stored.pop("checksum", None) != _checksum(stored, values):
        raise InputError(f"{path} is damaged: its header or weights do not match its checksum")
    pairs = zip(header["models"], values, strict=True)
    return [Model.restore(*pair, device) for pair in pairs], header["extras"]


def load_model(path: PathLike, *, device: str = "cpu") -> Model:
    """The one network in a file, whatever else the file holds."""
    models, _ = load(path, device)
    if len(models) != 1:
        raise InputError(f"{path} holds {len(models)} networks: open it with pynn.load")
    return models[0]


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] == 1:
        return header | {"models": [header["network"] | {"name": None, "metrics": []}]}
    return header


def _key(number: int, row: str, tensor: str) -> str:
    return f"{f'model_{number}/' if number else ''}{row}/{tensor}"


def _values(file: Any, number: int, description: dict[str, Any]) -> Array:
    graph = graph_of(description)
    values: Array = np.empty((len(ROWS), graph.parameter_count), DTYPES[description["dtype"]])
    for row, flat in zip(ROWS, values, strict=True):
        for tensor in graph.tensors:
            array = file.get_tensor(_key(number, row, tensor.name))
            if array.shape != tensor.shape:
                raise InputError(f"it gives {tensor.name} both {tensor.shape} and {array.shape}")
            tensor.view(flat)[...] = array
    return values


def _checksum(header: dict[str, Any], values: Sequence[Array]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for each in values:
        checksum = zlib.crc32(each.tobytes(), checksum)
    return checksum
