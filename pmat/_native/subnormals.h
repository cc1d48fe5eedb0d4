// Other libraries can make a thread flush subnormal numbers to zero. pmat's arithmetic is bracketed by these
// two, whose twin is `quietly` in pmat/_ir/dtypes.py.
#pragma once

#include <fenv.h>
#include <float.h>

typedef struct {
    int was_flushing;
    fenv_t environment;
} FloatMode;

// A sum shows the mode on any processor, and costs far less than reading the environment.
static inline void stop_flushing(FloatMode* saved) {
    volatile double tiny = DBL_TRUE_MIN;
    saved->was_flushing = tiny + tiny == 0;
    if (saved->was_flushing) {
        fegetenv(&saved->environment);
        fesetenv(FE_DFL_ENV);
    }
}

static inline void restore_mode(const FloatMode* saved) {
    if (saved->was_flushing) fesetenv(&saved->environment);
}
