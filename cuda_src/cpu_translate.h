// Translated crops on the CPU. A task is a group of images, whose values for one pixel share cache lines.
#pragma once

#include "cpu_streaming.h"
#include "crop.h"

namespace pm {

constexpr int images_in_group = 64, staged_bytes = 8192;

struct TranslateTable {
    Threads threads;
    Crop crop;
    Axis<4> images;  // The strides of the target, the source and the two offsets.
    i64 target_stride, source_stride, streams;
};

// The words are the target, the source, both offsets, and the fill value.
template <class Source, class Target, class RowOffset, class ColumnOffset, bool ImagesAreFastest, Step S>
void translate(const void* fixed, const char* words) {
    const auto& table = *(const TranslateTable*)fixed;
    const Crop crop = table.crop;
    const Axis<4> images = table.images;
    const i64 source_row = crop.source_width * crop.channels, target_row = crop.target_width * crop.channels;
    const i64 source_stride = table.source_stride, target_stride = table.target_stride;

    table.threads.for_each(pieces(images.extent, images_in_group), [=](i64 task) {
        const i64 first = task * images_in_group, count = smaller(images_in_group, images.extent - first);
        auto* const out = read_word<Stored<Target>*>(words, 0) + first * images.strides[0];
        const auto* const source = read_word<Stored<Source>*>(words, 1) + first * images.strides[1];
        const Source fill = read_word<Stored<Source>>(words, 4);
        i64 top[images_in_group], left[images_in_group];
        for (i64 image = 0; image < count; ++image) {
            top[image] = crop.origin(read_word<RowOffset*>(words, 2)[(first + image) * images.strides[2]]);
            left[image] =
                crop.origin(read_word<ColumnOffset*>(words, 3)[(first + image) * images.strides[3]]);
        }

        if constexpr (ImagesAreFastest) {
            for (i64 row = 0; row < crop.target_width; ++row) {
                for (i64 place = 0; place < target_row; ++place) {
                    for (i64 image = 0; image < count; ++image) {
                        const i64 from_row = top[image] + row, from_place = left[image] * crop.channels + place;
                        const bool inside = (u64)from_row < (u64)crop.source_width && (u64)from_place < (u64)source_row;
                        const i64 from = (from_row * source_row + from_place) * source_stride + image * images.strides[1];
                        const i64 to = (row * target_row + place) * target_stride + image * images.strides[0];
                        out[to] = cast<Target>(inside ? (Source)source[from] : fill);
                    }
                }
            }
        } else {
            alignas(cache_line) Stored<Target> stage[staged_bytes / sizeof(Target)];
            const i64 rows_in_stage = staged_bytes / sizeof(Target) / target_row;
            const bool streams = can_stream && S == Step::unit && table.streams && rows_in_stage > 0;
            const i64 rows_at_once = streams ? rows_in_stage : crop.target_width;
            const auto corner = [&](i64 image) {
                return (top[image] * source_row + left[image] * crop.channels) * source_stride + image * images.strides[1];
            };
            for (i64 image = 0; image < count; ++image) {
                // The places from `begin` to `end` lie inside the source.
                const i64 shift = left[image] * crop.channels;
                const i64 begin = smaller(maximum<i64>(-shift, 0), target_row);
                const i64 end = maximum(smaller(source_row - shift, target_row), begin);
                const i64 to_next = corner(smaller(image + 1, count - 1)) - corner(image);
                for (i64 first_row = 0; first_row < crop.target_width; first_row += rows_at_once) {
                    const i64 rows = smaller(rows_at_once, crop.target_width - first_row);
                    auto* const place_in_out = out + first_row * target_row * target_stride + image * images.strides[0];
                    Run<Stored<Target>, S> to{streams ? stage : place_in_out, target_stride};
                    Run<const Stored<Source>, S> from{source + corner(image) + first_row * source_row * source_stride, source_stride};
                    for (i64 row = first_row; row < first_row + rows; ++row) {
                        const i64 stop = (u64)(top[image] + row) < (u64)crop.source_width ? end : begin;
                        from.prefetch(to_next, target_row + cache_line / sizeof(Source) - 1);
                        for (i64 place = 0; place < begin; ++place) to[place] = cast<Target>(fill);
                        PM_VECTORISE
                        for (i64 place = begin; place < stop; ++place) to[place] = cast<Target>((Source)from[place]);
                        for (i64 place = stop; place < target_row; ++place) to[place] = cast<Target>(fill);
                        to.data += target_row * target_stride;
                        from.data += source_row * source_stride;
                    }
                    if (streams) stream_copy(place_in_out, stage, rows * target_row * sizeof(Target));
                }
            }
            if (streams) finish_streaming();
        }
    });
}

}  // namespace pm
