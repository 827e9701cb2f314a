/* exp, tanh and the sigmoid on whole vectors: a libm call for each value would cost more than
 * the matrix products. */
#ifndef PYNN_VECTOR_MATH_H
#define PYNN_VECTOR_MATH_H
#include "formulas.h"
#include "vector.h"

#define VEC(x) vsplat((real)(x))

INLINE vec vclamp(vec x, real limit) { return vmin(vsplat(limit), vmax(vsplat(-limit), x)); }

/* Returns q and sets `power` so that exp(x) = power * (1 + q). */
INLINE vec vexp_parts(vec x, vec *power) {
    static const real inverse_factorial[] = {
        1, 1, (real)(1. / 2), (real)(1. / 6), (real)(1. / 24), (real)(1. / 120), (real)(1. / 720),
        (real)(1. / 5040), (real)(1. / 40320), (real)(1. / 362880), (real)(1. / 3628800),
        (real)(1. / 39916800), (real)(1. / 479001600)};
    /* Adding this rounds to a whole number and leaves the biased exponent in the low bits. */
    const vec rounder = VEC(PICK(12582912. + 127, 6755399441055744. + 1023));
    x = vclamp(x, PICK(87, 708));
    vec shifted = vfma(x, VEC(1.4426950408889634), rounder), whole = vsub(shifted, rounder);
    /* ln 2 in two pieces, the first short enough that its product is exact. */
    vec rest = vfnma(whole, VEC(0.693359375), x);
    rest = vfnma(whole, VEC(-2.1219444005469058e-4), rest);
    vec series = vsplat(inverse_factorial[PICK(6, 12)]);
    UNROLL for (int k = PICK(5, 11); k > 0; k--)
        series = vfma(series, rest, vsplat(inverse_factorial[k]));
    *power = vto_exponent(shifted);
    return vmul(series, rest);
}

INLINE vec vexp(vec x) {
    vec power, q = vexp_parts(x, &power);
    return vfma(power, q, power);
}

/* Keeps its relative accuracy far into the lower tail, as probabilities and swish need. */
INLINE vec vsigmoid(vec x) { return vdiv(VEC(1), vadd(VEC(1), vexp(vsub(VEC(0), x)))); }

#if REAL_BITS == 32
/* `height` * tanh(`slope` * x) / x; both are powers of two that fold into the coefficients. */
INLINE vec vtanh_ratio(vec x, real slope, real height) {
    const real s = slope * slope, h = height * slope;
    vec square = vmul(x, x);
    vec p = vfma(square, VEC(h * s * s * s * s * TANH_P4), VEC(h * s * s * s * TANH_P3));
    vec q = vfma(square, VEC(s * s * s * s * TANH_Q4), VEC(s * s * s * TANH_Q3));
    p = vfma(p, square, VEC(h * s * s * TANH_P2));
    q = vfma(q, square, VEC(s * s * TANH_Q2));
    p = vfma(p, square, VEC(h * s * TANH_P1));
    q = vfma(q, square, VEC(s * TANH_Q1));
    return vdiv(vfma(p, square, VEC(h)), vfma(q, square, VEC(1)));
}
INLINE vec vtanh(vec x) {
    x = vclamp(x, TANH_LIMIT);
    return vmul(x, vtanh_ratio(x, 1, 1));
}
/* The sigmoid to an absolute 2e-7, which is all that a gate needs, with a shorter latency. */
INLINE vec vgate(vec x) {
    x = vclamp(x, 2 * TANH_LIMIT);
    return vfma(x, vtanh_ratio(x, 0.5f, 0.5f), VEC(0.5));
}
#else
INLINE vec vtanh(vec x) {
    vec power, q = vexp_parts(vadd(x, x), &power);
    vec grown = vfma(power, q, vsub(power, VEC(1))); /* exp(2x) - 1, with no cancellation */
    return vdiv(grown, vadd(grown, VEC(2)));
}
INLINE vec vgate(vec x) { return vsigmoid(x); }
#endif
#endif
