"""Numbers as people write them: 1,234.56, 1.234,56, 1 234,56, $286, 110.92K, -0.01%, (21)."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pynn._util.errors import InputError
from pynn.readers.sheet import Column, Floats, Sheet, matches

# Nothing that is measured is so large, and its square would overflow float32.
LARGEST = 1e19
_SIGNS = "$€£¥₹₽%"
_SPACES = " \u00a0\u202f'\u2019"
_MINUS = "\u2212"
_POWERS = {"K": "e3", "k": "e3", "M": "e6", "B": "e9"}
_OTHER = {".": ",", ",": "."}
_EITHER_WAY = r"\D*[1-9]\d{0,2}[.,]\d{3}\D*"
_OPTION = "decimal='.' or decimal=',' (--decimal . or --decimal ,)"


def _grammar(decimal: str) -> str:
    group = f"[{_OTHER[decimal]}{_SPACES}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d\d)*(?:{group}\d{{3}})+"
    sign = f"[{_SIGNS}]?[ \u00a0]?"
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+|[KkMB])?"
    unsigned = f"{digits}[ \u00a0]?[{_SIGNS}]?"
    signed = f"(?:[-+{_MINUS}]?{sign}|{sign}[-{_MINUS}]){unsigned}"
    return rf"{signed}|{sign}\({sign}{unsigned}\)|{sign}{unsigned}-"


_NUMBER = {decimal: re.compile(_grammar(decimal), re.ASCII) for decimal in ".,"}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def is_numeric(column: Column) -> bool:
    """Whether the column is meant to hold numbers, though some cells may be wrong."""
    sample = column.sample()
    if column.is_text:
        return 0 < len(sample) <= 2 * sum(map(is_number, sample))
    return bool(sample) and not pa.types.is_timestamp(column.cells.type)


def find_decimal(sheet: Sheet, columns: list[Column], decimal: str | None) -> str:
    """The decimal mark: the user's, or the one that the sheet's numbers show."""
    if decimal is not None:
        if decimal not in _OTHER:
            raise InputError(f"{decimal!r} is no decimal mark: use {_OPTION}")
        return decimal
    columns = [column for column in columns if column.is_text and is_numeric(column)]
    cells = [cell for column in columns for cell in column.sample()]
    fits = {mark: sum(bool(_NUMBER[mark].fullmatch(cell)) for cell in cells) for mark in ".,"}
    if fits["."] != fits[","]:
        return max(fits, key=fits.__getitem__)
    # Yen and silver are quoted as 151.234; that is in doubt only where commas may be decimal.
    if (
        sheet.separator != ";"
        and "," not in "".join(cells)
        and not any(map(_crosses_1000, columns))
    ):
        return "."
    for column in columns:
        for mark in ".,":
            if not matches(column.cells.drop_null(), _grammar(_OTHER[mark])).all():
                return mark
    for column in columns:
        doubt = f"may have a decimal mark or a thousands mark; say which with {_OPTION}"
        sheet.refuse(column, matches(column.cells, _EITHER_WAY), doubt)
    return "."


def _crosses_1000(column: Column) -> bool:
    """Whether the column runs like 998, 999, 1.001, 1.002."""
    sample = column.sample()
    whole = [int(cell) for cell in sample if cell.isdecimal()]
    marked = [float(cell) for cell in sample if re.fullmatch(r"\d+\.\d{3}", cell)]
    return bool(whole and marked) and 1000 > max(whole) > 50 * max(marked)


def read_numbers(
    sheet: Sheet, column: Column, decimal: str, *, may_be_huge: bool = False
) -> Floats:
    """The column as floats, NaN where it is empty."""
    if column.is_text:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parts = pool.map(lambda cells: _convert(cells, decimal), column.cells.chunks)
            values = np.concatenate(list(parts))
        wrong = np.isnan(values) & column.cells.is_valid().to_numpy()
        if wrong.any():
            problem = "is not a number; correct it, or remove the line"
            if is_number(column.cells[int(wrong.argmax())].as_py()):
                problem = f"is not a number with {decimal!r} as the decimal mark; set {_OPTION}"
            sheet.refuse(column, wrong, problem)
        _refuse_stray_marks(sheet, column, values, decimal)
    elif pa.types.is_timestamp(column.cells.type):
        raise sheet.error(f"column {column.name!r} holds times, not numbers")
    else:
        values = np.array(column.cells.to_numpy(), np.float64)
    huge = (np.abs(values) >= LARGEST) & (not may_be_huge)
    size = "infinite" if np.isinf(values[huge][:1]).all() else f"over the limit of {LARGEST:g}"
    advice = "if it stands for no value, as MetaTrader's EMPTY_VALUE does, leave the cell empty"
    sheet.refuse(column, huge, f"is {size}; {advice}")
    return values


def printed_decimals(column: Column, decimal: str) -> NDArray[np.int8]:
    """How many digits follow each number's decimal mark; 0 where the source is not text."""
    if not column.is_text:
        return np.zeros(len(column.cells), np.int8)
    cells = pc.utf8_rtrim(column.cells.fill_null(""), _SIGNS + _SPACES)
    marks = np.asarray(pc.find_substring(cells, decimal))
    digits = np.where(marks < 0, 0, np.asarray(pc.binary_length(cells)) - marks - 1)
    return np.asarray(digits, np.int8)


def _convert(cells: pa.Array, decimal: str) -> Floats:
    """Correctly rounded floats; NaN for whatever is not a number."""
    if not _holds(cells, _OTHER[decimal]):
        with suppress(pa.ArrowInvalid):
            plain = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
            plain[:8].cast(pa.float64())  # a cast that fails is slow, so try a few cells first
            return np.asarray(plain.cast(pa.float64()))
    cells = pc.if_else(matches(cells, _grammar(decimal)), cells, None)
    if _holds(cells, "-") and pc.any(pc.ends_with(cells, "-")).as_py():
        cells = pc.replace_substring_regex(cells, "^(.*)-$", r"-\1")
    changes = dict.fromkeys(f"{_OTHER[decimal]}{_SPACES}{_SIGNS})", "")
    changes |= {_MINUS: "-", "(": "-", **_POWERS}
    for old, new in (changes | {",": "."} if decimal == "," else changes).items():
        if _holds(cells, old):
            cells = pc.replace_substring(cells, old, new)
    return np.asarray(cells.cast(pa.float64()))


def _holds(cells: pa.Array, text: str) -> bool:
    """Whether any cell may hold `text`: one search of all their bytes together."""
    content = cells.buffers()[2]
    return content is not None and text.encode() in content.to_pybytes()


def _refuse_stray_marks(sheet: Sheet, column: Column, values: Floats, decimal: str) -> None:
    """151,234 among numbers like 151.233 is a slip of the mark, not a thousandfold jump."""
    fractional = values != np.floor(values)
    if np.count_nonzero(fractional & ~np.isnan(values)) > len(values) / 2:
        huge = np.abs(values) > 100 * np.nanmax(np.abs(values), where=fractional, initial=0)
        huge[huge] = matches(column.cells.filter(huge), rf"\D*\d+[{_OTHER[decimal]}]\d{{3}}")
        sheet.refuse(column, huge, f"lacks the decimal mark {decimal!r} of the other lines")
