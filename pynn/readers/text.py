"""Cuts a delimited text file into columns of text."""

import io
import re
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from pynn._util.errors import InputError
from pynn.readers.layout import Layout, find_layout, is_value, split
from pynn.readers.names import count_roles
from pynn.readers.sheet import Column, Sheet, check_size, matches, tidy_text

_BLOCK = 1 << 22
_HEAD_LINES, _TITLE_LINES = 200, 20
_LONGEST_LINE = 100_000
_REMARK = r"#.*|[^\d]{2}.*"
# What Windows and Excel save in. A header is too short to choose among every encoding there is.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp1250"]
_ENCODINGS += ["cp1254", "gb18030", "cp932", "cp949", "big5"]


def read_text(content: IO[bytes], path: str, encoding: str | None) -> Sheet:
    guess = encoding or _likeliest_encoding(content)
    try:
        file = io.TextIOWrapper(content, guess, "replace")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try utf-8 or cp1252") from None
    with file:
        head = [text for _ in range(_HEAD_LINES) if (text := file.readline(_LONGEST_LINE))]
        if any("\0" in text or len(text) == _LONGEST_LINE for text in head):
            raise InputError(
                f"{path} is neither a text table nor Parquet, Feather, JSON, xlsx, zip or gzip: "
                "save it as CSV"
            )
        if not re.search(r"\d", "".join(head)):
            raise InputError(f"{path}: there are no rows of data")
        head[0] = head[0].removeprefix("\ufeff")
        _join_header_lines(head)
        layout = find_layout(head)
        tables, numbers, remarks = [], [], []
        line, last = layout.start + 1, "\n"
        waiting = "".join(head[layout.start :])
        while block := waiting + file.read(_BLOCK) + file.readline():
            table, skipped = _parse(block, layout, path, line)
            count = len(table) + len(skipped)
            tables.append(table)
            numbers.append(np.delete(np.arange(line, line + count, dtype=np.int32), list(skipped)))
            if '"' in block:
                _refuse_open_quote(table.columns[-1], numbers[-1], layout, path)
            remarks += [text for text in skipped.values() if text]
            line, last, waiting = line + count, block[-1], ""
            check_size(path, line - layout.start - 1)
    if not tables:
        raise InputError(f"{path}: there are no rows of data")
    names = layout.names or [f"column{i + 1}" for i in range(layout.width)]
    cells = pa.concat_tables(tables).columns
    columns = list(map(Column, names, cells, layout.symbols, strict=True))
    sheet = Sheet(path, columns, np.concatenate(numbers), "line", layout.separator)
    sheet.has_header = layout.names is not None
    if last != "\n":
        columns[-1].unfinished_line = line - 1
    sheet.note_dropped(layout.titles + len(remarks), "line{s} of titles or remarks")
    if not (encoding or file.encoding.startswith("utf") or "".join(names).isascii()):
        sheet.notes.append(
            f"Read the names as {file.encoding}; encoding= (--encoding) overrides it."
        )
    if layout.width > 1:
        _drop_text_rows(sheet)
    return sheet


def _likeliest_encoding(content: IO[bytes]) -> str:
    sample = content.read(1 << 16).rstrip(bytes(range(128, 256)))  # less a character cut in two
    content.seek(0)

    def merit(name: str) -> tuple[bool, int]:
        """Text is never UTF-8 by chance, nor does it name a bar's fields by chance."""
        words = re.findall(r"\w+", sample[:1000].decode(name, "replace"))
        return name == "utf_8" and b"\0" not in sample, count_roles(words)

    fits = charset_normalizer.from_bytes(sample, 1, threshold=1, cp_isolation=_ENCODINGS)
    return max((n for fit in fits for n in fit.could_be_from_charset), key=merit, default="utf_8")


def _join_header_lines(head: list[str]) -> None:
    """Excel breaks a heading over lines within its quotes. The lines keep their numbers."""
    for at in range(min(len(head), _TITLE_LINES)):
        line = head[at]
        is_open = line.count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', line)
        if is_open and '"' in "".join(head[at + 1 : at + 4]):
            if any(map(is_value, re.split('[,;\t|"]', line.strip()))):
                return
            head[at : at + 2] = "\n", f"{line.rstrip()} {head[at + 1]}"


def _parse(block: str, layout: Layout, path: str, line: int) -> tuple[pa.Table, dict[int, str]]:
    """The rows of a block of whole lines, and the remarks skipped, by their places in it."""
    skipped: dict[int, str] = {}
    faults = []

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        text = row.text.strip(f" \t{layout.separator}\x1a")
        one_cell = len(split(text.partition("\n")[0][:_LONGEST_LINE], layout.separator)) == 1
        if not text or (re.fullmatch(_REMARK, text) and (one_cell or text[0] == "#")):
            skipped[row.number - 1] = text
            return "skip"
        faults.append(
            f"line {line + row.number - 1}: {row.text[:100]!r} has {row.actual_columns} fields "
            f"where {row.expected_columns} are expected; complete the line or remove it"
        )
        return "error"

    if layout.separator == " ":
        block = re.sub(r"(?m)^ +| +$| +(?= )", "", block)
    if f'{layout.separator} "' in block[:_LONGEST_LINE]:
        block = block.replace(f'{layout.separator} "', f'{layout.separator}"')
    content = block.encode()
    keys = [str(i) for i in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(
                column_names=keys, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{path}, {faults[0] if faults else error}") from None
    return pa.table([tidy_text(cells) for cells in table.columns], keys), skipped


def _refuse_open_quote(
    cells: pa.ChunkedArray, lines: NDArray[np.int32], layout: Layout, path: str
) -> None:
    """A quote left open in a row's last cell would swallow the rows below it."""
    if pc.any(pc.match_substring(cells, "\n")).as_py():
        whole_row = rf"(?s).*\n([^\n]*[{layout.separator}]){{{min(layout.width - 1, 9)}}}.*"
        if (swallowed := matches(cells, whole_row)).any():
            raise InputError(f"{path}, line {lines[swallowed][0]}: a quote is not closed")


def _drop_text_rows(sheet: Sheet) -> None:
    """Drop headers repeated by joining files, and remarks that a spreadsheet padded out."""
    repeated = np.ones(len(sheet.lines), bool)
    for column in [column for column in sheet.columns if column.name][-2:]:
        repeated &= np.asarray(pc.equal(column.cells, column.name).fill_null(False))
    sheet.drop(repeated, "repeated header{s}")
    alone = sheet.empty_rows(sheet.columns[1:])
    cells = sheet.columns[0].cells
    alone[alone] = matches(cells.filter(alone), r"#.*|\D*|\D{12}.*|\D+: .*")
    sheet.drop(alone, "line{s} of remarks")
