// Small jobs on numbers, for which a call into NumPy costs many times the work.
#pragma once

#include "module.h"
#include "subnormals.h"

// Real numbers as NumPy's scalars. Overflow gives an infinity, and no warning.
static PyObject* to_float32(PyObject* module, PyObject* number) {
    FloatMode mode;
    stop_flushing(&mode);
    const double value = PyFloat_AsDouble(number);
    PyObject* scalar = value == -1 && PyErr_Occurred() ? NULL : PyArrayScalar_New(Float);
    if (scalar) PyArrayScalar_ASSIGN(scalar, Float, (float)value);
    restore_mode(&mode);
    return scalar;
}

static PyObject* to_float64(PyObject* module, PyObject* number) {
    FloatMode mode;
    stop_flushing(&mode);
    const double value = PyFloat_AsDouble(number);
    restore_mode(&mode);
    PyObject* scalar = value == -1 && PyErr_Occurred() ? NULL : PyArrayScalar_New(Double);
    if (scalar) PyArrayScalar_ASSIGN(scalar, Double, value);
    return scalar;
}

// `ndarray.item` of an array with one element, without flushing.
static PyObject* item(PyObject* module, PyObject* array) {
    if (!PyArray_Check(array) || PyArray_SIZE((PyArrayObject*)array) != 1) return PyErr_BadArgument(), NULL;
    FloatMode mode;
    stop_flushing(&mode);
    PyObject* number = PyArray_GETITEM((PyArrayObject*)array, PyArray_DATA((PyArrayObject*)array));
    restore_mode(&mode);
    return number;
}

// reach(from_end, indices) of int64, dense or a vector: `_REACH` or else `_LARGEST` in pmat/_ops/indexing/indices.py.
static PyObject* reach(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("reach", 2, count)) return NULL;
    PyArrayObject* indices = (PyArrayObject*)given[1];
    if (!PyArray_Check(given[1]) || PyArray_ITEMSIZE(indices) != 8 ||
        (PyArray_NDIM(indices) != 1 && !PyArray_ISONESEGMENT(indices))) {
        return PyErr_BadArgument(), NULL;
    }
    const npy_intp size = PyArray_SIZE(indices), step = PyArray_NDIM(indices) == 1 ? PyArray_STRIDE(indices, 0) : 8;
    const int from_end = given[0] == Py_True;
    npy_uint64 most = 0;
    for (npy_intp place = 0; place < size; ++place) {
        const npy_int64 index = *(npy_int64*)(PyArray_BYTES(indices) + place * step);
        const npy_uint64 far = from_end && index < 0 ? ~index : index;
        most = far > most ? far : most;
    }
    return PyLong_FromUnsignedLongLong(most);
}

// `np.count_nonzero` of a whole array.
static PyObject* count_nonzero(PyObject* module, PyObject* array) {
    if (!PyArray_Check(array)) return PyErr_BadArgument(), NULL;
    const npy_intp count = PyArray_CountNonzero((PyArrayObject*)array);
    return count < 0 ? NULL : PyLong_FromSsize_t(count);
}
