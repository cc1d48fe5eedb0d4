// The quickest calls, which would take several times as long as a script: `_Direct` in pmat/_runtime/scripting.py.
#pragma once

#include "call_keys.h"
#include "numbers.h"

// The fields of `_Direct`, and its kinds. Those before `LOADS` are *answers*, which touch no element.
enum { DIRECT_KIND, DIRECT_CALL, DIRECT_CONSTANT, DIRECT_FIELDS };
enum { GIVES_CONSTANT, FINDS_APART, GIVES_ITSELF, GIVES_VIEW, LOADS, STORES, MOVES };

static inline int is_direct(PyObject* script) { return PyTuple_GET_SIZE(script) == DIRECT_FIELDS; }
static inline int kind_of(PyObject* direct) { return count_in(FIELD(direct, DIRECT_KIND)); }
static inline int is_answer(PyObject* script) { return is_direct(script) && kind_of(script) < LOADS; }

// `offset` is the subscript's, or NULL.
INLINE PyObject* take_view(PyObject* direct, PyObject* data, const Py_ssize_t* offset) {
    PyObject *viewer = FIELD(direct, DIRECT_CALL), *view;
    Py_INCREF(direct);  // What follows may run Python, and that may drop it from the table.
    if (Py_IS_TYPE(viewer, &maker_type))
        view = view_at((Maker*)viewer, (Array*)data, offset ? *offset : ((Maker*)viewer)->offset);
    else view = offset ? PyObject_CallFunction(viewer, "nO", *offset, data) : PyObject_CallOneArg(viewer, data);
    PyObject* matrix = view ? wrap(view, FIELD(direct, DIRECT_CONSTANT)) : NULL;
    Py_XDECREF(view);
    Py_DECREF(direct);
    return matrix;
}

INLINE Outcome answer(PyObject* direct, PyObject* const* matrices, const Py_ssize_t* offset, PyObject** result) {
    switch (kind_of(direct)) {
        case GIVES_ITSELF: return *result = Py_NewRef(matrices[0]), FINE;
        case GIVES_VIEW: return (*result = take_view(direct, DATA(matrices[0]), offset)) ? FINE : FAILED;
        case FINDS_APART:
            if (!spans_apart(data_of(matrices[0]), data_of(matrices[1]))) return UNUSUAL;
    }
    return *result = Py_NewRef(FIELD(direct, DIRECT_CONSTANT)), FINE;
}

INLINE Outcome touch_element(const Key* key, PyObject* direct, PyObject** result) {
    PyArrayObject* array = (PyArrayObject*)DATA(key->matrices[0]);
    if (kind_of(direct) == LOADS) return (*result = number_at(array, key->offset)) ? FINE : FAILED;
    if (kind_of(direct) == MOVES) {
        memmove(PyArray_BYTES(array) + key->offset, ((Array*)data_of(key->matrices[1]))->data, PyArray_ITEMSIZE(array));
        return *result = Py_NewRef(Py_None), FINE;
    }

    // A number that does not fit is left to the function, which says so.
    PyObject* convert = Py_NewRef(FIELD(direct, DIRECT_CALL));
    PyObject* scalar = convert == Py_None ? Py_NewRef(Py_None) : call_quickly(convert, key->numbers, 1);
    Py_DECREF(convert);
    if (!scalar) return PyErr_ExceptionMatches(PyExc_OverflowError) ? (PyErr_Clear(), UNUSUAL) : FAILED;
    char* place = PyArray_BYTES(array) + key->offset;
    if (scalar == Py_None) memcpy(place, key->bits, sizeof *key->bits);
    else PyArray_ScalarAsCtype(scalar, place);
    Py_DECREF(scalar);
    return *result = Py_NewRef(Py_None), FINE;
}
