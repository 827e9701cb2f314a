/* The training of a small recurrent layer on tensor cores, in two launches that leave nothing in
 * memory but the tape. A work-group runs 16 sequences, and each of its warps 8 of the units.
 * A step is one product: the lines [h, x, 1, 1] @ the weights of four sums for each unit. GRU's last
 * two sums are its candidate's input sum and recurrent sum. It is compiled for one layer:
 *   UNITS, INPUTS   its sizes
 *   SEQUENCES       whether every step has an output
 *   WITH_DX         whether x needs its gradient
 * The kernels require no work-group size, since that would override the build's limit on registers. */
#if !IS_GPU
#undef UNROLL
#define UNROLL _Pragma("unroll 1")
#endif
#define WARPS ((UNITS + 7) / 8)
#define WIDE (8 * WARPS)
#define ITEMS (32 * WARPS)
#define ONES (WIDE + INPUTS)
#define BLOCKS ((ONES + GRU) / 8 + 1) /* of 8 lines. A warp looks after every WARPSth. */
#define TWOS ((BLOCKS + 1) / 2)
#define ROUNDS ((BLOCKS + WARPS - 1) / WARPS)
#define TILES ((samples + 15) / 16)
#define EACH_SUM UNROLL for (int s = 0; s < 4; s++)

/* An item runs four cells: those of its part of a fragment. One past the last sample repeats it. */
#define EACH_CELL UNROLL for (int cell = 0; cell < 4; cell++)
#define SEQUENCE (16 * tile + ROW + cell / 2 * 8)
#define LINE(round) ((round) * WIDE + 8 * WARP + PAIR + cell % 2)
#define STEP_AT(t, steps) ((MODEL * samples + min(SEQUENCE, samples - 1)) * (steps) + (t))
#define X_AT(t, round) (STEP_AT(t, steps) * INPUTS + LINE(round) - WIDE)
#define Y_AT(t) ((SEQUENCES ? STEP_AT(t, steps) : STEP_AT(0, 1)) * UNITS + LINE(0))
#define HAS_Y (LINE(0) < UNITS && SEQUENCE < samples)
#define ON_TAPE(t) gates, h_tape, extra_tape, ((MODEL * TILES + tile) * steps + (t)) * 4 + cell, get_local_id(0), ITEMS

/* `own` holds the warp's blocks of lines: first h, and then x, which is loaded a step ahead. */
#define FETCH_X(t) UNROLL for (int r = 1; r < ROUNDS; r++) EACH_CELL own[r][cell] = LINE(r) < ONES ? x[X_AT(t, r)] : 1
#define SHARE_LINES(lines, turned) UNROLL for (int r = 0; r < ROUNDS; r++) \
    if (r == 0 || r * WARPS + WARP < BLOCKS) share(lines + r * WARPS + WARP, fragment_of(own[r], turned))

/* `tensors` is where the kernel, the recurrent kernel and the bias start. */
#define LAYER int samples, int steps, Input x, WEIGHTS, int4 tensors

/* The place of the weight from a line to a sum of a unit, or -1 if there is none. Branches here
 * would make each load wait for the last. */
static inline int place_of(int4 tensors, int line, int sum, int unit) {
    const int of_h = line < WIDE, bias = line >= ONES, recurrent = of_h | (line > ONES);
    const int start = of_h ? tensors.y : bias ? tensors.z : tensors.x, row = line - (of_h ? 0 : bias ? ONES : WIDE);
    const int exists = (unit < UNITS) & (start >= 0) & (row < (of_h ? UNITS : bias ? 1 + GRU : INPUTS)) & !(GRU & (sum == 3 - recurrent));
    return exists ? start + (row * GATES + min(sum, GATES - 1)) * UNITS + unit : -1;
}

static inline float weight_at(Input weights, int place) { return as_float(as_int(weights[max(place, 0)]) & ~(place >> 31)); }
#define WEIGHT(line, sum, unit) weight_at(OWN_WEIGHTS, place_of(tensors, line, sum, unit))

__kernel void fused_forward(LAYER, Output y, Output gates, Output h_tape, Output extra_tape) {
    USES_WARPS;
    __local Shared lines[2][BLOCKS]; /* a step writes one side while slower warps still read the other */
    const int tile = get_group_id(0);
    float own[ROUNDS][4], c[4];
    float2 loaded[BLOCKS][4];
    Right held[BLOCKS][4];
    FETCH_X(0);
    UNROLL for (int k = 0; k < BLOCKS; k++) EACH_SUM
        loaded[k][s] = (float2)(WEIGHT(8 * k + PAIR, s, 8 * WARP + ROW), WEIGHT(8 * k + PAIR + 1, s, 8 * WARP + ROW));
    UNROLL for (int k = 0; k < BLOCKS; k++) EACH_SUM held[k][s] = right_of(loaded[k][s]);
    EACH_CELL own[0][cell] = c[cell] = 0;
    for (int t = 0; t < steps; t++) {
        SHARE_LINES(lines[t & 1], 0);
        FETCH_X(min(t + 1, steps - 1));
        barrier(CLK_LOCAL_MEM_FENCE);
        float4 sums[4] = {0, 0, 0, 0};
        UNROLL for (int k = 0; k < BLOCKS; k++) {
            const Fragment left = held_by(&lines[t & 1][k], LANE);
            EACH_SUM MULTIPLY(sums[s], left, held[k][s]);
        }
        EACH_CELL {
            const float outer[4] = {part_of(sums[0], cell), part_of(sums[1], cell), part_of(sums[2], cell), part_of(sums[3], cell)};
            const float inner[4] = {0, 0, GRU ? outer[3] : 0, 0};
            keep(cell_forward(outer, inner, &own[0][cell], &c[cell]), ON_TAPE(t));
            if (SEQUENCES && HAS_Y) y[Y_AT(t)] = own[0][cell];
        }
    }
    EACH_CELL if (!SEQUENCES && HAS_Y) y[Y_AT(0)] = own[0][cell];
}

/* A work-group takes every `splits`th tile of sequences, and sums the weights' gradient over them. */
__kernel void fused_backward(LAYER, Input dy, Output dx, Input gates, Input h_tape, Input extra_tape,
                             PARTIALS, int4 gradients) {
    USES_WARPS;
    enum { PASSED = WITH_DX ? (ONES + WIDE - 1) / WIDE : 1 }; /* rounds of lines that get a gradient */
    __local Shared lines[2 * TWOS], d_sums[4 * WARPS];
    float2 held[PASSED][4 * WARPS];
    float4 d_weights[TWOS][4]; /* from each two blocks of lines to each sum of the warp's units */
    UNROLL for (int r = 0; r < PASSED; r++) UNROLL for (int k = 0; k < 4 * WARPS; k++) {
        const int line = r * WIDE + 8 * WARP + ROW, unit = k / 4 * 8 + PAIR;
        held[r][k] = (float2)(WEIGHT(line, k % 4, unit), WEIGHT(line, k % 4, unit + 1));
    }
    UNROLL for (int k = 0; k < TWOS; k++) EACH_SUM d_weights[k][s] = 0;
    if (BLOCKS % 2 && WARP == 0) share(lines + BLOCKS, (Fragment){(uint4)0, (uint4)0});
    for (int tile = get_group_id(0); tile < TILES; tile += splits) {
        Kept kept[4];
        float own[ROUNDS][4], above[4], carry[4] = {0, 0, 0, 0};
        float4 dh = 0;
#define RECALL(t, with_dy) FETCH_X(t); EACH_CELL { \
            kept[cell] = recall(ON_TAPE(t)); \
            above[cell] = with_dy && HAS_Y ? dy[Y_AT(t)] : 0; \
        }
        RECALL(steps - 1, 1);
        for (int t = steps - 1; t >= 0; t--) {
            float own_sums[4][4];
            EACH_CELL {
                float outer[4], inner[4];
                cell_backward(kept[cell], part_of(dh, cell) + above[cell], &carry[cell], outer, inner);
                EACH_SUM own_sums[s][cell] = s < GATES ? outer[s] : inner[2];
                own[0][cell] = kept[cell].h;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            SHARE_LINES(lines, 1);
            EACH_SUM share(d_sums + 4 * WARP + s, fragment_of(own_sums[s], 0));
            RECALL(max(t - 1, 0), SEQUENCES);
            barrier(CLK_LOCAL_MEM_FENCE);
            float4 d_lines[PASSED][2]; /* two, so that no product waits for the last */
            UNROLL for (int r = 0; r < PASSED; r++) d_lines[r][0] = d_lines[r][1] = 0;
            UNROLL for (int k = 0; k < 4 * WARPS; k++) {
                const Fragment left = held_by(d_sums + k, LANE);
                UNROLL for (int r = 0; r < PASSED; r++) {
                    const Right right = right_of(held[r][k]);
                    MULTIPLY(d_lines[r][k % 2], left, right);
                }
            }
            dh = d_lines[0][0] + d_lines[0][1];
            UNROLL for (int r = 1; r < PASSED; r++) EACH_CELL if (LINE(r) < ONES && SEQUENCE < samples)
                dx[X_AT(t, r)] = part_of(d_lines[r][0] + d_lines[r][1], cell);
            UNROLL for (int which = 0; which < 2; which++) {
                Right right[4];
                EACH_SUM right[s] = half_of(d_sums + 4 * WARP + s, which);
                UNROLL for (int k = 0; k < TWOS; k++) {
                    const Fragment left = transposed(lines + 2 * k, which);
                    EACH_SUM MULTIPLY(d_weights[k][s], left, right[s]);
                }
            }
        }
    }
    UNROLL for (int k = 0; k < TWOS; k++) EACH_SUM EACH_CELL {
        const int place = place_of(gradients, 16 * k + 2 * ROW + cell / 2, s, LINE(0));
        if (place >= 0) put(OWN_PARTIALS(get_group_id(0)) + place, part_of(d_weights[k][s], cell), accumulate);
    }
}
