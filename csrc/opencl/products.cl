/* Matrix products. A work-group makes a TILE x TILE block of C, 4 x 4 values to a work-item. */
#define TILE (4 * SIDE)
#define TILE_PITCH (SIDE + 1) /* in fours; the spare one spreads a column over the banks */

/* A matrix as (lines, depth). Lines from `first_lines` on come from `second`, and the line at
 * `ones` is all ones: so [x, h, 1] gives the kernels' and the bias's gradients in one product. */
typedef struct {
    Input first, second;
    int line_stride, step, first_lines, second_step, ones, lines;
} Operand;

/* Neighbouring work-items read neighbouring values, whichever way the matrix lies. */
static inline int2 place_in_tile(Operand m, int part) {
    int item = get_local_id(0) + part * GROUP;
    return m.step == 1 ? (int2)(item / SIDE, item % SIDE) : (int2)(item % TILE, item / TILE);
}

/* Where each of an item's four values is read from; `fixed` stands in for one that is not read. */
typedef struct { Input at[4]; int step[4], k[4]; real fixed[4]; } Reader;

static inline Reader reader_of(Operand m, int corner, int done) {
    Reader reader;
    UNROLL for (int part = 0; part < 4; part++) {
        int2 place = place_in_tile(m, part);
        int line = corner + place.x, k = done + place.y, early = line < m.first_lines;
        reader.step[part] = SIDE * (early ? m.step : m.second_step);
        reader.at[part] = early ? m.first + (line * m.line_stride + k * m.step)
                                : m.second + (line - m.first_lines + k * m.second_step);
        reader.k[part] = line >= m.lines || line == m.ones ? INT_MAX : place.y;
        reader.fixed[part] = line == m.ones;
    }
    return reader;
}

/* Past the last of the depth B is zero, so a one in A does no harm. */
static inline void fetch(Reader *reader, int left, real *values) {
    UNROLL for (int part = 0; part < 4; part++) {
        values[part] = reader->k[part] < left ? *reader->at[part] : reader->fixed[part];
        reader->at[part] += reader->step[part];
    }
}

/* An item's four lines lie SIDE apart in C, and side by side here. */
static inline void stage(Operand m, const real *values, __local real4 *tile) {
    UNROLL for (int part = 0; part < 4; part++) {
        int2 place = place_in_tile(m, part);
        ((__local real *)tile)[(place.y * TILE_PITCH + place.x % SIDE) * 4 + place.x / SIDE] = values[part];
    }
}

/* Sums over this work-group's stretch of the depth. */
static inline void multiply_tile(Operand a, Operand b, int2 corner, int depth, int splits,
                                 __local real4 *a_tile, __local real4 *b_tile, real4 *sums) {
    int down = get_local_id(0) / SIDE, across = get_local_id(0) % SIDE;
    int stretch = (depth + splits * SIDE - 1) / (splits * SIDE) * SIDE;
    int done = get_group_id(0) % splits * stretch, stop = min(depth, done + stretch);
    Reader a_reader = reader_of(a, corner.x, done), b_reader = reader_of(b, corner.y, done);
    real a_next[4], b_next[4];
    fetch(&a_reader, stop - done, a_next);
    fetch(&b_reader, stop - done, b_next);
    for (; done < stop; done += SIDE) {
        stage(a, a_next, a_tile);
        stage(b, b_next, b_tile);
        barrier(CLK_LOCAL_MEM_FENCE);
        fetch(&a_reader, stop - done - SIDE, a_next);
        fetch(&b_reader, stop - done - SIDE, b_next);
        UNROLL for (int four = 0; four < SIDE; four += 4) {
            if (done + four >= stop) break;
            UNROLL for (int k = four; k < four + 4; k++)
                add_outer_product(sums, a_tile[k * TILE_PITCH + down], b_tile[k * TILE_PITCH + across]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

static inline int2 corner_of(int block, int columns) {
    int across = (columns + TILE - 1) / TILE;
    return (int2)(block / across, block % across) * TILE;
}

/* Writes an item's four values of one row, each on top of `start` if there is one. */
static inline void store_row(Output row, Input start, real4 sums, int corner, int columns) {
    real values[4] = {sums.x, sums.y, sums.z, sums.w};
    UNROLL for (int j = 0; j < 4; j++) {
        int column = corner + get_local_id(0) % SIDE + j * SIDE;
        if (column < columns) row[column] = start ? start[column] + values[j] : values[j];
    }
}

/* y (rows, outputs) = x (rows, inputs) @ kernel + bias, the kernel being stored as
 * (outputs, inputs) if `transposed`. A negative `bias` means none. */
KERNEL(GROUP) apply_weights(Output y, Input x, Input weights, int matrix, int bias, int rows,
                            int inputs, int outputs, int transposed) {
    __local real4 a_tile[SIDE * TILE_PITCH], b_tile[SIDE * TILE_PITCH];
    Operand a = {x, x, inputs, 1, INT_MAX, 0, -1, rows};
    Operand b = {weights + matrix, x, transposed ? inputs : 1, transposed ? 1 : outputs, INT_MAX, 0, -1, outputs};
    int2 corner = corner_of(get_group_id(0), outputs);
    real4 sums[4] = {0, 0, 0, 0};
    multiply_tile(a, b, corner, inputs, 1, a_tile, b_tile, sums);
    UNROLL for (int i = 0; i < 4; i++) {
        int row = corner.x + get_local_id(0) / SIDE + i * SIDE;
        if (row < rows) store_row(y + row * outputs, bias < 0 ? 0 : weights + bias, sums[i], corner.y, outputs);
    }
}

/* [x (rows, inputs), h (rows, units), 1].T @ slopes (rows, outputs), over `splits` stretches of the
 * rows. Each stretch has its own copy of the layer's gradient, and `reduce` sums them in order. */
KERNEL(GROUP) weight_gradient(Output partials, Input x, Input h, Input slopes, int matrix, int bias,
                              int layer_size, int splits, int rows, int inputs, int units,
                              int outputs, int accumulate) {
    __local real4 a_tile[SIDE * TILE_PITCH], b_tile[SIDE * TILE_PITCH];
    int ones = inputs + units, split = get_group_id(0) % splits;
    Operand a = {x, h, 1, inputs, inputs, units, ones, ones + (bias >= 0)};
    Operand b = {slopes, x, 1, outputs, INT_MAX, 0, -1, outputs};
    int2 corner = corner_of(get_group_id(0) / splits, outputs);
    real4 sums[4] = {0, 0, 0, 0};
    multiply_tile(a, b, corner, rows, splits, a_tile, b_tile, sums);
    UNROLL for (int i = 0; i < 4; i++) {
        int line = corner.x + get_local_id(0) / SIDE + i * SIDE;
        Output row = partials + split * layer_size + (line == ones ? bias : matrix + line * outputs);
        if (line < a.lines) store_row(row, accumulate ? row : 0, sums[i], corner.y, outputs);
    }
}

KERNEL(GROUP) transpose(int count, Output target, Input weights, int matrix, int rows, int columns) {
    int i = get_global_id(0);
    if (i < count) target[i] = weights[matrix + i % rows * columns + i / rows];
}
