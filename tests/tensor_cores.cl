/* Stands in for csrc/opencl/tensor_cores.cl on any device: the same layout, and factors cut to TF32. */
#define WARP ((int)get_local_id(0) / 32)
#define ROW ((int)get_local_id(0) % 32 / 4)
#define PAIR ((int)get_local_id(0) % 4 * 2)
#define USES_WARPS __local float4 lefts[ITEMS]; __local float2 rights[ITEMS]
#define multiply_tf32(sums, left, right) through_local_memory(sums, left, right, lefts, rights)

static float4 through_local_memory(float4 sums, float4 left, float2 right, __local float4 *lefts, __local float2 *rights) {
    barrier(CLK_LOCAL_MEM_FENCE);
    lefts[get_local_id(0)] = as_float4(as_uint4(left) >> 13 << 13);
    rights[get_local_id(0)] = as_float2(as_uint2(right) >> 13 << 13);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int pair = 0; pair < 4; pair++) {
        const float4 a = lefts[32 * WARP + 4 * ROW + pair];
        const float2 b = rights[32 * WARP + 4 * PAIR + pair], next = rights[32 * WARP + 4 * (PAIR + 1) + pair];
        sums += (float4)(dot(a.xy, b), dot(a.xy, next), dot(a.zw, b), dot(a.zw, next));
    }
    return sums;
}
