// The kinds of operand that an elementwise kernel takes.
#pragma once

#include "gpu/common.cuh"

namespace pm {

// How the elements of one pack lie in an array.
enum class Access {
    flat,        // Dense in the order of the walk, so coordinates are not needed.
    row,         // Side by side, in rows that all start on a pack boundary.
    fixed,       // All one element: the array is broadcast along the fastest axis.
    each,        // Anywhere.
    transposed,  // Side by side along the second axis. The tiled kernel reads them that way.
};

// `Extra` marks an output other than the target, which the program assigns through a reference.
template <class T, Access A, int Rank, bool Extra = false> struct Array {
    using Element = Stored<T>;
    static constexpr Access access = A;
    static constexpr bool is_extra = Extra;
    Element* data;
    Strides<Rank> strides;

    template <class Index> PM_FN Element& at(const Coordinates<Index, Rank>& place) const {
        return data[strides.offset(place)];
    }
};

template <class T> struct Scalar {
    using Element = Stored<T>;
    static constexpr Access access = Access::fixed;
    static constexpr bool is_extra = false;
    Word<T> word;

    template <class Place> PM_FN Element at(const Place&) const { return word.value; }
};

template <int Rank> struct Positions {
    using Element = i64;
    static constexpr Access access = Access::each;
    static constexpr bool is_extra = false;
    i64 unused;
    Strides<Rank> strides;

    template <class Place> PM_FN i64 at(const Place& place) const { return strides.offset(place); }
};

}  // namespace pm
