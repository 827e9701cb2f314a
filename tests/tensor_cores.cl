/* Stands in for csrc/opencl/tensor_cores.cl on any device, with its layout and its roundings. */
#define USES_WARPS __local uint8 lefts[ITEMS]; __local uint4 rights[ITEMS]
#define warp_products(sums, a, b, a_pairs, b_pairs) through_memory(sums, (uint8)(a, a_pairs), (uint4)(b, b_pairs), lefts, rights)

static float high_part(float value) { return as_float(as_uint(value) >> 13 << 13); }

static uint bfloat16_pair(float upper, float lower) {
    return (as_uint(upper) + 0x8000) >> 16 << 16 | (as_uint(lower) + 0x8000) >> 16;
}

static float terms(uint4 a, uint4 b) {
    return dot(as_float2(a.xy >> 13 << 13), as_float2(b.xy >> 13 << 13))
         + dot(as_float2(a.zw >> 16 << 16), as_float2(b.zw >> 16 << 16)) + dot(as_float2(a.zw << 16), as_float2(b.zw << 16));
}

static float4 through_memory(float4 sums, uint8 left, uint4 right, __local uint8 *lefts, __local uint4 *rights) {
    const int item = get_local_id(0), first_column = item / 32 * 32 + item % 4 * 8;
    barrier(CLK_LOCAL_MEM_FENCE);
    lefts[item] = left;
    rights[item] = right;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 4; k++) {
        const uint8 a = lefts[item / 4 * 4 + k];
        const uint4 b = rights[first_column + k], next = rights[first_column + 4 + k];
        sums += (float4)(terms(a.even, b), terms(a.even, next), terms(a.odd, b), terms(a.odd, next));
    }
    return sums;
}
