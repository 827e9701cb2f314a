/* The gate equations of LSTM or, if GRU is 1, of GRU, for one unit of one step, and the tape that
 * they keep. ACTIVATION, with its ALPHA, applies to the candidate and to LSTM's c. Buffers are
 * (samples, steps, values), and a row is sample * steps + step. */
#define GATES (GRU ? 3 : 4)
#define EACH_GATE UNROLL for (int g = 0; g < GATES; g++)

/* `gates` holds bias + x W, unless the layer makes that itself, and is overwritten by the gates.
 * In prediction the two tapes are NULL. */
#define FORWARD int samples, int steps, Output y, int sequences, Output gates, Output h_tape, \
                Output extra_tape, WEIGHTS, int recurrent_bias, Output state, int state_at, \
                int state_size
/* A chain carries a gradient `depth` steps back from its origin. A sample has `per_sample` chains,
 * whose origins are `last`, `last` - `depth` and so on, so that none overlap. Full backpropagation
 * is one chain that takes up dy at `every_step`. `outer` and `inner` take the gradients of the input
 * sums and the recurrent sums. */
#define BACKWARD int samples, int steps, Input dy, int sequences, Input gates, Input h_tape, \
                 Input extra_tape, Output outer, Output inner, int per_sample, int last, int depth, \
                 int every_step, int accumulate, Output state_gradient, int state_at, int state_size

#if REAL_BITS == 32
static inline real squash(real x) {
    x = bounded(x, -TANH_LIMIT, TANH_LIMIT); /* clamp() may turn NaN into a number */
    real s = x * x;
    return native_divide(x * fma(fma(fma(fma(TANH_P4, s, TANH_P3), s, TANH_P2), s, TANH_P1), s, 1.0f),
                         fma(fma(fma(fma(TANH_Q4, s, TANH_Q3), s, TANH_Q2), s, TANH_Q1), s, 1.0f));
}
/* Four instructions on a GPU. A gate needs only absolute accuracy, unlike tanh near zero. */
static inline real gate(real x) { return native_recip(1 + native_exp2(x * -M_LOG2E_F)); }
#else
#define squash tanh
#define gate logistic
#endif

static inline real cell_activation(real x) { return ACTIVATION == TANH ? squash(x) : activated(ACTIVATION, x, (real)ALPHA); }
static inline real cell_derivative(real y) { return activation_derivative(ACTIVATION, y, y, (real)ALPHA); }

/* `h` entered the step; `extra` is the c that entered LSTM, or GRU's recurrent sum of n. */
typedef struct { real gates[GATES], h, extra; } Kept;

/* Moves h and c one step on, given each gate's input sum and recurrent sum. */
static inline Kept cell_forward(const real *outer, const real *inner, real *h, real *c) {
    Kept kept;
    kept.h = *h;
    kept.gates[0] = gate(outer[0] + inner[0]);
    kept.gates[1] = gate(outer[1] + inner[1]);
#if GRU
    kept.extra = inner[2];
    real candidate = kept.gates[2] = cell_activation(fma(kept.gates[1], inner[2], outer[2]));
    *h = fma(kept.gates[0], *h - candidate, candidate);
#else
    kept.extra = *c;
    real candidate = kept.gates[2] = cell_activation(outer[2] + inner[2]);
    kept.gates[3] = gate(outer[3] + inner[3]);
    *c = fma(kept.gates[1], *c, kept.gates[0] * candidate);
    *h = kept.gates[3] * cell_activation(*c);
#endif
    return kept;
}

/* `carry` is the gradient of LSTM's c, or the part of GRU's dh that bypasses the product. */
static inline void cell_backward(Kept kept, real dh, real *carry, real *outer, real *inner) {
    real candidate = kept.gates[2], derivative = cell_derivative(candidate);
#if GRU
    real z = kept.gates[0], r = kept.gates[1];
    dh += *carry;
    *carry = dh * z;
    outer[2] = dh * (1 - z) * derivative;
    inner[2] = outer[2] * r;
    outer[0] = inner[0] = dh * (kept.h - candidate) * fma(-z, z, z);
    outer[1] = inner[1] = outer[2] * kept.extra * fma(-r, r, r);
#else
    real i = kept.gates[0], f = kept.gates[1], o = kept.gates[3];
    real shown = cell_activation(fma(f, kept.extra, i * candidate));
    real dc = fma(dh * o, cell_derivative(shown), *carry);
    *carry = dc * f;
    outer[0] = inner[0] = dc * candidate * fma(-i, i, i);
    outer[1] = inner[1] = dc * kept.extra * fma(-f, f, f);
    outer[2] = inner[2] = dc * i * derivative;
    outer[3] = inner[3] = dh * shown * fma(-o, o, o);
#endif
}

static inline void keep(Kept kept, Output gates, Output h_tape, Output extra_tape, int row, int u, int units) {
    gates += row * GATES * units + u; /* once, so that each gate's place is a constant offset */
    EACH_GATE gates[g * units] = kept.gates[g];
    h_tape[row * units + u] = kept.h;
    extra_tape[row * units + u] = kept.extra;
}

static inline Kept recall(Input gates, Input h_tape, Input extra_tape, int row, int u, int units) {
    Kept kept;
    gates += row * GATES * units + u;
    EACH_GATE kept.gates[g] = gates[g * units];
    kept.h = h_tape[row * units + u];
    kept.extra = extra_tape[row * units + u];
    return kept;
}

static inline void put_gradients(Output outer, Output inner, const real *d_outer,
                                 const real *d_inner, int accumulate, int row, int u, int units) {
    real before[2][GATES];
    outer += row * GATES * units + u;
    inner += row * GATES * units + u;
    EACH_GATE before[0][g] = accumulate ? outer[g * units] : 0;
    EACH_GATE before[1][g] = accumulate && GRU ? inner[g * units] : 0;
    EACH_GATE outer[g * units] = before[0][g] + d_outer[g];
    if (GRU) EACH_GATE inner[g * units] = before[1][g] + d_inner[g];
}

/* `at` is one unit's h in the state; LSTM's c lies `units` further on. */
static inline void load_state(Input state, int at, int units, real *h, real *c) {
    *h = state ? state[at] : 0;
    *c = state && !GRU ? state[at + units] : 0;
}

static inline void store_state(Output state, int at, int units, real h, real c) {
    if (state) state[at] = h;
    if (state && !GRU) state[at + units] = c;
}

static inline void pass_to_state(Output state_gradient, int at, int units, real dh, real carry) {
    state_gradient[at] += dh;
    state_gradient[at + (GRU ? 0 : units)] += carry;
}
