// Written by tools/derive_gamma_coefficients.py: change that script, not this file.
#pragma once

#include "math/prelude.h"

namespace pm::detail {

constexpr int least_stirling = 8;
constexpr f64 slope_at_two_high = 0x1.b0ee6072093cep-2;
constexpr f64 slope_at_two_low = 0x1.6cb90701fbfabp-58;
constexpr f64 log_root_two_pi_high = 0x1.d67f1c864beb5p-1;
constexpr f64 log_root_two_pi_low = -0x1.65b5a1b7ff5dfp-55;

// gamma(2 + f) = exp(slope f + f^2 p(f)) for f in [-0.5, 0.5], to a relative error of 2^-60.4.
PM_FN f64 log_gamma_tail(f64 f) {
    f64 p = -0x1.241376aca9f4bp-23;
    p = fma(p, f, 0x1.2d35451425628p-22);
    p = fma(p, f, -0x1.cbd6af0ad3c82p-22);
    p = fma(p, f, 0x1.ece205b1e22eap-21);
    p = fma(p, f, -0x1.129857c0ae0b5p-19);
    p = fma(p, f, 0x1.26507af97d946p-18);
    p = fma(p, f, -0x1.3cb1a978e2b8dp-17);
    p = fma(p, f, 0x1.5805dacba19fbp-16);
    p = fma(p, f, -0x1.78deadecda2a8p-15);
    p = fma(p, f, 0x1.a127e64664988p-14);
    p = fma(p, f, -0x1.d3fd4b00a6fbdp-13);
    p = fma(p, f, 0x1.0b36af1b7d5e8p-11);
    p = fma(p, f, -0x1.38ac5c2ddf6f7p-10);
    p = fma(p, f, 0x1.7add6eaea5332p-9);
    p = fma(p, f, -0x1.e404fc218ce9dp-8);
    p = fma(p, f, 0x1.51322ac7d7c7ep-6);
    p = fma(p, f, -0x1.13e001a55760bp-4);
    p = fma(p, f, 0x1.4a34cc4a60fa7p-2);
    return p;
}

// gamma(a) / Stirling's = exp(p(z) / a), z = 1/a^2, for z in [0, 0.01562], to a relative error of 2^-60.6.
PM_FN f64 stirling_tail(f64 z) {
    f64 p = 0x1.467a33de8e1e7p-8;
    p = fma(p, z, -0x1.ee6d73d350c9ap-10);
    p = fma(p, z, 0x1.b920e980979cep-11);
    p = fma(p, z, -0x1.38133217acfp-11);
    p = fma(p, z, 0x1.a01a015de178ap-11);
    p = fma(p, z, -0x1.6c16c16c109a4p-9);
    p = fma(p, z, 0x1.5555555555555p-4);
    return p;
}

}  // namespace pm::detail
