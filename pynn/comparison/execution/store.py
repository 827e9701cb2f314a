"""Finished runs on disk, each named by a digest of everything that shaped it."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from pynn._util.files import write_atomically
from pynn._util.types import Array
from pynn.comparison.execution.runs import Job, Run
from pynn.version import VERSION

# Format 1 had no parameters, validation loss or weights.
FORMAT = 2


def digest(settings: Any, *arrays: Array) -> str:
    """A fingerprint of JSON-like settings and of arrays."""
    shapes = [(array.dtype.str, array.shape) for array in arrays]
    hashed = hashlib.sha256(json.dumps([settings, shapes], sort_keys=True).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]


def keys_of(jobs: Sequence[Job], device: str, map_: Callable[..., Any] = map) -> list[str]:
    """For each job, a name that no job with other data or settings has."""
    shared = {id(part): part for job in jobs for part in (job.split, job.spec)}
    digests = map_(_digest_of, [part.identity() for part in shared.values()])
    known = dict(zip(shared, digests, strict=True))
    settings = ((job.seed, job.keep_weights, job.device(device)) for job in jobs)
    return [
        digest([VERSION, FORMAT, known[id(job.split)], known[id(job.spec)], *own])
        for job, own in zip(jobs, settings, strict=True)
    ]


def _digest_of(identity: list[Any] | dict[str, Any]) -> str:
    if isinstance(identity, dict):
        return digest(identity)
    plain = [part for part in identity if not isinstance(part, np.ndarray)]
    return digest(plain, *(part for part in identity if isinstance(part, np.ndarray)))


def save_run(path: Path, run: Run) -> None:
    facts = vars(run) | {"format": FORMAT, "weights": len(run.weights)}
    outputs, content = facts.pop("outputs"), io.BytesIO()
    np.savez(content, *run.weights, outputs=outputs, facts=json.dumps(facts).encode())
    write_atomically(path, content.getvalue())


def load_run(path: Path) -> Run | None:
    """The stored run, or None where it is absent, damaged or of a later format."""
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as stored:
            facts = json.loads(stored["facts"].item())
            facts["weights"] = [stored[f"arr_{at}"] for at in range(facts.get("weights", 0))]
            return Run(stored["outputs"], **facts) if facts.pop("format") <= FORMAT else None
    except OSError, BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError:
        return None
