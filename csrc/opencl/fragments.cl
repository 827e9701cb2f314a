/* Products of about float32's accuracy on tensor cores. The 32 work-items of a warp share
 * left (16, 8) @ right (8, 8). Of left and of the sums, an item holds columns PAIR and PAIR + 1 of rows ROW
 * and ROW + 8; of right, rows PAIR and PAIR + 1 of column ROW.
 * TF32 takes each factor's high part. What that leaves out of a b, low(a) b + high(a) low(b), is so
 * small that bfloat16 suffices for it: the `rest` of a factor is its two numbers in that sum. */
#define WARP ((int)get_local_id(0) / 32)
#define LANE ((int)get_local_id(0) % 32)
#define ROW (LANE / 4)
#define PAIR (LANE % 4 * 2)

typedef struct { uint4 values, rest; } Fragment; /* by columns, as the hardware takes a left one */
typedef struct { uint2 values, rest; } Right;

static inline uint rest_of(float value, int is_b) {
    const float high = high_part(value);
    return is_b ? bfloat16_pair(value, value - high) : bfloat16_pair(value - high, high);
}

/* A `turned` one is for `transposed`, and meets a fragment that is not. */
static inline Fragment fragment_of(const float *v, int turned) {
    const float4 four = (float4)(v[0], v[2 - turned], v[1 + turned], v[3]);
    const Fragment made = {as_uint4(four), (uint4)(rest_of(four.x, turned), rest_of(four.y, turned),
                                                   rest_of(four.z, turned), rest_of(four.w, turned))};
    return made;
}

static inline Right right_of(float2 v) {
    const Right made = {as_uint2(v), (uint2)(rest_of(v.x, 1), rest_of(v.y, 1))};
    return made;
}

#define MULTIPLY(sums, left, right) sums = warp_products(sums, left.values, right.values, left.rest, right.rest)

/* A fragment in local memory. Its items' places are shuffled, so that no read meets a bank twice. */
typedef struct { uint4 values[32], rest[32]; } Shared;
#define PLACE_OF(lane) ((lane) ^ ((lane) >> 2 & 2))

static inline void share(__local Shared *shared, Fragment own) {
    shared->values[PLACE_OF(LANE)] = own.values;
    shared->rest[PLACE_OF(LANE)] = own.rest;
}

static inline Fragment held_by(__local const Shared *shared, int lane) {
    const Fragment read = {shared->values[PLACE_OF(lane)], shared->rest[PLACE_OF(lane)]};
    return read;
}

/* The factors of a product that sums over one of two halves of the rows. The left one is two turned
 * fragments side by side: their columns 2 ROW and 2 ROW + 1 give rows ROW and ROW + 8 of the sums. */
static inline Fragment transposed(__local const Shared *two, int which) {
    return held_by(two + ROW / 4, 16 * which + 2 * PAIR + ROW % 4);
}

static inline Right half_of(__local const Shared *shared, int which) {
    const int at = 2 * PLACE_OF(16 * which + 2 * PAIR + ROW / 2) + ROW % 2;
    const Right read = {((__local const uint2 *)shared->values)[at], ((__local const uint2 *)shared->rest)[at]};
    return read;
}

static inline float part_of(float4 four, int i) { return i == 0 ? four.x : i == 1 ? four.y : i == 2 ? four.z : four.w; }
