"""No write loses a file: not a user's, not an input, and not one of pynn's own in part."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pynn._util import tables
from pynn._util.errors import InputError
from pynn._util.files import check_output, write_output
from pynn.comparison.folder import check_folder, write_folder

NAMES = ["report.html", "forecasts.csv", "old.png", "sp500-sample.csv", "results.json"]
MODEL = Path(__file__).parent / "fixtures" / "forecaster-1.safetensors"


def comparison(fingerprint, *extra):
    files = {name: f"{name} of {fingerprint}" for name in ("report.html", "forecasts.csv", *extra)}
    return files | {"results.json": json.dumps({"verdict": {}, "fingerprint": fingerprint})}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def under(prefix, files):
    return {f"{prefix}/{name}": text for name, text in files.items()}


def test_only_pynns_own_file_of_the_same_kind_is_replaced(tmp_path):
    path = tmp_path / "out"
    for text in ("time,OT\n1,2\n", "time,OT\n1,3\n"):
        assert write_output(path, text, "forecasts").read_text() == text
    with pytest.raises(InputError, match="in the way"):
        write_output(path, b"weights", "model")
    path.write_text("time,OT\n1,4\n")  # the user's table, under a forecast's very header
    os.utime(path, (0, 0))
    with pytest.raises(InputError, match="in the way"):
        write_output(path, "time,OT\n", "forecasts")
    assert contents(tmp_path) == {"out": "time,OT\n1,4\n"}


def test_a_copied_model_is_replaced_unless_it_is_protected_or_an_input(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    path = shutil.copyfile(MODEL, tmp_path / "model")
    assert check_output("~/model", "model") == path
    with pytest.raises(InputError, match="would overwrite ~/model"):
        check_output(path, "model", [None, {"other": "~/model"}])
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        write_output(path, b"new", "model")
    assert path.read_bytes() == MODEL.read_bytes()
    assert check_folder("~/report", NAMES) == tmp_path / "report"


def test_a_table_that_is_written_in_pieces_reads_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "VALUES_PER_PIECE", 7)
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((101, 2)), columns=["a", "b"])
    for _ in "12":  # the second time, it must know the file for its own
        file = write_output(tmp_path / "table.csv", lambda: tables.csv_pieces(table), "forecasts")
    assert pd.read_csv(file, engine="pyarrow")[["a", "b"]].equals(table)


def test_a_full_disk_is_named_and_changes_nothing(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_folder(tmp_path, comparison("a"))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"cannot write .*report.html: the disk is full"):
        write_folder(tmp_path, comparison("b"))
    with pytest.raises(OSError, match=r"cannot write .*forecasts.csv: the disk is full"):
        write_output(tmp_path / "forecasts.csv", "new", "forecasts")
    assert contents(tmp_path) == comparison("a")


def test_another_comparison_moves_aside_and_the_same_one_does_not(tmp_path):
    first = comparison("a", "old.png")
    assert [write_folder(tmp_path, first, NAMES) for _ in "12"] == [(tmp_path, None)] * 2
    assert not (tmp_path / "earlier").exists()
    assert write_folder(tmp_path, comparison("b"), NAMES) == (tmp_path, tmp_path / "earlier" / "1")
    assert contents(tmp_path) == comparison("b") | under("earlier/1", first)


def test_a_copied_or_older_folder_is_moved_aside_and_never_replaced(tmp_path):
    old = comparison("a") | {"forecasts.csv": "written since"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (0, 0))
    check_folder(tmp_path, NAMES)
    write_folder(tmp_path, comparison("a"), NAMES)
    assert contents(tmp_path) == comparison("a") | under("earlier/1", old)


@pytest.mark.parametrize("has_comparison", [False, True])
@pytest.mark.parametrize("name", ["report.html", "sp500-sample.csv", "forecasts.csv"])
def test_a_file_that_no_comparison_wrote_stops_it_beforehand(tmp_path, name, has_comparison):
    if has_comparison:
        write_folder(tmp_path, comparison("a"))
    (tmp_path / name).unlink(missing_ok=True)
    write_output(tmp_path / name, "from predict", "forecasts")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} is in the way"):
        check_folder(tmp_path, NAMES)
    assert contents(tmp_path) == before


def test_a_comparison_does_not_move_its_input(tmp_path):
    write_folder(tmp_path, comparison("a"))
    with pytest.raises(InputError, match="which is an input"):
        check_folder(tmp_path, NAMES, [tmp_path / "forecasts.csv"])


@pytest.mark.parametrize("held", ["forecasts.csv", "results.json"])
def test_a_file_held_open_costs_neither_comparison(tmp_path, monkeypatch, held):
    rename = Path.rename

    def as_on_windows(source, target):
        if source == tmp_path / held:
            raise PermissionError(errno.EACCES, "The file is in use")
        return rename(source, target)

    write_folder(tmp_path, comparison("a"))
    if os.name != "nt":
        monkeypatch.setattr(Path, "rename", as_on_windows)
    with (tmp_path / held).open(), pytest.warns(UserWarning, match=f"{held}.*Excel.*written to"):
        assert write_folder(tmp_path, comparison("b")) == (tmp_path / "new" / "1", None)
    assert contents(tmp_path) == comparison("a") | under("new/1", comparison("b"))
    assert not (tmp_path / "earlier").exists()
