"""Safe writes: pynn replaces only files of its own, never an input, and never in part."""

import errno
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pynn._util.errors import InputError, InputTypeError

PathLike = str | os.PathLike[str]
# Text is UTF-8. A function gives the pieces of a file that is too large to hold.
Content = bytes | str | Callable[[], Iterable[bytes]]

# How each kind of file starts. Where the start proves nothing, only the stamp tells.
_OPENINGS = {
    "model": rb'(?s).{8}\{.*"__metadata__": ?\{.*"pynn"',
    "onnx": rb"(?s)\x08.\x12\x04pynn",
    "include": rb"// Written by pynn export",
    "forecasts": rb"(time|row),(symbol,)?(actual:)?direction,",
}
_STAMPS = 10_000
_STAMP_NANOSECONDS = 100  # the finest step of time that NTFS keeps


def as_path(path: PathLike) -> Path:
    """A path that the user gave, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"expected a path, not {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's raises on Excel's ~$name)


def check_output(path: PathLike, kind: str, inputs: object = ()) -> Path:
    """Refuse, before any work is done, to write where that would fail or would lose a file.

    `inputs` is whatever the job reads: paths, or lists and dicts that hold some.
    """
    target = as_path(path)
    refuse_input(target, inputs)
    _refuse_unwritable(target)
    if target.exists() and target.stat().st_size and not _is_own(target, kind):
        raise InputError(
            f"{target} is in the way, and pynn replaces only the {kind} files that it wrote: "
            "choose another name, or delete that file"
        )
    with naming_failures(target):
        if target.exists():
            target.open("r+b").close()
        with draft_of(target, b""):
            return target


def write_output(path: PathLike, content: Content, kind: str) -> Path:
    """Write a file for the user, unless `check_output` refuses."""
    target = check_output(path, kind)
    write_atomically(target, content, kind)
    return target


def write_atomically(path: PathLike, content: Content, kind: str = "") -> None:
    """Replace the file at `path`, so that a reader sees all of the old one or all of the new."""
    target = as_path(path)
    _refuse_unwritable(target)
    with naming_failures(target), draft_of(target.resolve(), content, kind) as draft:
        draft.replace(target.resolve())


@contextmanager
def draft_of(target: Path, content: Content, kind: str = "") -> Iterator[Path]:
    """A finished file beside `target`, which is deleted unless it is moved."""
    content = content.encode() if isinstance(content, str) else content
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(content() if callable(content) else [content])
            file.flush()
            os.fsync(file.fileno())
        if kind:
            now = draft.stat().st_mtime_ns
            stamped = now - now % (_STAMPS * _STAMP_NANOSECONDS) + _stamp(draft, kind)
            os.utime(draft, ns=(stamped, stamped))
        if target.exists():
            draft.chmod(target.stat().st_mode)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def is_stamped(path: Path, kind: str) -> bool:
    """Whether pynn wrote this file, as this kind, and nobody has changed it since.

    A CSV has no place for a mark, and a user's table may have a forecast's very header. So the
    mark is a checksum, kept in the digits of the file's time that lie below a millisecond.
    """
    mark = path.stat().st_mtime_ns % (_STAMPS * _STAMP_NANOSECONDS)
    return mark % _STAMP_NANOSECONDS == 0 and mark == _stamp(path, kind)


def refuse_input(target: Path, inputs: object) -> None:
    """Raise an error if `target` is one of `inputs`, under whatever name."""
    if isinstance(inputs, str | os.PathLike):
        source = as_path(inputs)
        if target.exists() and source.exists() and target.samefile(source):
            raise InputError(f"writing {target} would overwrite {inputs}, which is an input")
    elif isinstance(inputs, Mapping | list | tuple):
        for each in inputs.values() if isinstance(inputs, Mapping) else inputs:
            refuse_input(target, each)


def is_protected(path: Path) -> bool:
    # An administrator may write anywhere, but a read-only file is still meant to stay.
    return path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


@contextmanager
def naming_failures(target: Path) -> Iterator[None]:
    """Make a failure to write name the user's file and the cause, and not a draft."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or str(error)
        if isinstance(error, PermissionError) and target.is_file():
            cause += "; if a program such as Excel has it open, close it there"
        named = type(error)(f"cannot write {target}: {cause}")
        named.errno = error.errno
        raise named from None


def _stamp(path: Path, kind: str) -> int:
    checksum = zlib.crc32(kind.encode())
    with path.open("rb") as file:
        for piece in iter(partial(file.read, 2**20), b""):
            checksum = zlib.crc32(piece, checksum)
    # Never zero, which is what a file system with coarse times gives.
    return (checksum % (_STAMPS - 1) + 1) * _STAMP_NANOSECONDS


def _is_own(path: Path, kind: str) -> bool:
    with path.open("rb") as file:
        if kind in _OPENINGS and re.match(_OPENINGS[kind], file.read(4096)):
            return True
    return is_stamped(path, kind) or (kind == "forecasts" and is_stamped(path, "comparison"))


def _refuse_unwritable(target: Path) -> None:
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {target}: it is a folder or a device, not a file")
    if is_protected(target):
        raise PermissionError(f"cannot write {target}: it is write-protected")
