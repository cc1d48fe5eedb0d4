// Elementwise programs on the CPU. A task is one tile of the two fastest axes, in one layer or more, walked by rows.
#pragma once

#include "cpu/abreast.h"
#include "cpu/streaming.h"
#include "cpu/x86.h"

namespace pm {

template <int Operands> struct MapTable {
    Threads threads;
    i64 tile_columns, tile_rows, tile_layers, layers, tasks, rank, streams;
    Axis<Operands> axes[];
};

template <class T> struct Constant {
    T value;
    PM_FN T operator[](i64) const { return value; }
    PM_FN void prefetch(i64, i64) const {}
};

template <Step S> struct Counter {
    i64 first, stride;
    PM_FN i64 operator[](i64 index) const { return first + steps<S>(index, stride); }
    PM_FN void prefetch(i64, i64) const {}
};

// The kinds of operand. Each turns its word into something that can be indexed along one row.
template <int Slot, class T, Step S> struct Array {
    static constexpr int slot = Slot;
    static PM_FN auto row(const char* words, i64 offset, i64 stride) {
        Stored<T>* first = read_word<Stored<T>*>(words, Slot) + offset;
        if constexpr (S == Step::none) return Constant<Stored<T>>{*first};
        else return Run<Stored<T>, S>{first, stride};
    }
};

template <int Slot, class T> struct Scalar {
    static constexpr int slot = Slot;
    static PM_FN auto row(const char* words, i64, i64) {
        return Constant<Stored<T>>{read_word<Stored<T>>(words, Slot)};
    }
};

template <int Slot, Step S> struct Positions {
    static constexpr int slot = Slot;
    static PM_FN Counter<S> row(const char*, i64 offset, i64 stride) { return {offset, stride}; }
};

// The bytes in an element of a row that vectors load whole. It is 0 for a constant, and negative for the rest.
template <class Row> constexpr int width_of = -1;
template <class T> constexpr int width_of<Constant<T>> = 0;
template <class T> constexpr int width_of<Run<T, Step::unit>> = sizeof(T);

// Writes the results for `count` elements from `first` on to the start of `to`.
template <class Program> struct Loop {
    template <class Out, class... In> static PM_FN void run(i64 first, i64 count, const Out to, const In... in) {
        constexpr int width = (0 | ... | width_of<In>);
        constexpr bool gives_flags = is_same<decltype(Program::apply(in[0]...)), bool> && width_of<Out> == 1;
        i64 index = 0;
        if constexpr (packed_flags && gives_flags && (width == 4 || width == 8)) {
            for (; index + packed_flags <= count; index += packed_flags) {
                Choose<width == 4, i32, i64> masks[packed_flags];
                PM_VECTORISE
                for (int lane = 0; lane < packed_flags; ++lane)
                    masks[lane] = Program::apply(in[first + index + lane]...) ? -1 : 0;
                pack_flags(&to[index], masks);
            }
        }
        PM_VECTORISE
        for (; index < count; ++index) to[index] = Program::apply(in[first + index]...);
    }
};

// A costly program on long rows. It fetches ahead, so that the arithmetic hides the wait.
#ifdef __clang__
template <class Program> using Abreast = Program;  // Its vectors do not take turns, so a second loop only costs.
#else
template <class Program> struct Abreast;

template <class Program> struct Loop<Abreast<Program>> {
    template <class T, Step S, class... In>
    static PM_FN void run(i64 first, i64 count, const Run<T, S> to, const In... in) {
        constexpr i64 ahead = 1024 / sizeof(T);
        i64 done = 0;
        for (; done + abreast<T> <= count; done += abreast<T>) {
            to.prefetch(done + ahead, abreast<T>), (in.prefetch(first + done + ahead, abreast<T>), ...);
            for_each_abreast<T>(done, [&](i64 index) PM_INLINE { to[index] = Program::apply(in[first + index]...); });
        }
        Loop<Program>::run(first + done, count - done, Run<T, S>{&to[done], to.stride}, in...);
    }
};
#endif

template <class Program, class T, Step S, class... In>
PM_FN void map_row(i64 count, bool streams, const Run<T, S> out, const In... in) {
    constexpr i64 staged = 512 / sizeof(T);
    alignas(cache_line) T stage[staged];
    streams = streams && can_stream && S == Step::unit;
    // Only whole cache lines are streamed. One loop serves all cases, because compiling it is the slow part.
    for (i64 done = 0, length = count;;) {
        Run<T, S> to{&out[done], out.stride};
        if (__builtin_expect(streams, false)) {
            const i64 to_boundary = (-(u64)to.data % cache_line) / sizeof(T);
            length = smaller(count - done, to_boundary ? to_boundary : staged);
            if (length == staged) to.data = stage;
            (in.prefetch(done + 4 * staged, staged), ...);
        }
        Loop<Program>::run(done, length, to, in...);
        if (__builtin_expect(!streams, true)) return;
        if (length == staged) stream_lines(&out[done], stage, sizeof stage);
        if ((done += length) == count) return;
    }
}

template <class Program, class... Operand> void map(const void* fixed, const char* given) {
    constexpr int operands = sizeof...(Operand);
    const auto& table = *(const MapTable<operands>*)fixed;

    table.threads.for_each(table.tasks, [&](i64 task) {
        // Copies, or each row would wait to read them again, since a store into the target might have changed them.
        const Axis<operands> columns = table.axes[0], rows = table.axes[1];
        const u64 words[] = {read_word<u64>(given, Operand::slot)...};
        // What is updated in place has been read into the cache anyway.
        const bool streams = table.streams && ((words[Operand::slot] == words[0]) + ...) == 1;

        const i64 tiles_across = ceil_div(columns.extent, table.tile_columns);
        const i64 tiles_down = ceil_div(rows.extent, table.tile_rows);
        const i64 column = task % tiles_across * table.tile_columns;
        const i64 row = task / tiles_across % tiles_down * table.tile_rows;
        const i64 width = smaller(table.tile_columns, columns.extent - column);
        const i64 height = smaller(table.tile_rows, rows.extent - row);
        const i64 first_layer = task / tiles_across / tiles_down * table.tile_layers;
        const i64 end = smaller(first_layer + table.tile_layers, table.layers);
        Offsets<operands> corner;
        corner.step(columns, column);
        corner.step(rows, row);
        for (i64 layer = first_layer; layer < end; ++layer) {
            auto at = corner;
            at.walk(table.axes + 2, table.rank - 2, layer);
            for (i64 left = height; left > 0; --left, at.step(rows, 1)) {
                map_row<Program>(
                    width, streams,
                    Operand::row((const char*)words, at.of[Operand::slot], columns.strides[Operand::slot])...);
            }
        }
        if (streams) finish_streaming();
    });
}

}  // namespace pm
