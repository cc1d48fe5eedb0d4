// The steps of scripts that are not a backend's.
#pragma once

#include "overlap.h"
#include "script.h"

// counted(allocate, *arguments) is the twin of `_count` in pmat/_compile/executable.py.
static PyObject* counted(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count < 1) return PyErr_BadArgument(), NULL;
    PyObject* data = call_quickly(given[0], given + 1, count - 1);
    *allocations += data != NULL;
    return data;
}

// wrap(data, layout)
static PyObject* wrap_step(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    return takes("wrap", 2, count) ? wrap(given[0], given[1]) : NULL;
}

// pack(*values)
static PyObject* pack_step(PyObject* module, PyObject* values) { return Py_NewRef(values); }

// require_apart(layout, the target's layout, whether they may coincide, data, the target's data)
static PyObject* require_apart(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("require_apart", 5, count)) return NULL;
    const Outcome outcome = check_apart(given[3], given[0], given[4], given[1], given[2] == Py_True);
    if (outcome == UNUSUAL) PyErr_SetNone(declined_error);
    return outcome == FINE ? Py_NewRef(Py_None) : NULL;
}

// require_same(table, key, value), as `dict.get` finds it
static PyObject* require_same(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("require_same", 3, count)) return NULL;
    PyObject* found = Py_XNewRef(PyDict_GetItemWithError(given[0], given[1]));
    if (!found && PyErr_Occurred()) return NULL;
    const int is_same = PyObject_RichCompareBool(found ? found : Py_None, given[2], Py_EQ);
    Py_XDECREF(found);
    if (!is_same) PyErr_SetNone(declined_error);
    return is_same == 1 ? Py_NewRef(Py_None) : NULL;
}
