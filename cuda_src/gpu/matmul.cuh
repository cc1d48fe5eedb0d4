// Products of integer and bool matrices, which cuBLAS does not offer. A block takes one tile of the result.
#pragma once

#include "gpu/common.cuh"

namespace pm {

struct Product {
    i64 rows, columns, inner;
    Strides<2> target, left, right;  // Each has the row stride first.
};

template <class T, int Side>
PM_FN void matmul(const Product& product, Stored<T>* target, const Stored<T>* left, const Stored<T>* right,
                  Word<T> alpha_word, Word<T> beta_word) {
    const T alpha = alpha_word.value, beta = beta_word.value;
    using Place = Coordinates<i64, 2>;
    __shared__ T left_tile[Side][Side + 1];
    __shared__ T right_tile[Side][Side + 1];
    const int y = threadIdx.x / Side, x = threadIdx.x % Side;
    const i64 tiles_across = (product.columns + Side - 1) / Side,
              tiles_down = (product.rows + Side - 1) / Side;

    for (i64 tile = blockIdx.x; tile < tiles_across * tiles_down; tile += gridDim.x) {
        const i64 row = tile / tiles_across * Side + y, column = tile % tiles_across * Side + x;
        T total = 0;
        for (i64 begin = 0; begin < product.inner; begin += Side) {
            const bool in_left = row < product.rows && begin + x < product.inner;
            const bool in_right = begin + y < product.inner && column < product.columns;
            left_tile[y][x] = in_left ? (T)left[product.left.offset(Place{{row, begin + x}})] : T(0);
            right_tile[y][x] = in_right ? (T)right[product.right.offset(Place{{begin + y, column}})] : T(0);
            __syncthreads();
            PM_UNROLL
            for (int step = 0; step < Side; ++step)
                total = add(total, multiply(left_tile[y][step], right_tile[step][x]));
            __syncthreads();
        }
        if (row < product.rows && column < product.columns) {
            Stored<T>& result = target[product.target.offset(Place{{row, column}})];
            result = add(multiply(alpha, total), beta != T(0) ? multiply(beta, (T)result) : T(0));
        }
    }
}

}  // namespace pm
