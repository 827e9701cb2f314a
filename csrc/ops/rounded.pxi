# Products whose factors are rounded to bfloat16; their sums stay in float32.
# The depth is cut into chunks of 2 * LANES, and a chunk's first half is paired with its second,
# which needs no shuffle. Chunks start at depth 0, so blocking and threads cannot change a bit.

cdef extern from "tiles.h" nogil:
    vec vpair(vec, vec)
    void tiles_open()
    void tiles_close()
    void run_tiles(const Product*)

cdef enum:
    CHUNK = 2 * LANES
    ROUNDED_DEPTH = 512  # two tiles of A's rows, this deep, stay in L1
    ROUNDED_ROWS = 512
    ROUNDED_COLUMNS = 256
    A_SCRATCH = ROUNDED_ROWS * (ROUNDED_DEPTH // 2 + 16)
    ROUNDING_SCRATCH = A_SCRATCH + ROUNDED_COLUMNS * (ROUNDED_DEPTH // 2 + 1)
    AMX = 2  # of pynn.backends.cpu.isa.Bfloat16


cdef struct Precision:
    int bfloat16  # the unit that multiplies; 0 leaves the factors exact
    real* scratch  # this thread's own


cdef inline index pair_count(index depth) noexcept nogil:
    """With the zeros that fill the last chunk, which only AMX multiplies."""
    return (depth + CHUNK - 1) // CHUNK * LANES


cdef inline index half_chunk(index left) noexcept nogil:
    return min(<index>LANES, (left + 1) // 2)


cdef inline vec pairs_along(const real* row, index left) noexcept nogil:
    cdef index half = half_chunk(left)
    if left >= CHUNK:
        return vpair(vload(row), vload(row + LANES))
    return vpair(vload_first(row, half), vload_first(row + half, left - half))


cdef inline vec pairs_across(
    const real* chunk, index pitch, index pair, index rows_left, index columns_left
) noexcept nogil:
    cdef index partner = pair + half_chunk(rows_left)
    if 2 * pair >= rows_left:
        return vsplat(0)
    return vpair(
        vload_first(chunk + pair * pitch, columns_left),
        vload_first(chunk + partner * pitch, columns_left) if partner < rows_left else vsplat(0),
    )


cdef void pair_rows(Rows target, const Product* p) noexcept nogil:
    """A, whichever way it lies in memory, as rows of pairs."""
    cdef vec square[LANES]
    cdef index rows = p.rows, depth = p.depth, a_row = p.a_row, a_step = p.a_step, row, k, i
    cdef const real* a = p.a
    if a_step == 1:
        for row in range(rows):
            for k from 0 <= k < depth by CHUNK:
                vstore(
                    target.values + row * target.pitch + k // 2,
                    pairs_along(a + row * a_row + k, depth - k),
                )
        return
    for k from 0 <= k < depth by CHUNK:
        for row from 0 <= row < rows by LANES:
            for i in range(LANES):
                square[i] = pairs_across(a + k * a_step + row, a_step, i, depth - k, rows - row)
            vtranspose(square)
            for i in range(LANES):
                vstore(target.values + (row + i) * target.pitch + k // 2, square[i])


cdef void pair_columns(
    real* target, index strip, Rows source, index rows, index columns
) noexcept nogil:
    cdef index pair, row, column
    for pair in range(pair_count(rows)):
        row = 2 * (pair & -LANES)
        for column from 0 <= column < columns by LANES:
            vstore(
                target + column // LANES * strip + pair * LANES,
                pairs_across(
                    source.values + row * source.pitch + column, source.pitch,
                    pair & (LANES - 1), rows - row, columns - column,
                ),
            )


cdef void pair_transposed(
    real* target, index strip, Rows source, index rows, index columns
) noexcept nogil:
    cdef vec square[LANES]
    cdef index row, column, i
    for row from 0 <= row < rows by LANES:
        for column from 0 <= column < columns by CHUNK:
            for i in range(LANES):
                square[i] = vsplat(0)
                if row + i < rows:
                    square[i] = pairs_along(
                        source.values + (row + i) * source.pitch + column, columns - column
                    )
            vtranspose(square)
            for i in range(LANES):
                vstore(target + (column // 2 + i) * LANES, square[i])
        target += strip


cdef void multiply_pairs(const Product* p, int bfloat16) noexcept nogil:
    cdef index first, stop, row, column, i
    cdef Product band, block
    if bfloat16 != AMX:
        multiply_values(p, True)
        return
    for first from 0 <= first < p.columns by ROUNDED_COLUMNS:
        stop = min(p.columns, first + ROUNDED_COLUMNS)
        for row from 0 <= row < p.rows by CHUNK:
            band = row_range(p[0], row, min(p.rows, row + CHUNK))
            for column from first <= column < stop by CHUNK:
                block = column_range(band, column, min(stop, column + CHUNK))
                if p.rows > SLAB_ROWS:  # C has left the cache, and a tile's load would wait
                    for i in range(block.rows):
                        prefetch(block.c + i * block.c_row + CHUNK)
                        prefetch(block.c + i * block.c_row + CHUNK + LANES)
                run_tiles(&block)


cdef void multiply_rounded(const Product* p, Precision precision, bint packed) noexcept nogil:
    """Pairs a slab of A at a time, and of B too unless it is `packed` weights."""
    cdef index height = SLAB_ROWS if packed else ROUNDED_ROWS, done, row, column, depth, pairs
    cdef Product deep, slab, panel
    cdef Rows a
    cdef real* b = precision.scratch + A_SCRATCH
    if precision.bfloat16 == AMX:
        tiles_open()
    for done from 0 <= done < p.depth by ROUNDED_DEPTH:
        deep = depth_range(p[0], done, min(p.depth, done + ROUNDED_DEPTH))
        depth, pairs = deep.depth, pair_count(deep.depth)
        a = Rows(precision.scratch, row_pitch(pairs))
        for row from 0 <= row < p.rows by height:
            slab = row_range(deep, row, min(p.rows, row + height))
            pair_rows(a, &slab)
            slab.a, slab.a_row, slab.a_step = a.values, a.pitch, 1
            slab.depth = (depth + 1) // 2
            if packed:
                slab.b = p.b + done // 2 * LANES
                multiply_pairs(&slab, precision.bfloat16)
                continue
            for column from 0 <= column < p.columns by ROUNDED_COLUMNS:
                panel = column_range(slab, column, min(p.columns, column + ROUNDED_COLUMNS))
                panel.b_strip = (pairs + 1) * LANES
                pair_columns(b, panel.b_strip, Rows(<real*>panel.b, p.b_step), depth, panel.columns)
                panel.b, panel.b_step = b, LANES
                multiply_pairs(&panel, precision.bfloat16)
    if precision.bfloat16 == AMX:
        tiles_close()


cdef inline void multiply_by_weights(const Product* p, Precision precision) noexcept nogil:
    """B is weights that were packed for this precision."""
    if precision.bfloat16:
        multiply_rounded(p, precision, True)
    else:
        multiply(p)


cdef inline void share_by_weights(Product p, const Team* team, Precision precision) noexcept nogil:
    p = share_of_product(p, team, LANES if precision.bfloat16 == AMX else <index>BLOCK_ROWS)
    multiply_by_weights(&p, precision)


cdef inline void add_weight_gradient(
    real* gradient, Rows x, Rows dy, index rows, index inputs, index outputs, const Team* team,
    Precision precision,
) noexcept nogil:
    cdef Product p = crossed(Rows(gradient, outputs), x, dy, rows, inputs, outputs)
    cdef Span share
    if not precision.bfloat16:
        multiply_together(p, team)
        return
    # Every thread pairs all of the side that is not shared out, so that is the shorter one.
    share = share_of(max(inputs, outputs), team, CHUNK)
    if inputs > outputs:
        p = row_range(p, share.first, share.stop)
    else:
        p = column_range(p, share.first, share.stop)
    if share.stop > share.first:
        multiply_rounded(&p, precision, False)
