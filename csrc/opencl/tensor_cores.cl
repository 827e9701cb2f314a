/* The one primitive that OpenCL C lacks: a warp of 32 work-items adds left (16, 8) @ right (8, 8) to
 * sums (16, 8) on NVIDIA's tensor cores. Of left and of sums, an item holds columns PAIR and PAIR + 1
 * of rows ROW and ROW + 8; of right, rows PAIR and PAIR + 1 of column ROW. */
#define WARP ((int)get_local_id(0) / 32)
#define ROW ((int)get_local_id(0) % 32 / 4)
#define PAIR ((int)get_local_id(0) % 4 * 2)
#define USES_WARPS /* a stand-in for this file declares its local memory here */

INLINED float4 multiply_tf32(float4 sums, float4 left, float2 right) {
    const uint4 a = as_uint4(left);
    const uint2 b = as_uint2(right);
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                     : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(x, y, z, w);
}
