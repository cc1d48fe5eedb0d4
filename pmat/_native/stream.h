// `_advance` and `refund` of pmat/_ops/random/stream.py. The GIL is their lock.
#pragma once

#include "module.h"

enum { STREAM_POSITION = 2, STREAM_WORDS };

static npy_uint64* words_of(PyObject* state) {
    PyArrayObject* array = (PyArrayObject*)state;
    if (PyArray_CheckExact(state) && PyArray_ISCARRAY(array) && PyArray_NBYTES(array) == 8 * STREAM_WORDS)
        return PyArray_DATA(array);
    return PyErr_BadArgument(), NULL;
}

// advance(state, count)
static PyObject* advance(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    npy_uint64* const words = takes("advance", 2, count) ? words_of(given[0]) : NULL;
    if (!words) return NULL;
    const npy_uint64 spent = PyLong_AsUnsignedLongLong(given[1]);
    if (PyErr_Occurred())
        return PyErr_ExceptionMatches(PyExc_OverflowError) ? (PyErr_Clear(), Py_NewRef(Py_None)) : NULL;

    // An allocation may let another thread run, so all come before the position is read.
    PyObject* before = PyTuple_New(STREAM_WORDS);
    for (int word = 0; before && word < STREAM_WORDS; ++word) {
        if (!(FIELD(before, word) = PyArrayScalar_New(UInt64))) Py_CLEAR(before);
    }
    if (!before) return NULL;
    if (spent > NPY_MAX_UINT64 - words[STREAM_POSITION]) return Py_DECREF(before), Py_NewRef(Py_None);
    for (int word = 0; word < STREAM_WORDS; ++word) PyArrayScalar_ASSIGN(FIELD(before, word), UInt64, words[word]);
    words[STREAM_POSITION] += spent;
    return before;
}

// refund(state, first, count)
static PyObject* refund(PyObject* module, PyObject* arguments) {
    PyObject* state;
    unsigned long long first, spent;
    if (!PyArg_ParseTuple(arguments, "OKK", &state, &first, &spent)) return NULL;
    npy_uint64* const words = words_of(state);
    if (!words) return NULL;
    if (words[STREAM_POSITION] == first + spent) words[STREAM_POSITION] = first;
    Py_RETURN_NONE;
}
