// One step of a scatter-add. Each is rounded as `np.add.at(table, indices, alpha * values)` rounds it.
#pragma once

#include "math/arithmetic.h"

namespace pm {

template <class TableType, class ValueType, class ProductType, class Sum> struct ScaledAdd {
    using Table = TableType;
    using Value = ValueType;
    using Product = ProductType;

    static PM_FN Table apply(Table total, Value value, Product alpha) {
        return cast<Table>(add((Sum)total, (Sum)multiply(alpha, (Product)value)));
    }
};

}  // namespace pm
