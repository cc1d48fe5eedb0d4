// A subscript's part of a key. It counts by the layout of its view, and each call brings the view's offset.
#pragma once

#include "call_keys.h"

INLINE int read_integer(PyObject* value, Py_ssize_t* integer) {
    if (!is_integer(value)) return 0;
    *integer = PyLong_CheckExact(value) ? count_in(value) : PyNumber_AsSsize_t(value, PyExc_OverflowError);
    return *integer != -1 || !PyErr_Occurred() || (PyErr_Clear(), 0);
}

// `PySlice_Unpack`, for bounds that are integers.
static inline int read_slice(const PySliceObject* slice, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step) {
    *step = 1;
    if (slice->step != Py_None && (!read_integer(slice->step, step) || !*step || *step == PY_SSIZE_T_MIN)) return 0;
    *start = *step < 0 ? PY_SSIZE_T_MAX : 0;
    *stop = *step < 0 ? PY_SSIZE_T_MIN : PY_SSIZE_T_MAX;
    return (slice->start == Py_None || read_integer(slice->start, start)) &&
           (slice->stop == Py_None || read_integer(slice->stop, stop));
}

// How many axes an item of a subscript indexes.
static inline Py_ssize_t axes_for(PyObject* item) {
    if (PyArray_CheckExact(item)) return PyArray_ISBOOL((PyArrayObject*)item) ? PyArray_NDIM((PyArrayObject*)item) : 1;
    PyObject* layout = Py_IS_TYPE(item, facade_type) ? LAYOUT(item) : NULL;
    const int is_mask = layout && PyDataType_ISBOOL(DTYPE(layout));
    return is_mask ? PyTuple_GET_SIZE(SHAPE(layout)) : item != Py_None;
}

// Subscripts that differ only in where they start give views of one layout, so they share a key. The offset
// that is found here is compared with Python's when a shortcut is made. Any other subscript adds nothing.
// If it `takes_arrays`, the view keeps their axes whole, and the caller adds them.
INLINE int add_subscript(Key* key, PyObject* layout, PyObject* const* items, Py_ssize_t count, int takes_arrays) {
    enum { INTEGER = MOST_OPERANDS, NEW_AXIS, ELLIPSIS, ARRAY, SLICE };  // None is an address, or a matrix's place.
    PyObject *shape = SHAPE(layout), *strides = STRIDES(layout);
    const Py_ssize_t rank = PyTuple_GET_SIZE(shape);
    Py_ssize_t axis = 0, offset = 0;
    if (key->word_count + 1 + 3 * count > MOST_WORDS) return 0;

    npy_uint64 *first = key->words + key->word_count, *word = first;
    *word++ = SLICE + 1 + count;
    for (Py_ssize_t index = 0; index < count; ++index) {
        PyObject* item = items[index];
        if (item == Py_Ellipsis) {
            *word++ = ELLIPSIS, axis = rank;
            for (Py_ssize_t later = index + 1; later < count; ++later) axis -= axes_for(items[later]);
        } else if (item == Py_None) {
            *word++ = NEW_AXIS;
        } else if (takes_arrays && is_matrix(item)) {
            *word++ = ARRAY, axis += axes_for(item);
        } else {
            if (axis < 0 || axis >= rank) return 0;
            const Py_ssize_t extent = count_in(FIELD(shape, axis));
            Py_ssize_t start, stop, step, length;
            if (PySlice_Check(item)) {
                if (!read_slice((PySliceObject*)item, &start, &stop, &step)) return 0;
                if (!(length = PySlice_AdjustIndices(extent, &start, &stop, step))) return 0;
                *word++ = SLICE, *word++ = length, *word++ = step;
            } else {
                if (!read_integer(item, &start) || start < -extent || start >= extent) return 0;
                if (start < 0) start += extent;
                *word++ = INTEGER;
            }
            offset += start * count_in(FIELD(strides, axis++));
        }
    }
    while (first < word) put_word(key, *first++);
    key->offset = offset * PyDataType_ELSIZE(DTYPE(layout));
    return key->has_offset = 1;
}

// An integer in a list, which may be a matrix of rank 0 on the host. Beside a uint64, NumPy makes floats of the others.
static int read_index(PyObject* item, Py_ssize_t* index) {
    if (!Py_IS_TYPE(item, facade_type)) return !PyArray_IsScalar(item, UInt64) && read_integer(item, index);
    PyArrayObject* data = (PyArrayObject*)DATA(item);
    if (!data || !PyArray_CheckExact(data) || PyArray_NDIM(data) || !PyArray_ISSIGNED(data)) return 0;
    PyObject* number = PyArray_GETITEM(data, PyArray_DATA(data));
    const int is_read = number ? read_integer(number, index) : (PyErr_Clear(), 0);
    Py_XDECREF(number);
    return is_read;
}

// An array for a list of integers, and else the item.
static PyObject* as_indices(PyObject* item) {
    npy_intp length = PyList_CheckExact(item) ? PyList_GET_SIZE(item) : 0;
    PyObject* array = length ? PyArray_SimpleNew(1, &length, NPY_INTP) : Py_NewRef(item);
    for (npy_intp at = 0; array && at < length; ++at) {
        if (!read_index(PyList_GET_ITEM(item, at), (npy_intp*)PyArray_DATA((PyArrayObject*)array) + at))
            return Py_DECREF(array), Py_NewRef(item);
    }
    return array;
}

INLINE int has_lists(PyObject* subscript) {
    for (Py_ssize_t at = PyTuple_CheckExact(subscript) ? PyTuple_GET_SIZE(subscript) : 0; at-- > 0;) {
        if (PyList_CheckExact(FIELD(subscript, at))) return 1;
    }
    return PyList_CheckExact(subscript);
}

// A list counts in a key by its numbers, but one script serves any array.
static PyObject* without_lists(PyObject* subscript) {
    if (!PyTuple_CheckExact(subscript)) return as_indices(subscript);
    PyObject* items = PyTuple_New(PyTuple_GET_SIZE(subscript));
    for (Py_ssize_t at = 0; items && at < PyTuple_GET_SIZE(items); ++at) {
        if (!(FIELD(items, at) = as_indices(FIELD(subscript, at)))) Py_CLEAR(items);
    }
    return items;
}
