/* A run of small dense layers in one launch each way, since for each alone the launch takes longer
 * than the work. A work-group takes 16 rows through them all, and sums in the order of products.cl.
 * No layer has more than INPUTS inputs or OUTPUTS outputs, and INPUTS is at least OUTPUTS. Going
 * forward, a work-item LOADS so many weights at once.
 * In local memory, a column is four fours of rows. The tape keeps, for each 16 rows, every layer's
 * outputs and then their derivatives, in that form. It is NULL in prediction. */
#define PITCH 5 /* in fours; the spare one spreads columns over the banks */
#define CHAIN __global const Link *links, int link_count, int columns, int rows, Input x, WEIGHTS, __global real4 *tape
#define TILES ((rows + 15) / 16)
#define TAPE(side, link) (tape + ((2 * (MODEL * TILES + tile) + (side)) * columns + (link).first_column) * 4)
#define EACH_OF(i, count) _Pragma("unroll 1") for (int i = get_local_id(0); i < (count); i += GROUP)
#define FOUR(i) ((i) / 4 * PITCH + (i) % 4)

/* A tile of a matrix of (models, rows, width). Rows past the last are zeros or, if it `repeats`, the
 * last again: on zeros, a layer might overflow where it does on no sample. */
static inline void load_rows(__local real4 *values, Input matrix, int rows, int tile, int width, int repeats) {
    EACH_OF(i, 4 * width) {
        const int first = 16 * tile + i / width * 4;
        real four[4];
        UNROLL for (int r = 0; r < 4; r++)
            four[r] = repeats || first + r < rows ? matrix[(MODEL * rows + min(first + r, rows - 1)) * width + i % width] : 0;
        values[i % width * PITCH + i / width] = (real4)(four[0], four[1], four[2], four[3]);
    }
}

static inline void store_rows(Output matrix, __local const real4 *values, int rows, int tile, int width) {
    matrix += (MODEL * rows + 16 * tile) * width;
    EACH_OF(i, min(16, rows - 16 * tile) * width) matrix[i] = ((__local const real *)values)[i % width * 4 * PITCH + i / width];
}

/* Adds four rows of `values` (count, PITCH), times weights that lie `stride` apart. */
#define COMBINE(sums, values, weights, stride, count) \
    _Pragma("unroll 8") for (int k = 0; k < (count); k++) sums = fma((values)[k * PITCH], (real4)((weights)[k * (stride)]), sums)

/* A work-item makes one four. The weights are staged together, or each load would wait for the last. */
KERNEL(GROUP) chain_forward(CHAIN, Input alphas, Output y) {
    __local real4 wide[INPUTS * PITCH], narrow[OUTPUTS * PITCH];
    __local real staged[LOADS * GROUP];
    const int tile = get_group_id(0), item = get_local_id(0), column = item / 4;
    load_rows(wide, x, rows, tile, links[0].inputs, 1);
    for (int n = 0; n < link_count; n++) {
        const Link link = links[n];
        const int works = column < link.outputs, depth = LOADS * GROUP / link.outputs;
        const real bias = works && link.bias >= 0 ? OWN_WEIGHTS[link.bias + column] : 0, alpha = alphas[n];
        __local real4 *given = n % 2 ? narrow : wide, *made = n % 2 ? wide : narrow;
        real4 sums = 0, derivatives = 0;
        for (int done = 0; done < link.inputs; done += depth) {
            const int count = min(depth, link.inputs - done);
            Input matrix = OWN_WEIGHTS + link.matrix + done * link.outputs + item;
            real loaded[LOADS];
            UNROLL for (int j = 0; j < LOADS; j++) loaded[j] = item + j * GROUP < count * link.outputs ? matrix[j * GROUP] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            UNROLL for (int j = 0; j < LOADS; j++) staged[item + j * GROUP] = loaded[j];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (works) COMBINE(sums, given + done * PITCH + item % 4, staged + column, link.outputs, count);
        }
        if (works) {
            sums += bias;
            _Pragma("unroll 1") for (int turn = 0; turn < 4; turn++) { /* activations are too long to unroll */
                const real result = activated(link.activation, sums.x, alpha);
                derivatives = (real4)(derivatives.yzw, tape ? activation_derivative(link.activation, sums.x, result, alpha) : 0);
                sums = (real4)(sums.yzw, result);
            }
            made[FOUR(item)] = sums;
            if (tape) TAPE(0, link)[item] = sums, TAPE(1, link)[item] = derivatives;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    store_rows(y, link_count % 2 ? narrow : wide, rows, tile, links[link_count - 1].outputs);
}

/* A work-group takes every `splits`th tile. `places` are those of each link's two gradients. */
KERNEL(GROUP) chain_backward(CHAIN, __global const int2 *places, Input dy, Output dx, PARTIALS) {
    __local real4 given[INPUTS * PITCH], above[OUTPUTS * PITCH];
    Output own = OWN_PARTIALS(get_group_id(0));
    for (int tile = get_group_id(0); tile < TILES; tile += splits, accumulate = 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        load_rows(given, dy, rows, tile, links[link_count - 1].outputs, 0);
        for (int n = link_count - 1; n >= 0; n--) {
            const Link link = links[n];
            barrier(CLK_LOCAL_MEM_FENCE);
            EACH_OF(i, 4 * link.outputs) above[FOUR(i)] = given[FOUR(i)] * TAPE(1, link)[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (n == 0) load_rows(given, x, rows, tile, link.inputs, 1);
            else EACH_OF(i, 4 * link.inputs) given[FOUR(i)] = TAPE(0, links[n - 1])[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            const int j = get_local_id(0) % link.outputs, lanes = GROUP / link.outputs, lane = get_local_id(0) / link.outputs;
            real4 d[4];
            UNROLL for (int four = 0; four < 4; four++) d[four] = above[j * PITCH + four];
            for (int k = lane; lane < lanes && k < link.inputs + (link.bias >= 0); k += lanes) {
                real4 sums = 0;
                UNROLL for (int four = 0; four < 4; four++) sums = fma(k < link.inputs ? given[k * PITCH + four] : (real4)1, d[four], sums);
                put(own + (k < link.inputs ? places[n].x + k * link.outputs : places[n].y) + j, sums.x + sums.y + (sums.z + sums.w), accumulate);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            EACH_OF(i, n || dx ? 4 * link.inputs : 0) {
                real4 sums = 0;
                COMBINE(sums, above + i % 4, OWN_WEIGHTS + link.matrix + i / 4 * link.outputs, 1, link.outputs);
                given[FOUR(i)] = sums;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (dx) store_rows(dx, given, rows, tile, links[0].inputs);
    }
}
