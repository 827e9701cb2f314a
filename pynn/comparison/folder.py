"""A comparison's folder: checked before training, and then written whole or not at all."""

import json
import warnings
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pynn._util.errors import InputError
from pynn._util.files import (
    Content,
    PathLike,
    as_path,
    draft_of,
    is_protected,
    is_stamped,
    naming_failures,
    refuse_input,
)

RESULTS = "results.json"
_KIND = "comparison"


class Written(NamedTuple):
    folder: Path
    moved_earlier_to: Path | None


def check_folder(out: PathLike, names: Collection[str], inputs: object = ()) -> Path:
    """Refuse a folder that cannot be written, or where any of `names` is not a comparison's."""
    folder = as_path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out must name a folder, and {folder} is a file")
    for name in names:
        refuse_input(folder / name, inputs)
    _earlier_files(folder, names)
    with naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with draft_of(folder / RESULTS, b""):
            return folder


def write_folder(
    out: PathLike, contents: Mapping[str, Content], names: Collection[str] = ()
) -> Written:
    """Write `contents`, after moving another comparison's files, among `names`, to earlier/N.

    If a file there is held open, or has become someone else's, the folder stays as it was and
    the contents go to new/N: the training that they cost is not lost.
    """
    folder = as_path(out)
    with naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        return Written(folder, _replace(folder, contents, {*names, *contents}))
    except (PermissionError, InputError) as obstacle:
        spare = _unused(folder / "new")
        with naming_failures(spare):
            spare.mkdir(parents=True)
        _replace(spare, contents, ())
        warnings.warn(f"{obstacle}. The comparison was written to {spare}.", stacklevel=3)
        return Written(spare, None)


def _replace(folder: Path, contents: Mapping[str, Content], names: Collection[str]) -> Path | None:
    earlier = _earlier_files(folder, names)
    results = contents[RESULTS]
    assert not callable(results)
    is_same = _stored_fingerprint(folder) == json.loads(results)["fingerprint"]
    is_repeat = not earlier or (is_same and all(is_stamped(path, _KIND) for path in earlier))
    shelf = _unused(folder / "earlier")
    with ExitStack() as cleanup, ExitStack() as undo:
        moves = [(path, shelf / path.name) for path in earlier]
        # results.json arrives last, so it never describes files that are not there.
        for name in sorted(contents, key=RESULTS.__eq__):
            with naming_failures(folder / name):
                draft = cleanup.enter_context(draft_of(folder / name, contents[name], _KIND))
            moves.append((draft, folder / name))
        if earlier:
            cleanup.callback(_remove_if_empty, shelf, shelf.parent)
            with naming_failures(shelf):
                shelf.mkdir(parents=True)
        for source, target in moves:
            with naming_failures(folder / target.name):
                source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
        for path in earlier if is_repeat else ():
            (shelf / path.name).unlink()
    return None if is_repeat else shelf


def _earlier_files(folder: Path, names: Collection[str]) -> list[Path]:
    """The files among `names` that are there. Any that no comparison wrote is an error."""
    present = [folder / name for name in sorted(names) if (folder / name).exists()]
    # A copied folder, or an older release's, has no stamps. Its files are moved, never replaced.
    unstamped = _stored_fingerprint(folder) and not is_stamped(folder / RESULTS, _KIND)
    for path in present:
        if not (path.is_file() and (unstamped or is_stamped(path, _KIND))):
            raise InputError(
                f"{path} is in the way, and is not as a comparison wrote it: move it, or "
                "choose another folder with --out"
            )
        if is_protected(path):
            raise PermissionError(f"cannot write {path}: it is write-protected")
    return present


def _stored_fingerprint(folder: Path) -> str | None:
    try:
        results = json.loads((folder / RESULTS).read_bytes())
        return str(results["fingerprint"]) if "verdict" in results else None
    except OSError, KeyError, TypeError, ValueError:
        return None


def _unused(parent: Path) -> Path:
    return next(path for number in count(1) if not (path := parent / str(number)).exists())


def _remove_if_empty(*folders: Path) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
