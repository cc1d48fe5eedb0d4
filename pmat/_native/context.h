// The state that a call runs in: its settings, and whatever may be following its ops.
#pragma once

#include "module.h"

static struct {
    PyObject *mode, *default_backend, *trace, *journal;  // Context variables.
    PyObject* tapes;                                     // Those of all threads,
    int open_journals;                                   // and their number of journals.
} ambient;

// Of a context variable that has a default. The context or the variable holds it.
static inline PyObject* value_of(PyObject* variable) {
    PyObject* value;
    if (PyContextVar_Get(variable, NULL, &value) < 0) return PyErr_Clear(), Py_None;  // Its hash cannot fail.
    Py_DECREF(value);
    return value;
}

// Enters a copy of the context in which the variable has that value, and returns it, or NULL.
static PyObject* enter_with(PyObject* variable, PyObject* value) {
    PyObject* context = PyContext_CopyCurrent();
    if (!context || PyContext_Enter(context) < 0) return Py_XDECREF(context), NULL;
    // Python 3.11 may collect garbage while it sets one, and then crashes if a finalizer sets another.
    const int was_collecting = PyGC_Disable();
    PyObject* token = PyContextVar_Set(variable, value);
    if (was_collecting) PyGC_Enable();
    if (!token) return PyContext_Exit(context), Py_DECREF(context), NULL;
    Py_DECREF(token);
    return context;
}

// Leaves and releases that context, and passes on the result of what ran in it.
static PyObject* leave(PyObject* context, PyObject* result) {
    if (PyContext_Exit(context) < 0) Py_CLEAR(result);
    Py_DECREF(context);
    return result;
}

static inline int is_watched(void) { return PyList_GET_SIZE(ambient.tapes) > 0; }
static inline int is_noted(void) { return ambient.open_journals && value_of(ambient.journal) != Py_None; }
static inline int is_eager(void) { return value_of(ambient.trace) == Py_None && !is_watched() && !is_noted(); }
