// Elementwise programs on the GPU, for operands that disagree on their fastest axis, as in a transpose.
//
// A block takes a tile of the two axes. Every operand is read along its own fastest axis, and those that are
// turned against the target pass through shared memory.
#pragma once

#include "math/functions.h"
#include "gpu/operands.cuh"

namespace pm {

template <class IndexType, int Rank, int Threads, int Columns, int Rows> struct Tiles {
    using Index = IndexType;
    using Place = Coordinates<Index, Rank>;
    static constexpr int depth = Columns * Rows / Threads;
    i64 count, columns, rows;
    Extents<Rank> tiles;

    template <class T, bool Turned> struct Values {
        T at[depth];
        PM_FN T operator()(int turn, const Place&) const { return at[turn]; }
    };
    template <class Operand> struct Extra {
        const Operand& operand;
        PM_FN auto& operator()(int, const Place& place) const { return operand.at(place); }
    };
    struct Cell { int column, row; };

    PM_FN Place corner(Index tile) const {
        Place place = tiles.locate(tile);
        place.at[0] *= Columns;
        place.at[1] *= Rows;
        return place;
    }

    // The cell of a tile that this thread takes in its turn number `turn`.
    template <bool Turned> static PM_FN Cell cell(int turn) {
        constexpr u32 fast = Turned ? Rows : Columns;
        static_assert(Threads % fast == 0);
        const int along = threadIdx.x % fast, across = threadIdx.x / fast + turn * (Threads / fast);
        return Turned ? Cell{across, along} : Cell{along, across};
    }

    // Moves from a tile's corner to one of its cells, and tells whether that is inside the matrix.
    PM_FN bool move(Place& place, Cell to) const {
        place.at[0] += to.column;
        place.at[1] += to.row;
        return place.at[0] < (Index)columns && place.at[1] < (Index)rows;
    }

    template <class Operand> PM_FN auto load(const Operand& operand, const Place& corner) const {
        if constexpr (Operand::is_extra) {
            return Extra<Operand>{operand};
        } else {
            constexpr bool turned = Operand::access == Access::turned;
            Values<typename Operand::Element, turned> values = {};
            PM_UNROLL
            for (int turn = 0; turn < depth; ++turn) {
                Place place = corner;
                if (move(place, cell<turned>(turn))) values.at[turn] = operand.at(place);
            }
            return values;
        }
    }

    template <class Operand> static PM_FN Extra<Operand> straighten(const Extra<Operand>& extra) {
        return extra;
    }

    template <class T, bool Turned>
    static PM_FN Values<T, false> straighten(const Values<T, Turned>& values) {
        if constexpr (Turned) {
            __shared__ T tile[Rows][Columns + 1];  // The extra column spreads a column over all banks.
            Values<T, false> straight;
            PM_UNROLL
            for (int turn = 0; turn < depth; ++turn) {
                tile[cell<true>(turn).row][cell<true>(turn).column] = values.at[turn];
            }
            __syncthreads();
            PM_UNROLL
            for (int turn = 0; turn < depth; ++turn) {
                straight.at[turn] = tile[cell<false>(turn).row][cell<false>(turn).column];
            }
            __syncthreads();
            return straight;
        } else {
            return values;
        }
    }
};

template <class Program, class T, class Out, class... Straight>
PM_FN void store_tile(const T& tiles, const Out& out, const typename T::Place& corner,
                      const Straight&... in) {
    PM_UNROLL
    for (int turn = 0; turn < T::depth; ++turn) {
        typename T::Place place = corner;
        if (tiles.move(place, T::template cell<false>(turn)))
            out.at(place) = Program::apply(in(turn, place)...);
    }
}

// A step of its own, so that every operand's loads are under way before the first barrier.
template <class Program, class T, class Out, class... Loaded>
PM_FN void finish_tile(const T& tiles, const Out& out, const typename T::Place& corner, const Loaded&... in) {
    store_tile<Program>(tiles, out, corner, T::straighten(in)...);
}

template <class Program, class T, class Out, class... In>
PM_FN void map(const T& tiles, const Out& out, const In&... in) {
    for (i64 tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
        const auto corner = tiles.corner((typename T::Index)tile);
        finish_tile<Program>(tiles, out, corner, tiles.load(in, corner)...);
    }
}

}  // namespace pm
