/* The training of a small recurrent layer on tensor cores, in two launches that leave nothing in
 * memory but the tape. A work-group runs 16 sequences, and each of its warps 8 of the units.
 * A step is one product: [h, x, 1, 1] (16, LINES) @ weights (LINES, 4 sums of each unit). GRU's last
 * two sums are its candidate's input sum and recurrent sum. It is compiled for one layer:
 *   UNITS, INPUTS   its sizes
 *   SEQUENCES       whether every step has an output
 *   WITH_DX         whether x needs its gradient */
#if !IS_GPU
#undef UNROLL
#define UNROLL _Pragma("unroll 1")
#endif
#define EIGHTS(count) (((count) + 7) / 8)
#define WIDE (8 * EIGHTS(UNITS))
#define ITEMS (4 * WIDE)
#define ONES (WIDE + INPUTS)
#define LINES (8 * EIGHTS(ONES + 1 + GRU))
#define PITCH (LINES | 8) /* an odd number of eights spreads the rows over the banks */
#define X_LOADS ((16 * INPUTS + ITEMS - 1) / ITEMS)
#define TILES ((samples + 15) / 16)

/* An item runs four cells: those of its part of a product. One past the last sample repeats it. */
#define EACH_CELL UNROLL for (int cell = 0; cell < 4; cell++)
#define CELL_ROW (ROW + cell / 2 * 8)
#define CELL_UNIT (8 * WARP + PAIR + cell % 2)
#define SAMPLE(row) (MODEL * samples + min(16 * tile + (row), samples - 1))
#define IS_REAL(unit, units) ((unit) < (units) && 16 * tile + CELL_ROW < samples)
#define OUTPUT_AT(t) ((SEQUENCES ? SAMPLE(CELL_ROW) * steps + (t) : SAMPLE(CELL_ROW)) * UNITS + CELL_UNIT)
#define ON_TAPE(t) gates, h_tape, extra_tape, ((MODEL * TILES + tile) * steps + (t)) * 4 + cell, item, ITEMS

#define EACH_X UNROLL for (int j = 0, at = item; j < X_LOADS; j++, at += ITEMS) if (at < 16 * INPUTS)
#define FETCH_X(t) EACH_X next_x[j] = x[(SAMPLE(at / INPUTS) * steps + (t)) * INPUTS + at % INPUTS]
#define SHARE_X(side) EACH_X lines[side][at / INPUTS][WIDE + at % INPUTS] = next_x[j]
/* A step writes one side while slower warps still read the other, which saves a barrier. */
#define SHARED_LINES \
    const int item = get_local_id(0); \
    USES_WARPS; \
    __local float lines[2][16][PITCH] __attribute__((aligned(8))); \
    float next_x[X_LOADS]; \
    for (int i = item; i < 2 * 16 * PITCH; i += ITEMS) lines[i / PITCH / 16][i / PITCH % 16][i % PITCH] = i % PITCH >= ONES; \
    barrier(CLK_LOCAL_MEM_FENCE)
#define PAIR_AT(place) (*(__local const float2 *)&(place))
#define FRAGMENT(rows, column) (float4)(PAIR_AT(rows[ROW][(column) + PAIR]), PAIR_AT(rows[ROW + 8][(column) + PAIR]))

/* A tensor core reads 11 of a factor's 24 bits. Three products of the high and low parts restore
 * all but the last few. */
#define HIGH(type, value) as_float##type(as_uint##type(value) & 0xFFFFE000u)
#define MULTIPLY(sums, left, right) \
    sums = multiply_tf32(multiply_tf32(multiply_tf32(sums, left - HIGH(4, left), HIGH(2, right)), \
                                       HIGH(4, left), right - HIGH(2, right)), HIGH(4, left), HIGH(2, right))

/* Where the kernel, the recurrent kernel and the bias start, among the weights or their gradients. */
#define LAYER int samples, int steps, Input x, WEIGHTS, int4 tensors

/* The place of the weight from a line to a sum of a unit, or -1 if there is none. */
static inline int place_of(int4 tensors, int line, int sum, int unit) {
    const int recurrent = line < WIDE || line > ONES, width = GATES * UNITS;
    const int column = min(sum, GATES - 1) * UNITS + unit;
    if (unit >= UNITS || (GRU && sum == 3 - recurrent)) return -1;
    if (line < WIDE) return line < UNITS ? tensors.y + line * width + column : -1;
    if (line < ONES) return tensors.x + (line - WIDE) * width + column;
    return line <= ONES + GRU && tensors.z >= 0 ? tensors.z + recurrent * width + column : -1;
}

static inline float weight_of(Input weights, int4 tensors, int line, int sum, int unit) {
    const int place = place_of(tensors, line, sum, unit);
    return place < 0 ? 0 : weights[place];
}
#define WEIGHT(line, sum, unit) weight_of(OWN_WEIGHTS, tensors, line, sum, unit)

static inline float part_of(float4 four, int i) { return i == 0 ? four.x : i == 1 ? four.y : i == 2 ? four.z : four.w; }

KERNEL(ITEMS) fused_forward(LAYER, Output y, Output gates, Output h_tape, Output extra_tape) {
    SHARED_LINES;
    const int tile = get_group_id(0);
    float2 held[LINES / 8][4];
    float h[4] = {0, 0, 0, 0}, c[4] = {0, 0, 0, 0};
    UNROLL for (int k = 0; k < LINES / 8; k++) UNROLL for (int s = 0; s < 4; s++)
        held[k][s] = (float2)(WEIGHT(8 * k + PAIR, s, 8 * WARP + ROW), WEIGHT(8 * k + PAIR + 1, s, 8 * WARP + ROW));
    FETCH_X(0);
    for (int t = 0; t < steps; t++) {
        SHARE_X(t & 1);
        FETCH_X(min(t + 1, steps - 1));
        barrier(CLK_LOCAL_MEM_FENCE);
        float4 sums[4] = {0, 0, 0, 0};
        UNROLL for (int k = 0; k < LINES / 8; k++) {
            const float4 left = FRAGMENT(lines[t & 1], 8 * k);
            UNROLL for (int s = 0; s < 4; s++) MULTIPLY(sums[s], left, held[k][s]);
        }
        EACH_CELL {
            const float outer[4] = {part_of(sums[0], cell), part_of(sums[1], cell), part_of(sums[2], cell), part_of(sums[3], cell)};
            const float inner[4] = {-0.0f, -0.0f, GRU ? outer[3] : -0.0f, -0.0f}; /* adding -0 costs nothing */
            keep(cell_forward(outer, inner, &h[cell], &c[cell]), ON_TAPE(t));
            lines[~t & 1][CELL_ROW][CELL_UNIT] = h[cell];
            if (SEQUENCES && IS_REAL(CELL_UNIT, UNITS)) y[OUTPUT_AT(t)] = h[cell];
        }
    }
    EACH_CELL if (!SEQUENCES && IS_REAL(CELL_UNIT, UNITS)) y[OUTPUT_AT(0)] = h[cell];
}

/* A work-group takes every `splits`th tile of sequences, and sums the weights' gradient over them. */
KERNEL(ITEMS) fused_backward(LAYER, Input dy, Output dx, Input gates, Input h_tape, Input extra_tape,
                             PARTIALS, int4 gradients) {
    SHARED_LINES;
    enum { BLOCKS = WIDE / 8, ROUNDS = 1 + WITH_DX * (INPUTS + WIDE - 1) / WIDE };
    __local float d_sums[2][16][4 * WIDE + 8] __attribute__((aligned(8)));
    float2 held[ROUNDS][4 * BLOCKS]; /* to the warp's 8 lines of h, then to any of x */
    float4 d_weights[2][LINES / 8]; /* (sum, unit, line) */
    UNROLL for (int r = 0; r < ROUNDS; r++) UNROLL for (int k = 0; k < 4 * BLOCKS; k++) {
        const int line = r * WIDE + 8 * WARP + ROW, unit = k % BLOCKS * 8 + PAIR;
        held[r][k] = (float2)(WEIGHT(line, k / BLOCKS, unit), WEIGHT(line, k / BLOCKS, unit + 1));
    }
    UNROLL for (int m = 0; m < 2; m++) UNROLL for (int n = 0; n < LINES / 8; n++) d_weights[m][n] = 0;
    int side = 0;
    for (int tile = get_group_id(0); tile < TILES; tile += splits) {
        Kept kept[4];
        float above[4], carry[4] = {0, 0, 0, 0};
        float4 dh = 0;
#define RECALL(t, with_dy) FETCH_X(t); EACH_CELL { \
            kept[cell] = recall(ON_TAPE(t)); \
            above[cell] = with_dy && IS_REAL(CELL_UNIT, UNITS) ? dy[OUTPUT_AT(t)] : 0; \
        }
        RECALL(steps - 1, 1);
        for (int t = steps - 1; t >= 0; t--, side ^= 1) {
            SHARE_X(side);
            EACH_CELL {
                float outer[4], inner[4];
                cell_backward(kept[cell], part_of(dh, cell) + above[cell], &carry[cell], outer, inner);
                if (GRU) outer[3] = inner[2];
                UNROLL for (int s = 0; s < 4; s++) d_sums[side][CELL_ROW][s * WIDE + CELL_UNIT] = outer[s];
                lines[side][CELL_ROW][CELL_UNIT] = kept[cell].h;
            }
            RECALL(max(t - 1, 0), SEQUENCES);
            barrier(CLK_LOCAL_MEM_FENCE);
            float4 d_lines[ROUNDS][2]; /* two, so that no product waits for the last */
            UNROLL for (int r = 0; r < ROUNDS; r++) d_lines[r][0] = d_lines[r][1] = 0;
            UNROLL for (int k = 0; k < 4 * BLOCKS; k++) {
                const float4 left = FRAGMENT(d_sums[side], 8 * k);
                UNROLL for (int r = 0; r < ROUNDS; r++) MULTIPLY(d_lines[r][k % 2], left, held[r][k]);
            }
            dh = d_lines[0][0] + d_lines[0][1];
            UNROLL for (int r = 1; r < ROUNDS; r++) EACH_CELL if (IS_REAL((r - 1) * WIDE + CELL_UNIT, INPUTS))
                dx[(SAMPLE(CELL_ROW) * steps + t) * INPUTS + (r - 1) * WIDE + CELL_UNIT] = part_of(d_lines[r][0] + d_lines[r][1], cell);
            /* d_sums.T @ lines sums over the sequences, which it takes in the order that suits the banks. */
            UNROLL for (int first = 0; first < 16; first += 8) UNROLL for (int m = 0; m < 2; m++) {
                const int a = first + PAIR / 2, b = a + 4, column = 2 * m * WIDE + 8 * WARP + ROW;
                const float4 left = (float4)(d_sums[side][a][column], d_sums[side][b][column],
                                             d_sums[side][a][column + WIDE], d_sums[side][b][column + WIDE]);
                UNROLL for (int n = 0; n < LINES / 8; n++) {
                    const float2 right = (float2)(lines[side][a][8 * n + ROW], lines[side][b][8 * n + ROW]);
                    MULTIPLY(d_weights[m][n], left, right);
                }
            }
        }
    }
    UNROLL for (int m = 0; m < 2; m++) UNROLL for (int n = 0; n < LINES / 8; n++) EACH_CELL {
        const int place = place_of(gradients, 8 * n + PAIR + cell % 2, 2 * m + cell / 2, 8 * WARP + ROW);
        if (place >= 0) put(OWN_PARTIALS(get_group_id(0)) + place, part_of(d_weights[m][n], cell), accumulate);
    }
}
