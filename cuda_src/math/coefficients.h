// Written by tools/derive_coefficients.py: change that script, not this file.
// In the logarithms, u = 2 (m - 1) / (m + 1) and z = u^2.
#pragma once

#include "math/prelude.h"

namespace pm::detail {

template <class T> struct Constants;

template <> struct Constants<f32> {
    static constexpr f32 log2_e = 0x1.715476p+0f;
    static constexpr f32 ln2_high = 0x1.62e43p-1f;
    static constexpr f32 ln2_low = -0x1.05c61p-29f;
    static constexpr f32 least_mantissa = 0x1.555556p-1f;
};

template <> struct Constants<f64> {
    static constexpr f64 log2_e = 0x1.71547652b82fep+0;
    static constexpr f64 ln2_high = 0x1.62e42fefa39efp-1;
    static constexpr f64 ln2_low = 0x1.abc9e3b39803fp-56;
    static constexpr f64 least_mantissa = 0x1.6a09e667f3bcdp-1;
    static constexpr f64 twelfth_high = 0x1.5555555555555p-4;
    static constexpr f64 twelfth_low = 0x1.5555555555555p-58;
};

// e^r = 1 + r + r^2 p(r) for r in [-0.3466, 0.3466], to a relative error of 2^-28.3.
PM_FN f32 exp_tail(f32 r) {
    f32 p = 0x1.6a519p-10f;
    p = fma(p, r, 0x1.12397ep-7f);
    p = fma(p, r, 0x1.5558acp-5f);
    p = fma(p, r, 0x1.555492p-3f);
    p = fma(p, r, 0x1.fffffcp-2f);
    return p;
}

// e^r = 1 + r + r^2 p(r) for r in [-0.3466, 0.3466], to a relative error of 2^-57.9.
PM_FN f64 exp_tail(f64 r) {
    f64 p = 0x1.ad909cf058d21p-26;
    p = fma(p, r, 0x1.28ae063aa9567p-22);
    p = fma(p, r, 0x1.71df1a9b6b1f5p-19);
    p = fma(p, r, 0x1.a0199954eddb9p-16);
    p = fma(p, r, 0x1.a01a012f0cef4p-13);
    p = fma(p, r, 0x1.6c16c1847a796p-10);
    p = fma(p, r, 0x1.1111111126e5fp-7);
    p = fma(p, r, 0x1.55555555506bp-5);
    p = fma(p, r, 0x1.55555555554fdp-3);
    p = fma(p, r, 0x1.000000000000ap-1);
    return p;
}

// log(1 + f) = f - f^2/2 + f^3 p(f) for f in [-0.3333, 0.3333], to a relative error of 2^-27.7.
PM_FN f32 log_tail(f32 f) {
    f32 p = -0x1.080baap-3f;
    p = fma(p, f, 0x1.1e738cp-3f);
    p = fma(p, f, -0x1.f30e9p-4f);
    p = fma(p, f, 0x1.1ed426p-3f);
    p = fma(p, f, -0x1.559de2p-3f);
    p = fma(p, f, 0x1.99d05ep-3f);
    p = fma(p, f, -0x1.fffefp-3f);
    p = fma(p, f, 0x1.555506p-2f);
    return p;
}

// log(m) = u + u^3 p(z) for z in [0, 0.1177], to a relative error of 2^-59.5.
PM_FN f64 log_odd_tail(f64 z) {
    f64 p = 0x1.2f02406044e43p-18;
    p = fma(p, z, 0x1.39a20d4f4522p-16);
    p = fma(p, z, 0x1.74663b9344565p-14);
    p = fma(p, z, 0x1.c71c521a63484p-12);
    p = fma(p, z, 0x1.24924941daf88p-9);
    p = fma(p, z, 0x1.999999997ff67p-7);
    p = fma(p, z, 0x1.5555555555592p-4);
    return p;
}

// log(m) = u + u^3/12 + u^5 p(z) for z in [0, 0.1177], to a relative error of 2^-73.5.
PM_FN f64 precise_log_odd_tail(f64 z) {
    f64 p = 0x1.eab9cbf8c89b5p-23;
    p = fma(p, z, 0x1.de3ee67cc4a62p-21);
    p = fma(p, z, 0x1.112065e6d8a4cp-18);
    p = fma(p, z, 0x1.3b136506498e9p-16);
    p = fma(p, z, 0x1.745d18287cb99p-14);
    p = fma(p, z, 0x1.c71c71c5981d6p-12);
    p = fma(p, z, 0x1.2492492492f48p-9);
    p = fma(p, z, 0x1.9999999999996p-7);
    return p;
}

// log2(m) = u p(z) for z in [0, 0.1177], to a relative error of 2^-37.8.
PM_FN f64 coarse_log2_ratio(f64 z) {
    f64 p = 0x1.5ce7cd49ab261p-11;
    p = fma(p, z, 0x1.a58d8fb661d34p-9);
    p = fma(p, z, 0x1.27777fdaae7e5p-6);
    p = fma(p, z, 0x1.ec709d12e0753p-4);
    p = fma(p, z, 0x1.71547652bede7p+0);
    return p;
}

// 2^r = p(r) for r in [-0.5, 0.5], to a relative error of 2^-34.5.
PM_FN f64 coarse_exp2(f64 r) {
    f64 p = 0x1.fe176c1bd89d7p-17;
    p = fma(p, r, 0x1.446a1e1efd323p-13);
    p = fma(p, r, 0x1.5d8a7096f6e6cp-10);
    p = fma(p, r, 0x1.3b29dc42dd249p-7);
    p = fma(p, r, 0x1.c6b08aaf2857ap-5);
    p = fma(p, r, 0x1.ebfbe0a4bd119p-3);
    p = fma(p, r, 0x1.62e42ff116297p-1);
    p = fma(p, r, 0x1.ffffffffabb9ep-1);
    return p;
}

}  // namespace pm::detail
