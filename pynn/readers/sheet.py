"""A source's cells, before anything is known of their meaning."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pynn._util.errors import InputError

MAX_ROWS = 20_000_000
MISSING = ["", "-", "--", ".", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "None"]
MISSING += ["null", "NULL", "Null", "na", "NAN", "\\N", "–", "—"]  # noqa: RUF001
_SAMPLE_SIZE = 500
_FEW_ROWS = 10

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = slice | NDArray[np.intp]


@dataclass(eq=False)
class Column:
    name: str
    cells: pa.ChunkedArray
    symbol: str = ""  # from a second header row, as yfinance writes
    unfinished_line: int | None = None  # where this column ends a file, with no line break

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    def sample(self) -> list[str]:
        """Cells that are not missing, as text, from all along the column."""
        cells = self.cells.drop_null() if self.cells.null_count else self.cells
        step = max(1, len(cells) // _SAMPLE_SIZE)
        return [str(cells[row].as_py()) for row in range(0, len(cells), step)]


@dataclass
class Sheet:
    """Columns of equal length, which know where in the source each row came from."""

    label: str
    columns: list[Column]
    lines: NDArray[np.int32]
    unit: str = "line"
    separator: str = ""
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    attrs: dict[Hashable, Any] = field(default_factory=dict)  # those of a DataFrame source
    key: Column | None = None  # each row's symbol, where several stand one under another

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.label}: {problem}")

    def refuse(self, column: Column, wrong: Mask, problem: str) -> None:
        """Raise an error about the first cell of `column` that `wrong` marks, if any."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = column.cells[row].as_py()
            shown = "the empty cell" if cell is None else repr(str(cell)[:60])
            name = repr(column.name) + f" of {column.symbol}" * bool(column.symbol)
            raise InputError(f"{self.label}, {self.place(row)}: {shown} in column {name} {problem}")

    def check_ending(self, column: Column, *, may_be_short: bool = False) -> None:
        """A file that stops without a line break may have lost its last digits."""
        if column.unfinished_line != self.lines[-1]:
            return
        widths = np.asarray(pc.binary_length(column.cells))
        if len(widths) > _FEW_ROWS and not may_be_short:
            self.refuse(
                column,
                widths < np.nanmin(widths[:-1], initial=widths[-1] + 1),
                "looks cut short; remove the line or, if it is whole, end it with a line break",
            )
        self.notes.append("No line break ends the file: check that its last value is whole.")

    def drop(self, unwanted: Mask, kind: str) -> None:
        """Drop the rows that `unwanted` marks, with a note; `kind` is as in `note_dropped`."""
        if unwanted.all():
            raise self.error("there are no rows of data")
        if unwanted.any():
            self.note_dropped(int(unwanted.sum()), kind)
            self.lines = self.lines[~unwanted]
            for column in filter(None, [*self.columns, self.key]):
                column.cells = column.cells.filter(pa.array(~unwanted))

    def drop_read(
        self, unwanted: Mask, times: NDArray[np.int64], values: dict[str, Floats], kind: str
    ) -> NDArray[np.int64]:
        """`drop`, for a `part` whose cells are already read. Returns the times that are left."""
        if unwanted.any():
            self.drop(unwanted, kind)
            values.update({name: column[~unwanted] for name, column in values.items()})
        return times[~unwanted] if unwanted.any() else times

    def series(self, columns: list[Column]) -> Iterator[tuple[list[Column], dict[str, Rows]]]:
        """Each set of `columns` that stands beside the others, with the rows of its symbols."""
        if self.key:
            self.refuse(self.key, self.empty_rows([self.key]), "leaves the row without a symbol")
            encoded = self.key.cells.dictionary_encode().combine_chunks()
            codes = np.asarray(encoded.indices)
            rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
            yield columns, dict(zip(encoded.dictionary.to_pylist(), rows, strict=True))
            return
        for symbol in dict.fromkeys(column.symbol for column in columns if column.symbol) or [""]:
            own = [column for column in columns if column.symbol in ("", symbol)]
            yield own, {symbol or self.attrs.get("symbol", ""): slice(None)}

    def part(self, symbol: str, rows: Rows) -> Sheet:
        """One symbol's rows, without their cells, and with notes and attrs of their own."""
        attrs = self.attrs | ({"symbol": symbol} if symbol else {})
        label = self.label + f" ({symbol})" * (attrs != self.attrs)
        part = replace(self, label=label, columns=[], key=None, lines=self.lines[rows])
        part.notes, part.attrs = [*self.notes], attrs
        return part

    def release(self, columns: list[Column]) -> None:
        """The text is larger than the numbers, so it is freed as soon as it has been read."""
        if not any(column.symbol for column in self.columns):  # or symbols may share a column
            for column in columns:
                column.cells = pa.chunked_array([], column.cells.type)
            pa.default_memory_pool().release_unused()

    def note_dropped(self, count: int, kind: str) -> None:
        """`kind` has {s} where the plural needs it, as in "empty row{s}"; "" gives no note."""
        if count and kind:
            self.notes.append(f"Dropped {count:,} {kind.replace('{s}', 's' * (count > 1))}.")

    def note_left_out(self, columns: list[Column], kind: str) -> None:
        if names := [column.name for column in columns if column.name or column.sample()]:
            self.note_dropped(len(names), f"{kind}: {listed(names)}")

    def empty_rows(self, columns: list[Column]) -> Mask:
        empty = np.ones(len(self.lines), bool)
        for column in columns:
            empty &= column.cells.is_null().to_numpy()
        return empty


def tidy_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim the cells, and make every spelling of a missing value null."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, pa.array(MISSING))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def matches(cells: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    """Which cells match `pattern` from end to end; missing cells do not."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found, bool)


def check_size(label: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{label} has over {MAX_ROWS:,} rows, which is the limit: read a part")


def listed(names: list[str]) -> str:
    return ", ".join(repr(name) for name in names[:12]) + ", ..." * (len(names) > 12)
