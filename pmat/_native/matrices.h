// Makes and frees the `Matrix` of pmat/_runtime/matrix.py.
#pragma once

#include "host_arrays.h"
#include "layouts.h"

static PyTypeObject *matrix_type, *pending_type, *facade_type;  // The last is `PMAT`.
static struct { Py_ssize_t data, layout, name; } matrix_slots;
static npy_int64* allocations;  // The first field of `counts`.

#define DATA(matrix) SLOT(matrix, matrix_slots.data)
#define LAYOUT(matrix) SLOT(matrix, matrix_slots.layout)
#define NAME(matrix) SLOT(matrix, matrix_slots.name)

static inline int is_pending(PyObject* data) { return Py_IS_TYPE(data, pending_type); }

// Whether it has been initialised, and holds data of its backend's.
static inline int is_settled(PyObject* matrix) { return LAYOUT(matrix) && DATA(matrix) && !is_pending(DATA(matrix)); }

// Freed matrices, for `wrap` to use again.
static struct { PyObject* matrices[16]; size_t count; } unused;

// The class adds nothing to the slots of `Matrix`, so this can stand in for Python's general code.
static void free_matrix(PyObject* matrix) {
    PyTypeObject* type = Py_TYPE(matrix);
    PyObject_GC_UnTrack(matrix);
    if (SLOT(matrix, facade_type->tp_weaklistoffset)) PyObject_ClearWeakRefs(matrix);
    PyObject *data = DATA(matrix), *layout = LAYOUT(matrix), *name = NAME(matrix);
    if (type == facade_type && unused.count < Py_ARRAY_LENGTH(unused.matrices))
        unused.matrices[unused.count++] = matrix;
    else type->tp_free(matrix);
    Py_XDECREF(layout);
    Py_XDECREF(name);
    Py_DECREF(type);
    let_go(data);
}

INLINE PyObject* wrap(PyObject* data, PyObject* layout) {
    PyObject* matrix = unused.count ? PyObject_Init(unused.matrices[--unused.count], facade_type)
                                    : PyObject_GC_New(PyObject, facade_type);
    if (!matrix) return NULL;
    SLOT(matrix, facade_type->tp_weaklistoffset) = NULL;
    DATA(matrix) = Py_NewRef(data);
    LAYOUT(matrix) = Py_NewRef(layout);
    NAME(matrix) = Py_NewRef(Py_None);
    PyObject_GC_Track(matrix);  // `memory_stats` finds it there.
    return matrix;
}
