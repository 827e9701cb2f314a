"""What the commands that write one file share."""

import warnings
from collections.abc import Iterable
from pathlib import Path


def check_out(out: str, *inputs: str | None) -> None:
    """Refuse, before any work is done, an --out that cannot be written or that is an input."""
    path = Path(out)
    if path.is_dir():
        raise ValueError(f"--out must name a file, and {out} is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {out}: there is no folder {path.parent}")
    for name in inputs:
        if name and path.exists() and Path(name).exists() and path.samefile(name):
            raise ValueError(f"--out {out} would overwrite {name}, which this command reads")


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=2)
