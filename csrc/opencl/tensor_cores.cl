/* The instructions of NVIDIA's tensor cores, which OpenCL C lacks. They are volatile, so that the
 * compiler leaves each where it stands, and spends no registers on hoisting them. */
#define USES_WARPS /* a stand-in for this file declares its local memory here */

/* The 11 bits of a value that TF32 keeps. */
static inline float high_part(float value) {
    __asm__ volatile("and.b32 %0, %0, 0xFFFFE000;" : "+f"(value));
    return value;
}

static inline uint bfloat16_pair(float upper, float lower) {
    uint pair;
    __asm__ volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(upper), "f"(lower));
    return pair;
}

/* A warp adds a (16, 8) @ b (8, 8) to its sums, once in TF32 and once in pairs of bfloat16. */
#define MMA(depth, type, a, b) __asm__ volatile( \
    "mma.sync.aligned.m16n8" depth ".row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
    : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
INLINED float4 warp_products(float4 sums, uint4 a, uint2 b, uint4 a_pairs, uint2 b_pairs) {
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    MMA("k16", "bf16", a_pairs, b_pairs);
    MMA("k8", "tf32", a, b);
    return (float4)(x, y, z, w);
}
