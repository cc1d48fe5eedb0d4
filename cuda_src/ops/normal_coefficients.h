// Written by tools/derive_normal_coefficients.py: change that script, not this file.
#pragma once

#include "math/prelude.h"

namespace pm::detail {

// atanh(x) = x + x^3 p(z) for z = x^2 up to 0.04, to a relative error of 2^-28.4.
PM_FN f32 atanh_tail(f32 z) {
    f32 p = 0x1.36e836p-3f;
    p = p * z + 0x1.992accp-3f;
    p = p * z + 0x1.5555b4p-2f;
    return p;
}

// sin(pi x / 4) = x p(z) for z = x^2 up to 1, to a relative error of 2^-25.1.
PM_FN f32 octant_sine(f32 z) {
    f32 p = -0x1.2f5a1ep-15f;
    p = p * z + 0x1.466b22p-9f;
    p = p * z + -0x1.4abbecp-4f;
    p = p * z + 0x1.921fb6p-1f;
    return p;
}

// cos(pi x / 4) = 1 + z p(z) for z = x^2 up to 1, to a relative error of 2^-30.9.
PM_FN f32 octant_cosine(f32 z) {
    f32 p = 0x1.d684a8p-19f;
    p = p * z + -0x1.55b7cep-12f;
    p = p * z + 0x1.03c1b8p-6f;
    p = p * z + -0x1.3bd3ccp-2f;
    return p;
}

// atanh(x) = x + x^3 p(z) for z = x^2 up to 0.02944, to a relative error of 2^-59.5.
PM_FN f64 atanh_tail(f64 z) {
    f64 p = 0x1.2f02406044e43p-4;
    p = p * z + 0x1.39a20d4f4522p-4;
    p = p * z + 0x1.74663b9344565p-4;
    p = p * z + 0x1.c71c521a63484p-4;
    p = p * z + 0x1.24924941daf88p-3;
    p = p * z + 0x1.999999997ff67p-3;
    p = p * z + 0x1.5555555555592p-2;
    return p;
}

// sin(pi x / 4) = x p(z) for z = x^2 up to 1, to a relative error of 2^-54.5.
PM_FN f64 octant_sine(f64 z) {
    f64 p = 0x1.e357bd281448bp-38;
    p = p * z + -0x1.e2fe767375cb5p-30;
    p = p * z + 0x1.50782d5e8c48bp-22;
    p = p * z + -0x1.32d2ccdfe8d21p-15;
    p = p * z + 0x1.466bc67754ffbp-9;
    p = p * z + -0x1.4abbce625be09p-4;
    p = p * z + 0x1.921fb54442d18p-1;
    return p;
}

// cos(pi x / 4) = 1 + z p(z) for z = x^2 up to 1, to a relative error of 2^-61.2.
PM_FN f64 octant_cosine(f64 z) {
    f64 p = -0x1.b15c7d0580eb1p-42;
    p = p * z + 0x1.f9c8782498a7fp-34;
    p = p * z + -0x1.a6d1e6f94bdc9p-26;
    p = p * z + 0x1.e1f5067b5447fp-19;
    p = p * z + -0x1.55d3c7e3c301bp-12;
    p = p * z + 0x1.03c1f081b5a66p-6;
    p = p * z + -0x1.3bd3cc9be45dep-2;
    return p;
}

}  // namespace pm::detail
