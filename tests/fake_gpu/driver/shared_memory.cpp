// Two threads race if they touch the same byte, one of them writes, and no barrier lies between. That is
// found from each byte's history, whether or not the order in which they ran spoilt the answer.
#include "shared_memory.h"

#include <cstdint>
#include <cstring>

#include "devices.h"
#include "scheduler.h"

namespace fake_gpu {
namespace {

// Time moves on at each barrier and never goes back, so old histories need no clearing.
uint64_t now, last_block_barrier, last_warp_barrier[max_block_threads / warp_size];

struct Touch {
    uint64_t time : 48, thread : 16;
};

struct History {
    Touch write;
    // Two readers are enough to show any writer one that is not itself.
    Touch read, read_by_another;
};

struct VariableInUse {
    CUdeviceptr start;
    History* histories;
    bool is_poisoned = false;
    // No access has yet split a piece of this many bytes, so the history of its first byte stands for all.
    size_t grain = 16;

    void halve_grain(size_t bytes) {
        grain /= 2;
        for (size_t i = grain; i < bytes; i += 2 * grain) histories[i] = histories[i - grain];
    }
};

History histories[max_shared_bytes];
size_t bytes_in_use;
auto& variables_in_use = *new std::vector<VariableInUse>;

// A module's entry points have separate allowances, so a variable counts only once a launch uses it.
VariableInUse& use(Span variable) {
    for (VariableInUse& known : variables_in_use)
        if (known.start == variable.start) return known;
    if (bytes_in_use + variable.bytes > max_shared_bytes)
        fail_kernel(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                    format("uses too much shared memory: %zu bytes, where %zu is the limit",
                           bytes_in_use + variable.bytes, max_shared_bytes));
    variables_in_use.push_back({variable.start, histories + bytes_in_use});
    bytes_in_use += variable.bytes;
    return variables_in_use.back();
}

bool is_ordered_after(Touch earlier) {
    if (earlier.time < last_block_barrier || earlier.thread == running.number) return true;
    unsigned warp = running.number / warp_size;
    return earlier.thread / warp_size == warp && earlier.time < last_warp_barrier[warp];
}

[[noreturn]] void report_race(Access access, Touch earlier, Access earlier_access) {
    fail_kernel(CUDA_ERROR_LAUNCH_FAILED,
                format("race on shared memory: no barrier separates its %s from a %s by thread %u",
                       name_of(access), name_of(earlier_access), unsigned(earlier.thread)));
}

inline void record(History& history, Access access) {
    Touch touch = {now, running.number};
    if (!is_ordered_after(history.write)) report_race(access, history.write, Access::write);
    if (access == Access::write) {
        for (Touch read : {history.read, history.read_by_another})
            if (!is_ordered_after(read)) report_race(access, read, Access::read);
        history.write = touch;
    } else {
        (is_ordered_after(history.read) ? history.read : history.read_by_another) = touch;
    }
}

}  // namespace

void begin_shared_launch() {
    variables_in_use.clear();
    bytes_in_use = 0;
}

void begin_shared_block() {
    for (VariableInUse& variable : variables_in_use) variable.is_poisoned = false;
}

void note_block_barrier() { last_block_barrier = ++now; }

void note_warp_barrier(unsigned warp) { last_warp_barrier[warp] = ++now; }

void access_shared(Span variable, Span span, Access access) {
    VariableInUse& in_use = use(variable);
    if (!in_use.is_poisoned) memset((void*)variable.start, poison_byte, variable.bytes);
    in_use.is_poisoned = true;
    const size_t offset = span.start - variable.start;
    while ((offset | span.bytes) & (in_use.grain - 1)) in_use.halve_grain(variable.bytes);
    for (size_t i = 0; i < span.bytes; i += in_use.grain) record(in_use.histories[offset + i], access);
}

}  // namespace fake_gpu
