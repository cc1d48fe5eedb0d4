// Calls that differ only in their sizes and their numbers are a family, and share a key.
#pragma once

#include "call_keys.h"

#define FAMILY_PLACES 4096  // It forgets all once half are taken.
#define MOST_SIZES 128

// What a general key leaves out.
struct Sizes {
    npy_int64 values[MOST_SIZES];
    int count;
};

typedef struct {
    npy_uint64 hash, members;  // The second has a bit for each set of sizes that it has met.
    long wait;                 // So many calls must lack a script before it learns again.
    PyObject *words, *held, *scripts;  // The last is a `_Family`. Until it first learns, all are NULL.
    int has_numbers_as_sizes;          // As in `_Family`.
} Family;

static struct {
    Family places[FAMILY_PLACES];
    size_t count;
} families;

// It takes over the references. What it drops may run any code, so that comes last.
static void replace_family(Family* family, Family next) {
    const Family old = *family;
    *family = next;
    Py_XDECREF(old.words);
    Py_XDECREF(old.held);
    Py_XDECREF(old.scripts);
}

static PyObject* forget_families(PyObject* module, PyObject* nothing) {
    for (Family* family = families.places; families.count && family < families.places + FAMILY_PLACES; ++family) {
        families.count -= family->hash != 0;
        replace_family(family, (Family){0});
    }
    Py_RETURN_NONE;
}

// The result is good only until Python runs.
static Family* family_of(const Key* key) {
    if (families.count >= FAMILY_PLACES / 2) Py_DECREF(forget_families(NULL, NULL));
    const npy_uint64 hash = scrambled(key->hash) | 1;
    Family* family = families.places + (hash >> 1) % FAMILY_PLACES;
    while (family->hash && family->hash != hash)
        family = families.places + (family + 1 - families.places) % FAMILY_PLACES;
    families.count += !family->hash;
    family->hash = hash;
    return family;
}

static inline int has_scripts(const Family* family) { return family->scripts && PyList_GET_SIZE(family->scripts); }

// An extent or a stride. Only whether it is 0, 1 or another counts in the key.
static inline npy_uint64 with_size(Key* key, npy_uint64 word, npy_intp size) {
    key->sizes->values[key->sizes->count++] = size;
    return 4 * word + Py_MIN((size_t)size, 2);
}

static inline int has_room_for(const Key* key, Py_ssize_t rank) {
    return rank <= 12 && key->sizes->count + 2 * rank <= MOST_SIZES;  // So that those of one share a word.
}

static int add_layout(Key* key, PyObject* layout) {
    PyObject *shape = SHAPE(layout), *strides = STRIDES(layout);
    const Py_ssize_t rank = PyTuple_GET_SIZE(shape);
    if (!has_room_for(key, rank)) return 0;
    npy_uint64 word = 2 * DTYPE(layout)->type_num;
    word += SLOT(layout, layout_slots.writeable) == Py_True;
    for (Py_ssize_t at = 0; at < 2 * rank; ++at) {
        const Py_ssize_t size = count_in(at < rank ? FIELD(shape, at) : FIELD(strides, at - rank));
        if (size == -1 && PyErr_Occurred()) return PyErr_Clear(), 0;
        word = with_size(key, word, size);
    }
    return add_object(key, BACKEND(layout)) && add_word(key, word << 4 | rank);
}

// Its strides count in elements, as a layout's do.
static int add_array_sizes(Key* key, PyArrayObject* array) {
    const npy_intp size = PyArray_ITEMSIZE(array), rank = PyArray_NDIM(array);
    if (!rank || !size || (npy_uintp)PyArray_DATA(array) % size || !has_room_for(key, rank)) return 0;
    npy_uint64 word = 0;
    for (int axis = 0; axis < rank; ++axis) word = with_size(key, word, PyArray_DIM(array, axis));
    for (int axis = 0; axis < rank; ++axis) {
        if (PyArray_STRIDE(array, axis) % size) return 0;
        word = with_size(key, word, PyArray_STRIDE(array, axis) / size);
    }
    return add_object(key, PyArray_DESCR(array)) && add_word(key, word << 4 | rank);
}

// Only data on the host has general scripts.
static int add_sizes(Key* key, PyObject* matrix) {
    if (PyArray_CheckExact(matrix)) return add_array_sizes(key, (PyArrayObject*)matrix);
    return is_settled(matrix) && PyArray_CheckExact(data_of(matrix)) && add_layout(key, LAYOUT(matrix));
}

// An op's options may also have layouts, named tuples, and records that are equal only to themselves.
static int add_options(Key* key, PyObject* options) {
    if (Py_IS_TYPE(options, interned.type)) return add_layout(key, options);
    if (Py_TYPE(options)->tp_hash == PyBaseObject_Type.tp_hash)
        return add_object(key, Py_TYPE(options)) && add_object(key, options);
    if (!PyTuple_Check(options)) return add_option(key, options);
    int is_read = add_object(key, Py_TYPE(options)) && add_word(key, PyTuple_GET_SIZE(options));
    for (Py_ssize_t at = 0; is_read && at < PyTuple_GET_SIZE(options); ++at)
        is_read = add_options(key, FIELD(options, at));
    return is_read;
}

// Notes a call in its family, and gives about how many different sizes that has met. `other` tells calls apart too.
static int meet(Family* family, const Key* key, int counts_integers, npy_uint64 other) {
    npy_uint64 hash = other;
    for (int at = 0; at < key->sizes->count; ++at) hash = mixed(hash, key->sizes->values[at]);
    for (int at = 0, bit = 0; counts_integers && at < key->number_count; ++at) {
        if (is_integer(key->numbers[at])) hash = mixed(hash, key->bits[bit]);
        bit += 1 + PyComplex_Check(key->numbers[at]);
    }
    return __builtin_popcountll(family->members |= (npy_uint64)1 << (scrambled(hash) & 63));
}
