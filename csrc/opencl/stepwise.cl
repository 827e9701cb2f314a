/* A recurrent layer of any size: at each step, `apply_weights` spreads the recurrent product over
 * the whole device in `splits` partial sums, and a kernel here does the rest, one item to a unit.
 * The step arrives as the launch's offset in a second dimension, so that no argument changes. */
#define STEP ((int)get_global_id(1))

static inline real sum_splits(Input partials, int at, int size, int splits, real total) {
    for (int split = 0; split < splits; split++) total += partials[split * size + at];
    return total;
}

/* Launch 0 loads the state into h and c, (samples, units); launch t + 1 runs step t. */
KERNEL(GROUP) step_forward(FORWARD, int units, Output h, Output c, Input partials, int splits) {
    const int i = get_global_id(0), sample = i / units, u = i % units, t = STEP - 1;
    const int row = sample * steps + t, in_state = state_at + sample * state_size + u;
    if (sample >= samples) return;
    real output, memory, outer[GATES], inner[GATES];
    if (t < 0) {
        load_state(state, in_state, units, &output, &memory);
    } else {
        EACH_GATE {
            real bias = GRU && recurrent_bias >= 0 ? weights[recurrent_bias + g * units + u] : 0;
            outer[g] = gates[(row * GATES + g) * units + u];
            inner[g] = sum_splits(partials, (sample * GATES + g) * units + u, samples * GATES * units, splits, bias);
        }
        output = h[i];
        memory = c[i];
        Kept kept = cell_forward(outer, inner, &output, &memory);
        if (h_tape) keep(kept, gates, h_tape, extra_tape, row, u, units);
        if (sequences || t == steps - 1) y[sequences ? row * units + u : i] = output;
        if (t == steps - 1) store_state(state, in_state, units, output, memory);
    }
    h[i] = output;
    c[i] = memory;
}

/* `passed` (chains, GATES * units) takes the slopes that the next product carries back. */
KERNEL(GROUP) step_backward(BACKWARD, int units, Output passed, Output carries, Input partials, int splits) {
    const int i = get_global_id(0), chain = i / units, u = i % units, back = STEP;
    const int sample = chain / per_sample, t = last - chain % per_sample * length - back;
    const int row = sample * steps + t;
    if (sample >= samples || t < -1) return;
    real dh = back ? sum_splits(partials, i, samples * per_sample * units, splits, 0) : 0;
    real carry = back ? carries[i] : 0, outer_slopes[GATES], inner_slopes[GATES];
    if (t < 0) {
        if (state_gradient) pass_to_state(state_gradient, state_at + sample * state_size + u, units, dh, carry);
        return;
    }
    if (back == 0 || every_step) dh += dy[sequences ? row * units + u : i];
    cell_backward(recall(gates, h_tape, extra_tape, row, u, units), dh, &carry, outer_slopes, inner_slopes);
    put_slopes(outer, inner, outer_slopes, inner_slopes, accumulate, row, u, units);
    EACH_GATE passed[(chain * GATES + g) * units + u] = inner_slopes[g];
    carries[i] = carry;
}
