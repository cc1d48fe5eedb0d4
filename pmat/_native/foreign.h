// The common path of `_host_matrix` in pmat/_runtime/foreign.py: a dense array that needs no conversion.
#pragma once

#include "gate.h"

// A view with the owner as its base. If that is a view too, `PyArray_SetBaseObject` would skip it.
static PyObject* view_held_by(PyObject* owner, PyArrayObject* array, int type, int rank, npy_intp* shape, int flags) {
    PyObject* view = PyArray_New(&PyArray_Type, rank, shape, type, NULL, PyArray_DATA(array), 0, flags, NULL);
    if (view) ((Array*)view)->base = Py_NewRef(owner);
    return view;
}

// share(the host's backend, array, an object that has it as `owner`) gives a matrix, or None.
static PyObject* share(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("share", 3, count)) return NULL;
    PyArrayObject* array = (PyArrayObject*)given[1];
    if (!PyArray_CheckExact(given[1]) || !is_eager()) Py_RETURN_NONE;
    const int rank = PyArray_NDIM(array), type = PyArray_TYPE(array), writeable = PyArray_ISWRITEABLE(array);
    npy_intp bytes = PyArray_NBYTES(array), size = PyArray_ITEMSIZE(array), sizes[2 * NPY_MAXDIMS];
    if (!PyDict_GetItem(gate.scalar_types, (PyObject*)PyArray_DESCR(array)->typeobj) || !PyArray_ISNOTSWAPPED(array) ||
        !bytes || !PyArray_ISONESEGMENT(array) || (npy_uintp)PyArray_DATA(array) % size) {
        Py_RETURN_NONE;
    }
    const int flags = writeable * NPY_ARRAY_WRITEABLE | PyArray_ISFORTRAN(array) * NPY_ARRAY_F_CONTIGUOUS;
    PyObject* block = view_held_by(given[2], array, NPY_UINT8, 1, &bytes, flags);
    PyObject* data = block ? view_held_by(block, array, type, rank, PyArray_DIMS(array), flags) : NULL;
    Py_XDECREF(block);
    if (!data) return NULL;
    for (int axis = 0; axis < rank; ++axis)
        sizes[axis] = ((Array*)data)->dimensions[axis], sizes[rank + axis] = ((Array*)data)->strides[axis] / size;
    PyObject* dtype = (PyObject*)((Array*)data)->descr;
    PyObject* layout = layout_with(&(Fields){given[0], dtype, writeable ? Py_True : Py_False, rank, sizes});
    PyObject* matrix = layout ? wrap(data, layout) : NULL;
    Py_XDECREF(layout);
    Py_DECREF(data);
    return matrix;
}
