// Finds most data apart by the bytes that they span, and asks `overlap` of pmat/_runtime/matrix.py about the rest.
#pragma once

#include "matrices.h"

static PyObject* overlap_in_python;

// The bytes that a host array spans. Data on a device counts as spanning all.
typedef struct { npy_uintp low, high; } Span;

static Span span_of(PyObject* data) {
    if (!PyArray_CheckExact(data)) return (Span){0, NPY_MAX_UINTP};
    PyArrayObject* array = (PyArrayObject*)data;
    Span span = {(npy_uintp)PyArray_DATA(array), (npy_uintp)PyArray_DATA(array) + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
        const npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    return span;
}

static inline int spans_apart(PyObject* first, PyObject* second) {
    const Span one = span_of(first), other = span_of(second);
    return one.high <= other.low || other.high <= one.low;
}

static int start_together(PyObject* first, PyObject* second) {
    return first == second || (PyArray_CheckExact(first) && PyArray_CheckExact(second) &&
                               PyArray_DATA((PyArrayObject*)first) == PyArray_DATA((PyArrayObject*)second));
}

// If they `may_coincide`, data that starts where the target does counts as apart.
static Outcome check_apart(PyObject* data, PyObject* layout, PyObject* out, PyObject* out_layout, int may_coincide) {
    if (may_coincide && start_together(data, out)) return FINE;
    if (is_pending(data) != is_pending(out) || (is_pending(data) && FIELD(data, 0) != FIELD(out, 0))) return FINE;
    if (spans_apart(data, out)) return FINE;
    PyObject* answer = PyObject_CallFunctionObjArgs(overlap_in_python, data, layout, out, out_layout, NULL);
    const Outcome outcome = !answer ? FAILED : answer == Py_False ? FINE : UNUSUAL;
    Py_XDECREF(answer);
    return outcome;
}
