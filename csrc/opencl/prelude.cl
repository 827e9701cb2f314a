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
