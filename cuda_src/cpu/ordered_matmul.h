// Products in the order of ops/products.h. A lane of a register always holds one run's sum, so the order holds at
// any width. Tiles serve matrices, and lines serve vectors and the smallest matrices.
#pragma once

#include "cpu/ordered_lanes.h"
#include "cpu/ordered_lines.h"
#include "cpu/ordered_tiles.h"

namespace pm {

// The words are the target, both factors, alpha, beta, and scratch: each thread's room, and then the parts.
template <class T> void ordered_matmul(const void* fixed, const char* words) {
    const auto& table = *(const OrderedTable*)fixed;
    const i64 rows = table.rows.extent, columns = table.columns.extent, parts = ceil_div(table.inner, table.span);
    const i64 down = ceil_div(rows, table.rows_in_task), across = ceil_div(columns, table.columns_in_task);
    const i64 elements = table.matrices * rows * columns, tiles = table.matrices * down * across;
    char* const rooms = (char*)((read_word<u64>(words, 5) + cache_line - 1) & -cache_line);
    T* const partials = (T*)(rooms + table.threads.count * table.room_bytes);

    // Also gives the place of the task's first result in one part.
    const auto task_of = [&](i64 tile, i64 part, i64& place) {
        const i64 matrix = tile % table.matrices, within = tile / table.matrices;
        const i64 top = within / across * table.rows_in_task, first = within % across * table.columns_in_task;
        Offsets<3> at;
        at.walk(table.stack, table.stack_rank, matrix);
        at.step(table.rows, top), at.step(table.columns, first);
        place = (matrix * rows + top) * columns + first;
        return ProductTask<T>{smaller(table.rows_in_task, rows - top),
                              smaller(table.columns_in_task, columns - first),
                              smaller(table.span, table.inner - part * table.span),
                              read_word<T*>(words, table.left_word) + at.of[1] + part * table.span * table.left_step,
                              read_word<T*>(words, table.right_word) + at.of[2] + part * table.span * table.right_step,
                              read_word<T*>(words, 0) + at.of[0],
                              table.rows.strides[0],
                              table.columns.strides[0],
                              read_word<T>(words, 3),
                              read_word<T>(words, 4)};
    };
    // A matrix times its own transpose. Each term then has a twin across the diagonal, so no bit changes.
    const bool is_symmetric = table.by_tiles && table.matrices * parts == 1 && rows == columns &&
                              read_word<T*>(words, 1) == read_word<T*>(words, 2) && read_word<T>(words, 4) == T(0) &&
                              table.rows.strides[1] == table.columns.strides[2] && table.left_step == table.right_step;
    const auto run = [&](i64 number, char* room) {
        i64 place, part = number / tiles;
        ProductTask<T> task = task_of(number % tiles, part, place);
        if (parts > 1) {
            task.target = partials + part * elements + place;
            task.target_row = columns, task.target_column = 1, task.alpha = T(1), task.beta = T(0);
        }
        if constexpr (is_same<T, f64>) {
            if (table.in_lanes) return multiply_in_lanes(task, table.columns.strides[2]);
        }
        auto* const registers = (Register<T>*)room;
        if (is_symmetric) Tiles<T>::multiply_and_mirror(table, task, place / columns, place % columns, registers);
        else if (table.by_tiles) Tiles<T>::multiply(table, task, registers);
        else if (table.columns.strides[1]) ProductLines<T, false>::multiply(table, task);
        else ProductLines<T, true>::multiply(table, task);
    };
    if (table.by_tiles) {
        // Threads would spend longer on the counter than on a small matrix, so they take several at a time.
        const i64 tasks = tiles * parts, several = ceil_div(tasks, 16 * table.threads.count);
        i64 next = 0;
        table.threads.for_each(smaller(table.threads.count, tasks), [&](i64 worker) {
            for (i64 first; (first = __atomic_fetch_add(&next, several, __ATOMIC_RELAXED)) < tasks;) {
                for (i64 number = first; number < smaller(first + several, tasks); ++number)
                    run(number, rooms + worker * table.room_bytes);
            }
        });
    } else {
        table.threads.for_each(tiles * parts, [&](i64 number) { run(number, nullptr); });
    }

    if (parts == 1) return;
    const i64 in_section = terms_in_run * runs_in_section / table.span;
    table.threads.for_each(tiles, [&](i64 tile) {
        i64 place;
        const ProductTask<T> task = task_of(tile, 0, place);
        for (i64 row = 0; row < task.rows; ++row) {
            T* const first = partials + place + row * columns;
            const auto add_part = [&](i64 to, i64 from) PM_INLINE {
                for (i64 at = 0; at < task.columns; ++at) first[to * elements + at] += first[from * elements + at];
            };
            for (i64 head = 0; head < parts; head += in_section) {
                for (i64 part = head + 1; part < smaller(head + in_section, parts); ++part) add_part(head, part);
                if (head) add_part(0, head);
            }
            task.deliver(row, 1, first, 0);
        }
    });
}

}  // namespace pm
