/* The ends of a training step. `step` counts the batches on the device, so that the host enqueues
 * the same launches again and again, with no argument to change. */
#define ORDER __global const long *order, __global const int *step, int batch, int first

/* The first item of a sample of the tile; with no order, samples of `span` items lie end to end. */
static inline long first_item(ORDER, int sample, int span) {
    long place = (long)*step * batch + first + sample;
    return order ? order[place] : place * span;
}

KERNEL(GROUP) gather(int count, Output x, Input values, __global const long *starts, long stride,
                     int width, int size, ORDER) {
    int i = get_global_id(0);
    if (i >= count) return;
    long item = first_item(order, step, batch, first, i / size, size / width) + i % size / width;
    x[i] = values[(starts ? starts[item] : item * stride) + i % width];
}

KERNEL(GROUP) hand_over(int count, Output results, Input y, int size, ORDER) {
    int i = get_global_id(0);
    if (i < count) results[((long)*step * batch + first) * size + i] = y[i];
}

KERNEL(GROUP) fill_zeros(int count, Output target) {
    if (get_global_id(0) < count) target[get_global_id(0)] = 0;
}

/* One work-item for each row of outputs; a sample has `rows` of them. */
KERNEL(GROUP) score(int count, Output row_losses, Output dy, Input y, Input targets, int target_width,
                    int rows, int width, int unscored, int kind, real delta, real scale, ORDER) {
    int i = get_global_id(0), row = i % rows;
    if (i >= count) return;
    long item = first_item(order, step, batch, first, i / rows, rows * width / target_width);
    real loss = 0;
    if (row < unscored) for (int j = 0; j < width; j++) dy[i * width + j] = 0;
    else loss = row_loss(kind, delta, y + i * width, targets + item * target_width + row * width,
                         dy + i * width, width, scale);
    row_losses[(long)first * rows + i] = loss * scale;
}

static inline real group_sum(real value, __local real *shared) {
    int item = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[item] = value;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < reach) shared[item] += shared[item + reach];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return shared[0];
}

static inline real array_sum(Input values, int count, __local real *shared) {
    real total = 0;
    for (int i = get_local_id(0); i < count; i += GROUP) total += values[i];
    return group_sum(total, shared);
}

/* A work-group takes one slice of a tensor, of at most GROUP weights. */
typedef struct { int offset, size, partial, layer_size, splits, tensor_first, tensor_slices; } Slice;
#define SLICES __global const Slice *slices, Input penalties, Output slice_losses, Output slice_squares, \
               Output weights, Output gradient
#define RULE __global const UpdateRule *rule, Input rates, __global const int *step, int size

/* Returns 0, or NaN if the update left a value that is not finite. */
static inline real apply_rule(Output weights, int at, real slope, RULE) {
    real mean = weights[size + at], square = weights[2 * size + at];
    real moved = weights[at] = updated_weight(*rule, rates[*step], weights[at], slope, &mean, &square);
    weights[size + at] = mean;
    weights[2 * size + at] = square;
    return isfinite(moved) && isfinite(square) ? 0 : NAN;
}

/* Sums the partial gradients and adds the penalty; with `update_now`, applies the rule too. */
KERNEL(GROUP) reduce(SLICES, Input partials, RULE, int update_now) {
    __local real shared[GROUP];
    int number = get_group_id(0), item = get_local_id(0);
    Slice slice = slices[number];
    real l1 = penalties[2 * number], l2 = penalties[2 * number + 1], loss = 0, slope = 0;
    if (item < slice.size) {
        int at = slice.offset + item, split = 0;
        partials += slice.partial + item;
        for (; split + 16 <= slice.splits; split += 16) {
            real terms[16]; /* loaded together, or each would wait for the last */
            UNROLL for (int j = 0; j < 16; j++) terms[j] = partials[(split + j) * slice.layer_size];
            UNROLL for (int j = 0; j < 16; j++) slope += terms[j];
        }
        for (; split < slice.splits; split++) slope += partials[split * slice.layer_size];
        gradient[at] = slope += penalty_slope(weights[at], l1, l2);
        loss = penalty_value(weights[at], l1, l2);
        if (update_now) loss += apply_rule(weights, at, slope, rule, rates, step, size);
    }
    loss = group_sum(loss, shared);
    real squares = group_sum(slope * slope, shared);
    if (item == 0) {
        slice_losses[number] = loss;
        slice_squares[number] = squares;
    }
}

KERNEL(GROUP) update_clipped(SLICES, RULE) {
    __local real shared[GROUP];
    Slice slice = slices[get_group_id(0)];
    int whole = rule->clip_global_norm > 0, at = slice.offset + get_local_id(0);
    real squares = array_sum(slice_squares + (whole ? 0 : slice.tensor_first),
                             whole ? get_num_groups(0) : slice.tensor_slices, shared);
    real factor = norm_factor(squares, rule->clip_global_norm + rule->clip_norm);
    if (get_local_id(0) < slice.size && isnan(apply_rule(weights, at, factor * gradient[at], rule, rates, step, size)))
        slice_losses[get_group_id(0)] = NAN;
}

KERNEL(GROUP) finish_step(Output losses, Input row_losses, int rows, Input slice_losses, int slices,
                          __global int *step) {
    __local real shared[GROUP];
    real loss = array_sum(row_losses, rows, shared);
    loss += array_sum(slice_losses, slices, shared);
    if (get_local_id(0) == 0) losses[(*step)++] = loss;
}
