/* Comes before formulas.h and every kernel. The build defines REAL_BITS, and SIDE, whose square
 * is the size of a work-group. */
#pragma OPENCL FP_CONTRACT OFF
#if REAL_BITS == 64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double4 real4;
#else
typedef float real;
typedef float4 real4;
#endif

#define GROUP (SIDE * SIDE)
#define KERNEL(items) __kernel __attribute__((reqd_work_group_size(items, 1, 1))) void
#define UNROLL _Pragma("unroll")
typedef __global const real *Input;
typedef __global real *Output;

/* The heart of every product: four rows of four sums, for eight values read. */
static inline void add_outer_product(real4 *sums, real4 left, real4 right) {
    sums[0] = fma((real4)left.x, right, sums[0]);
    sums[1] = fma((real4)left.y, right, sums[1]);
    sums[2] = fma((real4)left.z, right, sums[2]);
    sums[3] = fma((real4)left.w, right, sums[3]);
}
