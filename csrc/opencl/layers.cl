/* Activations, dropout and sliding windows: one work-item for each of `count` results. */

static inline real logistic(real x) { return 1 / (1 + exp(-x)); }

KERNEL(GROUP) activate(int count, Output y, Input x, int kind) {
    int i = get_global_id(0);
    if (i >= count) return;
    real v = x[i];
    y[i] = kind == SWISH ? v * logistic(v) : kind == TANH ? tanh(v) : kind == SIGMOID ? logistic(v)
         : v < 0 ? (kind == RELU ? 0 : LEAK * v) : v;
}

KERNEL(GROUP) activate_back(int count, Output dx, Input dy, Input x, Input y, int kind) {
    int i = get_global_id(0);
    if (i >= count) return;
    real v = y[i];
    dx[i] = dy[i] * (kind == SWISH ? v + logistic(x[i]) * (1 - v) : kind == TANH ? fma(-v, v, 1)
                   : kind == SIGMOID ? v * (1 - v) : x[i] > 0 ? 1 : kind == RELU ? 0 : LEAK);
}

KERNEL(GROUP) softmax(int rows, Output y, Input x, int width) {
    if (get_global_id(0) >= rows) return;
    int first = get_global_id(0) * width, stop = first + width;
    real top = x[first], total = 0;
    for (int i = first; i < stop; i++) top = fmax(top, x[i]);
    for (int i = first; i < stop; i++) total += y[i] = exp(x[i] - top);
    for (int i = first; i < stop; i++) y[i] /= total;
}

KERNEL(GROUP) softmax_back(int rows, Output dx, Input dy, Input y, int width) {
    if (get_global_id(0) >= rows) return;
    int first = get_global_id(0) * width, stop = first + width;
    real mean = 0;
    for (int i = first; i < stop; i++) mean += dy[i] * y[i];
    for (int i = first; i < stop; i++) dx[i] = y[i] * (dy[i] - mean);
}

KERNEL(GROUP) drop(int count, Output y, Input x, __global const uint *seeds, __global const int *step,
                   uint salt, uint before, uint threshold, real boost) {
    int i = get_global_id(0);
    if (i < count) y[i] = x[i] * dropout_factor(seeds[*step] + salt, before + i, threshold, boost);
}

/* x is (samples, pixels, channels). taps (positions, window) names the pixel under each cell, and
 * users (history + pixels, window) the position that has the pixel in that cell; negative is none.
 * `history` is 0 unless there is state, whose earlier pixels start at `state_at`. */
#define WINDOW __global const int *taps, __global const int *users, int pixels, int channels, \
               int positions, int window
#define HISTORY int history, int state_at, int state_size

KERNEL(GROUP) unfold(int count, Output y, Input x, WINDOW, Input state, HISTORY) {
    int i = get_global_id(0), cells = positions * window;
    if (i >= count) return;
    int channel = i % channels, tap = taps[i / channels % cells], sample = i / channels / cells;
    y[i] = tap >= 0 ? x[(sample * pixels + tap) * channels + channel]
         : history ? state[state_at + sample * state_size + (history + tap) * channels + channel] : 0;
}

KERNEL(GROUP) shift_history(int count, Input x, int pixels, int channels, Output state, HISTORY) {
    int i = get_global_id(0), sample = i / channels, channel = i % channels;
    if (i >= count) return;
    state += state_at + sample * state_size + channel;
    for (int row = 0, from = pixels; row < history; row++, from++)
        state[row * channels] = from < history ? state[from * channels]
                                               : x[(sample * pixels + from - history) * channels + channel];
}

KERNEL(GROUP) unfold_back(int count, Output dx, Input dy, WINDOW, Output state_gradient, HISTORY) {
    int i = get_global_id(0);
    if (i >= count) return;
    int channel = i % channels, row = i / channels % (history + pixels);
    int sample = i / channels / (history + pixels);
    real total = 0;
    for (int cell = 0; cell < window; cell++) {
        int position = users[row * window + cell];
        if (position >= 0) total += dy[((sample * positions + position) * window + cell) * channels + channel];
    }
    if (row < history) state_gradient[state_at + sample * state_size + row * channels + channel] = total;
    else dx[(sample * pixels + row - history) * channels + channel] = total;
}

KERNEL(GROUP) pool(int count, Output y, Input x, WINDOW, int average) {
    int i = get_global_id(0), inside = 0;
    if (i >= count) return;
    x += i / channels / positions * pixels * channels + i % channels;
    taps += i / channels % positions * window;
    real result = average ? 0 : -INFINITY;
    for (int cell = 0; cell < window; cell++) {
        if (taps[cell] < 0) continue;
        real value = x[taps[cell] * channels];
        result = average ? result + value : result > value ? result : value;
        inside++;
    }
    y[i] = average ? result / inside : result;
}

KERNEL(GROUP) pool_back(int count, Output dx, Input dy, Input x, Input y, WINDOW, int average) {
    int i = get_global_id(0), channel = i % channels, sample = i / channels / pixels;
    if (i >= count) return;
    x += sample * pixels * channels + channel;
    real total = 0;
    for (int cell = 0; cell < window; cell++) {
        int position = users[i / channels % pixels * window + cell], inside = 0, winner = -1;
        if (position < 0) continue;
        int out = (sample * positions + position) * channels + channel;
        for (int other = window - 1; other >= 0; other--) {
            int tap = taps[position * window + other];
            inside += tap >= 0;
            if (!average && tap >= 0 && x[tap * channels] >= y[out]) winner = other;
        }
        total += average ? dy[out] / inside : winner == cell ? dy[out] : 0;
    }
    dx[i] = total;
}
