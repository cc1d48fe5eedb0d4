// Sorts by the function that NumPy would call, on pmat's threads: `_sort_values` and `_sort_indices` of
// pmat/backends/_numpy/sorting.py.
#pragma once

#include "kernels.h"

typedef struct { npy_intp extent, strides[2]; } SortAxis;  // In elements, of the source and the target.

typedef struct {
    Parallel parallel;
    void* workspace;
    npy_intp threads;
    PyArray_SortFunc* sort;
    npy_intp itemsize, kind, gives_indices, descending, lines, tasks, scratch_bytes, rank;  // The scratch is one task's.
    SortAxis along, kept[];
} SortTable;

typedef struct {
    const SortTable* table;
    char *out, *source, *scratch;
} SortCall;

static void copy_line(char* to, npy_intp to_step, const char* from, npy_intp from_step, npy_intp count, npy_intp size) {
    if (to_step == 1 && from_step == 1) {
        if (to != from) memcpy(to, from, count * size);
        return;
    }
#pragma GCC unroll 4
    for (; count > 0; --count, to += to_step * size, from += from_step * size) {
        if (size == 8) memcpy(to, from, 8);
        else if (size == 4) memcpy(to, from, 4);
        else memcpy(to, from, 2);
    }
}

// It may also say so of a tiny negative double, since it looks only at the word with the sign.
static int has_negative_zero(const char* line, npy_intp count, npy_intp size) {
    typedef npy_int32 Words __attribute__((vector_size(16), aligned(4), may_alias));
    const Words* const last = (const Words*)(line + count * size) - 1;
    Words hits = *last == NPY_MIN_INT32;
#pragma GCC unroll 4
    for (const Words* words = (const Words*)line; words < last; ++words) hits |= *words == NPY_MIN_INT32;
    return size == 8 ? hits[PY_LITTLE_ENDIAN] | hits[2 + PY_LITTLE_ENDIAN] : hits[0] | hits[1] | hits[2] | hits[3];
}

static inline double float_at(const char* line, npy_intp place, npy_intp size) {
    return size == 8 ? ((const double*)line)[place] : ((const float*)line)[place];
}

static inline void swap_floats(char* line, npy_intp a, npy_intp b, npy_intp size) {
    char held[8];
    copy_line(held, 0, line + a * size, 0, 1, size);
    copy_line(line + a * size, 0, line + b * size, 0, a != b, size);
    copy_line(line + b * size, 0, held, 0, 1, size);
}

// Only zeros tie and can be told apart. They wait at the end in their order, and then pass the greater values.
static void sort_around_zeros(PyArray_SortFunc* sort, char* line, npy_intp count, npy_intp size) {
    npy_intp others = count, negative = 0;
    for (npy_intp place = count - 1; place >= 0; --place) {
        if (float_at(line, place, size) == 0) swap_floats(line, place, --others, size);
    }
    for (npy_intp place = 0; place < others; ++place) negative += float_at(line, place, size) < 0;
    sort(line, others, NULL);
    const npy_intp reversed[][2] = {{negative, others}, {others, count}, {negative, count}};
    for (int turn = 0; turn < 3; ++turn) {
        for (npy_intp low = reversed[turn][0], high = reversed[turn][1] - 1; low < high; ++low, --high)
            swap_floats(line, low, high, size);
    }
}

// Writes integers that are in the order of the values, and tie where those do. NaN comes last either way.
// It also numbers the places, which may overwrite the values, and says whether that is their order.
INLINE int find_keys(npy_uint64* keys, npy_uint64* order, const char* line, const SortTable* table, npy_intp size) {
    const npy_uint64 sign = (npy_uint64)1 << 63, infinity = (npy_uint64)(size == 8 ? 0x7FF0 : 0x7F80) << 48;
    const npy_uint64 flipped = -table->descending ^ (table->kind == 'u' ? 0 : sign);
    const npy_intp count = table->along.extent, step = table->along.strides[0] * size, is_float = table->kind == 'f';
    npy_uint64 key = 0, falls = 0;
    for (npy_intp place = 0; place < count; ++place, line += step) {
        const npy_uint64 bits = size == 8 ? *(const npy_uint64*)line : (npy_uint64)*(const npy_uint32*)line << 32;
        const npy_uint64 magnitude = bits & ~sign, negative = -(bits >> 63), last = key;
        if (is_float) key = magnitude > infinity ? NPY_MAX_UINT64 : ((magnitude ^ negative) - negative) ^ flipped;
        else key = bits ^ flipped;
        keys[place] = key, order[place] = place, falls += key < last;
    }
    return !falls;
}

// Orders ascending indices by their keys, stably. It sorts words with the leading bits of a key above its index.
static void sort_indices(PyArray_SortFunc* sort, const npy_uint64* keys, npy_uint64* order, npy_intp count) {
    npy_uint64 least = keys[*order], most = least;
    for (npy_intp place = 1; place < count; ++place)
        least = Py_MIN(least, keys[order[place]]), most = Py_MAX(most, keys[order[place]]);
    if (least == most) return;
    const int index_bits = 64 - __builtin_clzll(order[count - 1]);
    const int lost_bits = Py_MAX(index_bits - __builtin_clzll(most - least), 0);
    for (npy_intp place = 0; place < count; ++place) order[place] |= (keys[order[place]] - least) >> lost_bits << index_bits;
    sort(order, count, NULL);
    const npy_uint64 mask = ((npy_uint64)1 << index_bits) - 1;
    for (npy_intp first = 0, place = 0; place < count; ++place) {
        const int ends_a_run = !lost_bits || place + 1 == count || (order[place] ^ order[place + 1]) > mask;
        order[place] &= mask;
        if (ends_a_run && place > first) sort_indices(sort, keys, order + first, place + 1 - first);
        if (ends_a_run) first = place + 1;
    }
}

static void sort_tasks(void* context, npy_int64 begin, npy_int64 end) {
    const SortCall* call = context;
    const SortTable* table = call->table;
    const SortAxis along = table->along;
    const npy_intp size = table->itemsize, out_size = table->gives_indices ? 8 : size;
    const npy_intp share = (table->lines + table->tasks - 1) / table->tasks;
    char* const scratch = call->scratch + begin * table->scratch_bytes;
    for (npy_intp number = begin * share; number < Py_MIN(end * share, table->lines); ++number) {
        char *source = call->source, *out = call->out;
        for (npy_intp axis = 0, rest = number; axis < table->rank; rest /= table->kept[axis++].extent) {
            source += rest % table->kept[axis].extent * table->kept[axis].strides[0] * size;
            out += rest % table->kept[axis].extent * table->kept[axis].strides[1] * out_size;
        }
        char* const line = along.strides[1] == 1 ? out : scratch;
        if (table->gives_indices) {
            npy_uint64 *order = (npy_uint64*)line, *keys = (npy_uint64*)(scratch + table->scratch_bytes) - along.extent;
            if (!(size == 8 ? find_keys(keys, order, source, table, 8) : find_keys(keys, order, source, table, 4)))
                sort_indices(table->sort, keys, order, along.extent);
        } else {
            copy_line(line, 1, source, along.strides[0], along.extent, size);
            if (table->kind == 'f' && has_negative_zero(line, along.extent, size))
                sort_around_zeros(table->sort, line, along.extent, size);
            else table->sort(line, along.extent, NULL);
        }
        copy_line(out, along.strides[1], line, 1, along.extent, out_size);
    }
}

// A kernel. Its words are the target, the source, and each task's scratch: a line unless the target's are dense, and
// for indices one of keys. A line of floats has at least 16 bytes.
static void sort_lines(const void* fixed, const void* words) {
    const SortTable* table = fixed;
    char* const* given = words;
    SortCall call = {table, given[0], given[1], given[2]};
    table->parallel(sort_tasks, &call, table->tasks, table->threads);
}

// The address of NumPy's unstable sort for a dtype, or 0.
static PyObject* sort_function(PyObject* module, PyObject* dtype) {
    if (!PyArray_DescrCheck(dtype)) return PyErr_BadArgument(), NULL;
    return PyLong_FromSsize_t((npy_intp)PyDataType_GetArrFuncs((PyArray_Descr*)dtype)->sort[NPY_QUICKSORT]);
}
