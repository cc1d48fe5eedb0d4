// A vector's `exp` is one long chain of steps, and a processor looks too few steps ahead to overlap enough such
// chains. It is a tenth to a third faster if four vectors take turns.
#pragma once

#include "cpu/vectors.h"

namespace pm {

template <class T> constexpr int abreast = 4 * (register_bytes > 32 ? register_bytes : 32) / sizeof(T);

// Calls `body` for so many indices from `first` on. Its arithmetic is in `T`.
template <class T, class Body> PM_FN void for_each_abreast(i64 first, const Body& body) {
    // GCC does that only to fill one vector with something a quarter as wide.
    Choose<sizeof(T) == 8, u16, u8> narrow[abreast<T>];
    PM_VECTORISE
    for (int at = 0; at < abreast<T>; ++at) body(first + at), narrow[at] = at;
    asm("" : : "m"(narrow));
}

}  // namespace pm
