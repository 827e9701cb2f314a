/* A recurrent layer of any size, at one launch a step. A work-group takes SIDE chains and SIDE units:
 * together its items make their recurrent product, and then each runs one cell.
 * The step arrives as the launch's offset in a second dimension, so that no argument changes.
 * `passed`, (2, blocks of chains, depth, SIDE), carries h or the slopes to the next step, which reads
 * one side while it writes the other. */
#define STEP ((int)get_global_id(1))
#define BLOCKS(count) (((count) + SIDE - 1) / SIDE)
#define PLACE(chains, depth) \
    __local real4 partials[4 * GROUP]; \
    const int item = get_local_id(0), across = get_group_id(0) % BLOCKS(units); \
    const int down = get_group_id(0) / BLOCKS(units), side = BLOCKS(chains) * (depth) * SIDE; \
    const int chain = down * SIDE + item / SIDE, u = across * SIDE + item % SIDE, i = chain * units + u; \
    Input given = passed + STEP % 2 * side + down * (depth) * SIDE; \
    Output taken = passed + (1 - STEP % 2) * side + down * (depth) * SIDE + item / SIDE

/* The recurrent kernel by blocks of units: (blocks, units, SIDE, 4 gates) going forward, and
 * (blocks, GATES * units, SIDE) going back. */
KERNEL(GROUP) pack_recurrent(int count, Output packed, Input weights, int matrix, int units, int back) {
    const int i = get_global_id(0), width = GATES * units, depth = back ? width : units;
    const int g = back ? 0 : i % 4, cell = back ? i : i / 4;
    const int k = cell / SIDE % depth, u = cell / SIDE / depth * SIDE + cell % SIDE;
    if (i < count)
        packed[i] = u < units && g < GATES ? weights[matrix + (back ? u * width + k : k * width + g * units + u)] : 0;
}

/* given (depth, SIDE).T @ packed (depth, 4 * fours). An item makes 4 x 4 values over a share of the
 * depth, and leaves them in `partials`, (shares, SIDE, 4 * fours). */
static inline void multiply_step(Input given, Input packed, int depth, int fours, __local real4 *partials) {
    const int item = get_local_id(0), column = item % fours, row = item / fours % (SIDE / 4);
    const int share = item / (fours * SIDE / 4), shares = 4 * SIDE / fours;
    __global const real4 *lefts = (__global const real4 *)given + row;
    __global const real4 *rights = (__global const real4 *)packed + column;
    real4 sums[4] = {0, 0, 0, 0};
    _Pragma("unroll 16") for (int k = share; k < depth; k += shares)
        add_outer_product(sums, lefts[k * (SIDE / 4)], rights[k * fours]);
    UNROLL for (int r = 0; r < 4; r++) partials[(share * SIDE + 4 * row + r) * fours + column] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Launch 0 loads the state into `passed` and c, (samples, units); launch t + 1 runs step t. */
KERNEL(GROUP) step_forward(FORWARD, int units, Output passed, Output c, Input packed) {
    PLACE(samples, units);
    const int t = STEP - 1, row = chain * steps + t, in_state = state_at + chain * state_size + u;
    multiply_step(given, packed + across * units * 4 * SIDE, t < 0 ? 0 : units, SIDE, partials);
    if (chain >= samples || u >= units) return;
    real output, memory, outer[GATES], inner[GATES];
    if (t < 0) {
        load_state(state, in_state, units, &output, &memory);
    } else {
        real4 sum = partials[item] + partials[GROUP + item] + partials[2 * GROUP + item] + partials[3 * GROUP + item];
        real sums[4] = {sum.x, sum.y, sum.z, sum.w};
        EACH_GATE {
            outer[g] = gates[(row * GATES + g) * units + u];
            inner[g] = sums[g] + (GRU && recurrent_bias >= 0 ? weights[recurrent_bias + g * units + u] : 0);
        }
        output = given[u * SIDE + item / SIDE];
        memory = c[i];
        Kept kept = cell_forward(outer, inner, &output, &memory);
        if (h_tape) keep(kept, gates, h_tape, extra_tape, row, u, units);
        if (sequences || t == steps - 1) y[sequences ? row * units + u : i] = output;
        if (t == steps - 1) store_state(state, in_state, units, output, memory);
    }
    taken[u * SIDE] = output;
    c[i] = memory;
}

KERNEL(GROUP) step_backward(BACKWARD, int units, Output passed, Output carries, Input packed) {
    const int width = GATES * units, back = STEP;
    PLACE(samples * per_sample, width);
    const int sample = chain / per_sample, t = last - chain % per_sample * length - back;
    const int row = sample * steps + t;
    multiply_step(given, packed + across * width * SIDE, back ? width : 0, SIDE / 4, partials);
    if (sample >= samples || u >= units || t < -1) return;
    real dh = 0, carry = back ? carries[i] : 0, outer_slopes[GATES], inner_slopes[GATES];
    UNROLL for (int share = 0; share < 16; share++) dh += ((__local real *)partials)[share * GROUP + item];
    if (t < 0) {
        if (state_gradient) pass_to_state(state_gradient, state_at + sample * state_size + u, units, dh, carry);
        return;
    }
    if (back == 0 || every_step) dh += dy[sequences ? row * units + u : i];
    cell_backward(recall(gates, h_tape, extra_tape, row, u, units), dh, &carry, outer_slopes, inner_slopes);
    put_slopes(outer, inner, outer_slopes, inner_slopes, accumulate, row, u, units);
    EACH_GATE taken[(g * units + u) * SIDE] = inner_slopes[g];
    carries[i] = carry;
}
