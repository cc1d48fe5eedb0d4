// What both correlation kernels are told. Each adds a result's products in the C order of the weights, and
// multiplies the padding's zeros like any other value, so neither the layout nor the backend changes a bit.
#pragma once

#include "math/arithmetic.h"

namespace pm {

// A quantity for each axis of the image. Neighbouring lanes or threads run along the fast one.
template <class T> struct BySpeed { T fast, slow; };

struct Correlation {
    BySpeed<i64> extents, target_strides, source_strides;
    i64 rows, columns, row_stride, column_stride;  // Of the weights.
    i64 fast_axis;

    template <class T> PM_FN BySpeed<T> by_speed(T row, T column) const {
        return {fast_axis ? column : row, fast_axis ? row : column};
    }
};

}  // namespace pm
