// Two kernels, which are called as those of cuda_src/cpu/common.h are. They follow tables that Python made.
#pragma once

#include "module.h"
#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

typedef void (*Kernel)(const void* table, const void* words);
typedef void (*Parallel)(void (*run)(void*, npy_int64, npy_int64), void* context, npy_int64 count, npy_int64 threads);

// A list of kernels, run on each of some blocks: pmat/backends/_numpy/sequences.py.
typedef struct { npy_intp base, offset, step; } Word;  // `base` counts 0, the room, and then the arguments.

typedef struct {
    Kernel kernel;  // NULL ends the list.
    npy_intp bytes, count;
    Word words[];  // The kernel's table follows them.
} Entry;

typedef struct {
    Parallel parallel;
    npy_intp threads, arguments, room_bytes;
    npy_intp first, end, last, last_list;  // The block `last` has a list of its own, that many bytes on.
    npy_intp seam_list;                    // If not 0, a list for each two neighbours among the other blocks.
    char lists[];
} Sequence;

typedef struct {
    const Sequence* table;
    const npy_uint64* arguments;
    npy_intp next;
    char* is_half_ready;  // For the seam before each block.
} Progress;

static void run_list(const char* list, const npy_uint64* bases, npy_intp block) {
    for (const Entry* entry; (entry = (const Entry*)list)->kernel; list += entry->bytes) {
        npy_uint64 words[entry->count];
        for (npy_intp at = 0; at < entry->count; ++at) {
            const Word word = entry->words[at];
            words[at] = bases[word.base] + word.offset + block * word.step;
        }
        entry->kernel(entry->words + entry->count, words);
    }
}

// Neighbours suit one thread, since the processor fetches beyond a block's end. So long runs of blocks come first, and
// short ones last, for all threads to end together.
static int claim(Progress* progress, npy_intp* first, npy_intp* end) {
    const npy_intp last = progress->table->end - 1, shares = 2 * progress->table->threads;
    for (*first = __atomic_load_n(&progress->next, __ATOMIC_RELAXED); *first <= last;) {
        *end = *first + (last - *first) / shares + 1;
        if (__atomic_compare_exchange_n(&progress->next, first, *end, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return 1;
    }
    return 0;
}

static void take_blocks(void* context, npy_int64 thread, npy_int64 end) {
    Progress* progress = context;
    const Sequence* table = progress->table;
    npy_uint64 bases[2 + table->arguments];
    bases[0] = 0;
    bases[1] = ((progress->arguments[table->arguments] + 63) & -64) + thread * table->room_bytes;
    memcpy(bases + 2, progress->arguments, table->arguments * sizeof *bases);
    for (npy_intp block = 0, claimed = 0; block < claimed || claim(progress, &block, &claimed); ++block) {
        run_list(table->lists + (block == table->last ? table->last_list : 0), bases, block);
        // A seam falls to whichever thread ends the second of its blocks, so none waits.
        for (npy_intp after = block; table->seam_list && block != table->last && after <= block + 1; ++after) {
            if (__atomic_exchange_n(progress->is_half_ready + (after - table->first), 1, __ATOMIC_ACQ_REL))
                run_list(table->lists + table->seam_list, bases, after - 1);
        }
    }
}

static void sequence(const void* fixed, const void* words) {
    const Sequence* table = fixed;
    char is_half_ready[table->seam_list ? table->end - table->first + 1 : 1];
    if (table->seam_list) memset(is_half_ready, 0, sizeof is_half_ready);
    is_half_ready[0] = table->first > 0;  // An earlier launch took the blocks before `first`.
    Progress progress = {table, words, table->first, is_half_ready};
    if (table->threads > 1) table->parallel(take_blocks, &progress, table->threads, table->threads);
    else take_blocks(&progress, 0, 1);
}

// `np.matmul`, by the loop that NumPy would call: pmat/backends/_numpy/products.py.
typedef struct {
    PyUFuncGenericFunction loop;
    void* data;
    npy_intp dimensions[4], steps[9], calls, rank;
    struct { npy_intp extent, steps[3]; } outer[];  // The axes of the stack that the loop does not walk.
} Product;

static void matmul(const void* fixed, const void* words) {
    const Product* table = fixed;
    char* const* given = words;
    for (npy_intp call = 0; call < table->calls; ++call) {
        char* data[] = {given[1], given[2], given[0]};
        for (npy_intp axis = 0, rest = call; axis < table->rank; rest /= table->outer[axis++].extent) {
            for (int each = 0; each < 3; ++each)
                data[each] += rest % table->outer[axis].extent * table->outer[axis].steps[each];
        }
        table->loop(data, table->dimensions, table->steps, table->data);
    }
}

// inner_loop(ufunc, place among its `types`) gives the loop's address and that of its data.
static PyObject* inner_loop(PyObject* module, PyObject* arguments) {
    PyUFuncObject* ufunc;
    int place;
    if (!PyArg_ParseTuple(arguments, "Oi", &ufunc, &place)) return NULL;
    return Py_BuildValue("nn", (npy_intp)ufunc->functions[place], ufunc->data ? (npy_intp)ufunc->data[place] : 0);
}

static int add_kernels(PyObject* module) {
    return PyModule_AddIntConstant(module, "SEQUENCE", (npy_intp)sequence) < 0
               ? -1
               : PyModule_AddIntConstant(module, "MATMUL", (npy_intp)matmul);
}
