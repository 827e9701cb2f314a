"""Tables as CSV, in which a user's names stay text."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pynn._util.threads import get_num_threads

# A spreadsheet would run a name such as =cmd as a formula.
_FORMULA = r"^(?=\s*[=+\-@])"
VALUES_PER_PIECE, MOST_THREADS = 2**20, 8


def csv_pieces(table: pd.DataFrame) -> Iterator[bytes]:
    """The index, then the columns, some rows at a time: the whole text may take gigabytes.

    Arrow writes numbers over ten times as fast as pandas, and without the GIL.
    """
    index = table.index.to_frame(index=False).astype(str)
    if "symbol" in index:
        index["symbol"] = index["symbol"].str.replace(_FORMULA, "'", regex=True)
    names = [re.sub(_FORMULA, "'", str(name)) for name in (*index, *table)]
    yield pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n").encode()
    columns = [pa.array(part[name], from_pandas=True) for part in (index, table) for name in part]
    rows = pa.table(columns, [str(at) for at in range(len(columns))])
    quoting = "needed" if "symbol" in index else "none"
    options = csv.WriteOptions(include_header=False, quoting_style=quoting)
    height, threads = -(-VALUES_PER_PIECE // len(names)), min(get_num_threads(), MOST_THREADS)

    def piece(first: int) -> bytes:
        content = pa.BufferOutputStream()
        csv.write_csv(rows.slice(first, height), content, options)
        return bytes(content.getvalue())

    starts = range(0, len(table), height)
    with ThreadPoolExecutor(threads) as pool:
        for at in range(0, len(starts), 2 * threads):
            yield from pool.map(piece, starts[at : at + 2 * threads])
