// Scatter-add on the CPU. Each element of the table belongs to one task, which meets the indices in order.
#pragma once

#include "cpu/common.h"
#include "ops/scatter.h"

namespace pm {

// A slice is what one index picks from the table.
struct ScatterTable {
    Threads threads;
    const i64* thread_limit;  // `limit` in pmat/_process/threads.py.
    i64 slices, slice_stride;
    Axis<2> in_slice;    // The strides of the table and the values.
    Axis<2> indices[2];  // The strides of the indices and the values. The first axis is the faster.
};

// The words are the table, the indices, the values and alpha.
template <class Add, class Index, bool SlicesLieTogether, Step S>
void scatter(const void* fixed, const char* words) {
    const ScatterTable plan = *(const ScatterTable*)fixed;
    auto* const table = read_word<Stored<typename Add::Table>*>(words, 0);
    const Index* const indices = read_word<Index*>(words, 1);
    auto* const values = read_word<Stored<typename Add::Value>*>(words, 2);
    const typename Add::Product alpha = read_word<Stored<typename Add::Product>>(words, 3);

    const auto for_each_index = [=](auto visit) {
        for (i64 outer = 0; outer < plan.indices[1].extent; ++outer) {
            Offsets<2> at;
            at.step(plan.indices[1], outer);
            for (i64 left = plan.indices[0].extent; left > 0; --left, at.step(plan.indices[0], 1)) {
                visit(wrap_index(indices[at.of[0]], plan.slices), at.of[1]);
            }
        }
    };

    if constexpr (SlicesLieTogether) {
        // Every task reads all the indices, so there are no more tasks than threads.
        const u64 tasks = smaller(plan.threads.count, *plan.thread_limit);
        plan.threads.for_each(tasks, [=](i64 task) {
            // Slices lie far apart, so each update is fetched while the few before it are being added.
            struct Update {
                Run<Stored<typename Add::Table>, S> to;
                Run<Stored<typename Add::Value>, S> from;
            };
            constexpr i64 ahead = 8, most_fetched = 256;
            Update waiting[ahead];
            i64 count = 0;
            const auto add = [=](const Update update) {
                PM_VECTORISE
                for (i64 place = 0; place < plan.in_slice.extent; ++place) {
                    update.to[place] = Add::apply(update.to[place], update.from[place], alpha);
                }
            };
            for_each_index([&](i64 slice, i64 offset) {
                // Hashed, so that no pattern of indices leaves one task with all the work.
                if (((u64)slice * 0x9e3779b97f4a7c15 >> 32) * tasks >> 32 != (u64)task) return;
                Update& update = waiting[count % ahead];
                if (count++ >= ahead) add(update);
                update = {{table + slice * plan.slice_stride, plan.in_slice.strides[0]},
                          {values + offset, plan.in_slice.strides[1]}};
                update.to.prefetch(0, smaller(plan.in_slice.extent, most_fetched));
                update.from.prefetch(0, smaller(plan.in_slice.extent, most_fetched));
            });
            for (i64 next = maximum<i64>(count - ahead, 0); next < count; ++next) add(waiting[next % ahead]);
        });
    } else {
        plan.threads.for_each(plan.in_slice.extent, [=](i64 place) {
            for_each_index([=](i64 slice, i64 offset) {
                auto& total = table[slice * plan.slice_stride + place * plan.in_slice.strides[0]];
                total = Add::apply(total, values[offset + place * plan.in_slice.strides[1]], alpha);
            });
        });
    }
}

}  // namespace pm
