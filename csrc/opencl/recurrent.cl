/* LSTM and GRU: one launch runs a whole sequence. Compiled for one layer's sizes:
 *   UNITS, GRU  the layer
 *   LANES       work-items across the units; each owns OWNED units, LANES apart
 *   PARTS       work-items that share one unit's dot products (then OWNED is 1)
 *   SLOTS       such teams in a work-group; each runs CHAINS sequences, reusing every weight
 *   HELD        how many rows of its part of the recurrent kernel an item keeps in registers
 *   IN_LOCAL    whether the vectors that a team exchanges fit in local memory
 * Buffers are (samples, steps, values). */
#define GATES (GRU ? 3 : 4)
#define WIDTH (GATES * UNITS)
#define OWNED ((UNITS + LANES - 1) / LANES)
#define ITEMS (LANES * PARTS * SLOTS)
#define FOURS(count) (((count) + 4 * PARTS - 1) / (4 * PARTS)) /* of one part */
#define EACH_CHAIN UNROLL for (int q = 0; q < CHAINS; q++)
#define EACH_GATE UNROLL for (int g = 0; g < GATES; g++)
#define EACH_OWNED for (int n = 0, u = lane; n < OWNED; n++, u += LANES)

/* The exchange is written on one side while the other is read, which saves a barrier a step. */
#if IN_LOCAL
#define SHARED __local
#define EXCHANGE(fours) __local real4 exchange[2 * SLOTS * CHAINS * PARTS * (fours)]
#define FENCE CLK_LOCAL_MEM_FENCE
#else
#define SHARED __global
#define EXCHANGE(fours) \
    __global real4 *exchange = scratch + get_group_id(0) * 2 * SLOTS * CHAINS * PARTS * (fours)
#define FENCE CLK_GLOBAL_MEM_FENCE
#endif
#define VECTOR(side, fours) (exchange + ((((side) & 1) * SLOTS + slot) * CHAINS + q) * PARTS * (fours))
#define PLACE \
    const int lane = get_local_id(0) % LANES, part = get_local_id(0) / LANES % PARTS; \
    const int slot = get_local_id(0) / (LANES * PARTS), first = (get_group_id(0) * SLOTS + slot) * CHAINS

#if REAL_BITS == 32
static inline real squash(real x) {
    x = bounded(x, -TANH_LIMIT, TANH_LIMIT);
    real s = x * x;
    return x * fma(fma(fma(fma(TANH_P4, s, TANH_P3), s, TANH_P2), s, TANH_P1), s, 1.0f)
             / fma(fma(fma(fma(TANH_Q4, s, TANH_Q3), s, TANH_Q2), s, TANH_Q1), s, 1.0f);
}
#else
#define squash tanh
#endif
static inline real gate(real x) { return fma(squash(x * 0.5f), (real)0.5f, (real)0.5f); }

static inline real weight_at(Input matrix, int row, int rows, int column, int columns) {
    return row < rows ? matrix[row * columns + column] : 0;
}

static inline real dot_four(real4 x, real a, real b, real c, real d, real sum) {
    return fma(x.w, d, fma(x.z, c, fma(x.y, b, fma(x.x, a, sum))));
}

/* `sums` holds bias + x W. With a tape (h_tape is not NULL) it is overwritten by the gates, h_tape
 * takes the h that enters each step, and `extra` LSTM's entering c or GRU's recurrent sum of n. */
KERNEL(ITEMS) recur(int samples, int steps, Output y, int sequences, Output sums, Output h_tape,
                    Output extra, Input weights, int matrix, int recurrent_bias, Output state,
                    int state_at, int state_size, __global real4 *scratch) {
    PLACE;
    EXCHANGE(FOURS(UNITS));
    __local real partials[PARTS > 1 ? ITEMS * CHAINS * GATES : 1];
    const int top = part * FOURS(UNITS) * 4;
    Input recurrent = weights + matrix;
    real held[HELD + 1][GATES], h[OWNED][CHAINS], c[OWNED][CHAINS], bias[OWNED][GATES];
    UNROLL for (int k = 0; k < HELD; k++)
        EACH_GATE held[k][g] = weight_at(recurrent, top + k, UNITS, g * UNITS + lane, WIDTH);
    for (int i = get_local_id(0); i < 2 * SLOTS * CHAINS * PARTS * FOURS(UNITS); i += ITEMS) exchange[i] = 0;
    barrier(FENCE);
    EACH_OWNED {
        EACH_GATE bias[n][g] = GRU && recurrent_bias >= 0 && u < UNITS && part == 0
                             ? weights[recurrent_bias + g * UNITS + u] : 0;
        EACH_CHAIN {
            int known = state && first + q < samples && u < UNITS, at = state_at + (first + q) * state_size + u;
            h[n][q] = known ? state[at] : 0;
            c[n][q] = known && !GRU ? state[at + UNITS] : 0;
            if (u < UNITS && part == 0) ((SHARED real *)VECTOR(0, FOURS(UNITS)))[u] = h[n][q];
        }
    }
    for (int t = 0; t < steps; t++) {
        barrier(FENCE);
        EACH_OWNED {
            const int unit = min(u, UNITS - 1);
            real outer[CHAINS][GATES], inner[CHAINS][GATES];
            EACH_CHAIN EACH_GATE {
                int row = min(first + q, samples - 1) * steps + t;
                outer[q][g] = part == 0 ? sums[row * WIDTH + g * UNITS + unit] : 0;
                inner[q][g] = bias[n][g];
            }
            UNROLL for (int k = 0; k < HELD; k += 4) EACH_CHAIN {
                real4 x = VECTOR(t, FOURS(UNITS))[(top + k) / 4];
                EACH_GATE inner[q][g] = dot_four(x, held[k][g], held[k + 1][g], held[k + 2][g], held[k + 3][g], inner[q][g]);
            }
            for (int k = top + HELD; k < top + 4 * FOURS(UNITS); k += 4) {
                real w[4][GATES];
                UNROLL for (int j = 0; j < 4; j++)
                    EACH_GATE w[j][g] = weight_at(recurrent, k + j, UNITS, g * UNITS + unit, WIDTH);
                EACH_CHAIN {
                    real4 x = VECTOR(t, FOURS(UNITS))[k / 4];
                    EACH_GATE inner[q][g] = dot_four(x, w[0][g], w[1][g], w[2][g], w[3][g], inner[q][g]);
                }
            }
#if PARTS > 1
            EACH_CHAIN EACH_GATE partials[(q * GATES + g) * ITEMS + get_local_id(0)] = inner[q][g];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (part == 0) UNROLL for (int p = 1; p < PARTS; p++)
                EACH_CHAIN EACH_GATE inner[q][g] += partials[(q * GATES + g) * ITEMS + get_local_id(0) + p * LANES];
#endif
            if (part == 0 && u < UNITS) EACH_CHAIN {
                real kept[GATES], entering = h[n][q], more;
                kept[0] = gate(outer[q][0] + inner[q][0]);
                kept[1] = gate(outer[q][1] + inner[q][1]);
#if GRU
                more = inner[q][2];
                kept[2] = squash(fma(kept[1], more, outer[q][2]));
                h[n][q] = fma(kept[0], entering - kept[2], kept[2]);
#else
                more = c[n][q];
                kept[2] = squash(outer[q][2] + inner[q][2]);
                kept[3] = gate(outer[q][3] + inner[q][3]);
                c[n][q] = fma(kept[1], more, kept[0] * kept[2]);
                h[n][q] = kept[3] * squash(c[n][q]);
#endif
                ((SHARED real *)VECTOR(t + 1, FOURS(UNITS)))[u] = h[n][q];
                int row = (first + q) * steps + t, live = first + q < samples;
                if (live && sequences) y[row * UNITS + u] = h[n][q];
                if (live && h_tape) {
                    EACH_GATE sums[row * WIDTH + g * UNITS + u] = kept[g];
                    h_tape[row * UNITS + u] = entering;
                    extra[row * UNITS + u] = more;
                }
            }
        }
    }
    EACH_OWNED EACH_CHAIN if (part == 0 && u < UNITS && first + q < samples) {
        int at = state_at + (first + q) * state_size + u;
        if (!sequences) y[(first + q) * UNITS + u] = h[n][q];
        if (state) state[at] = h[n][q];
        if (state && !GRU) state[at + UNITS] = c[n][q];
    }
}

/* What one step kept for one unit, and the slope that reaches its output from above. */
typedef struct { real gates[GATES], extra, h, dy; } Kept;

/* Each chain carries a slope `length` steps back from its origin. A sample has `per_sample` chains,
 * whose origins are `last`, `last` - `length` and so on, so that none overlap. Full backpropagation
 * is one chain that takes up dy at `every_step`. `outer` and `inner` take the slopes of the input
 * and recurrent sums. `transposed` is the recurrent kernel's transpose, unless all of it is held. */
KERNEL(ITEMS) recur_back(int samples, int steps, Input dy, int sequences, Input gates, Input h_tape,
                         Input extra, Output outer, Output inner, Input weights, int matrix,
                         Input transposed, int per_sample, int last, int length, int every_step,
                         int accumulate, Output state_gradient, int state_at, int state_size,
                         __global real4 *scratch) {
    PLACE;
    EXCHANGE(FOURS(WIDTH));
    __local real partials[PARTS > 1 ? ITEMS * CHAINS : 1];
    enum { HELD_BACK = HELD * GATES < 4 * FOURS(WIDTH) ? HELD * GATES : 4 * FOURS(WIDTH) };
    const int top = part * FOURS(WIDTH) * 4;
    real held[HELD_BACK + 1], dh[OWNED][CHAINS], carry[OWNED][CHAINS];
    Kept next[OWNED][CHAINS];
    int sample[CHAINS], origin[CHAINS];
    UNROLL for (int k = 0; k < HELD_BACK; k++)
        held[k] = transposed ? weight_at(transposed, top + k, WIDTH, lane, UNITS)
                : top + k < WIDTH ? weights[matrix + lane * WIDTH + top + k] : 0;
    for (int i = get_local_id(0); i < 2 * SLOTS * CHAINS * PARTS * FOURS(WIDTH); i += ITEMS) exchange[i] = 0;
    EACH_CHAIN {
        sample[q] = (first + q) / per_sample;
        origin[q] = sample[q] < samples ? last - (first + q) % per_sample * length : -2;
        EACH_OWNED dh[n][q] = carry[n][q] = 0;
    }
    barrier(FENCE);
    /* Round -1 only loads: each round fetches the next one's tape before its own products. */
    for (int back = -1; back < min(length, last + 1); back++) {
        if (part == 0) EACH_OWNED EACH_CHAIN if (u < UNITS) {
            int t = origin[q] - back, row = sample[q] * steps + t;
            if (back >= 0 && t >= 0) {
                Kept kept = next[n][q];
                real slopes[GATES], a = kept.gates[0], b = kept.gates[1], c = kept.gates[2];
#if GRU
                real slope = dh[n][q] + kept.dy + carry[n][q];
                carry[n][q] = slope * a;
                slopes[0] = slope * (kept.h - c) * a * (1 - a);
                slopes[2] = slope * (1 - a) * fma(-c, c, 1);
                slopes[1] = slopes[2] * kept.extra * b * (1 - b);
#else
                real slope = dh[n][q] + kept.dy, o = kept.gates[3];
                real squashed = squash(fma(b, kept.extra, a * c));
                real dc = fma(slope * o, fma(-squashed, squashed, 1), carry[n][q]);
                carry[n][q] = dc * b;
                slopes[0] = dc * c * a * (1 - a);
                slopes[1] = dc * kept.extra * b * (1 - b);
                slopes[2] = dc * a * fma(-c, c, 1);
                slopes[3] = slope * squashed * o * (1 - o);
#endif
                EACH_GATE {
                    int at = row * WIDTH + g * UNITS + u;
                    real passed = GRU && g == 2 ? slopes[g] * b : slopes[g];
                    ((SHARED real *)VECTOR(back, FOURS(WIDTH)))[g * UNITS + u] = passed;
                    outer[at] = accumulate ? outer[at] + slopes[g] : slopes[g];
                    if (GRU) inner[at] = accumulate ? inner[at] + passed : passed;
                }
            }
            if (t >= 1 && back + 1 < length) {
                EACH_GATE next[n][q].gates[g] = gates[(row - 1) * WIDTH + g * UNITS + u];
                next[n][q].extra = extra[(row - 1) * UNITS + u];
                next[n][q].h = GRU ? h_tape[(row - 1) * UNITS + u] : 0;
                next[n][q].dy = back < 0 || every_step ? dy[(sequences ? row - 1 : sample[q]) * UNITS + u] : 0;
            }
        }
        barrier(FENCE);
        EACH_OWNED {
            real4 sums[CHAINS];
            EACH_CHAIN sums[q] = 0;
            UNROLL for (int k = 0; k < HELD_BACK; k += 4) {
                real4 w = (real4)(held[k], held[k + 1], held[k + 2], held[k + 3]);
                EACH_CHAIN sums[q] = fma(VECTOR(back, FOURS(WIDTH))[(top + k) / 4], w, sums[q]);
            }
            _Pragma("unroll 4") for (int k = top + HELD_BACK; k < top + 4 * FOURS(WIDTH); k += 4) {
                real w[4];
                UNROLL for (int j = 0; j < 4; j++) w[j] = weight_at(transposed, k + j, WIDTH, min(u, UNITS - 1), UNITS);
                EACH_CHAIN sums[q] = fma(VECTOR(back, FOURS(WIDTH))[k / 4], (real4)(w[0], w[1], w[2], w[3]), sums[q]);
            }
            EACH_CHAIN dh[n][q] = (sums[q].x + sums[q].y) + (sums[q].z + sums[q].w);
#if PARTS > 1
            EACH_CHAIN partials[q * ITEMS + get_local_id(0)] = dh[n][q];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (part == 0) UNROLL for (int p = 1; p < PARTS; p++)
                EACH_CHAIN dh[n][q] += partials[q * ITEMS + get_local_id(0) + p * LANES];
#endif
            EACH_CHAIN if (state_gradient && part == 0 && u < UNITS && back == origin[q] && back + 1 < length) {
                int at = state_at + sample[q] * state_size + u;
                state_gradient[at] += dh[n][q];
                state_gradient[at + (GRU ? 0 : UNITS)] += carry[n][q];
            }
        }
    }
}
