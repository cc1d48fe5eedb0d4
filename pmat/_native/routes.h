// The common path of NumPy's protocols in pmat/_interop/numpy_protocols.py. It looks up the route that
// the rules there chose for such arguments, and hands them any call that has none.
#pragma once

#include "context.h"
#include "matrices.h"

// What each function here is given before the protocol's own arguments.
enum { PYTHON_FORM, ROUTE_FINDER, LEADING };
// The arguments of the route's finder. The types of the call's values follow.
enum { CALLER, FUNCTION, MANNER, KEYWORDS, TYPES };
// The fields of `Route`.
enum { ROUTE_OP, ROUTE_READERS, ROUTE_NAMES, ROUTE_FAIL, ROUTE_NAME };

// That of the module of the Python code that is running, which is the caller's, since NumPy dispatches in C.
static PyObject* caller_name(void) {
    PyObject* globals = PyEval_GetGlobals();
    PyObject* name = globals ? PyDict_GetItemWithError(globals, names.name) : NULL;
    if (!name && PyErr_Occurred()) PyErr_Clear();
    return name ? name : Py_None;
}

static PyObject* call_op(PyObject* route, PyObject* const* values, Py_ssize_t count) {
    PyObject *read[MOST_OPERANDS], *labels = FIELD(route, ROUTE_NAMES), *result = NULL;
    Py_ssize_t index = 0;
    for (; index < count; ++index) {
        PyObject *reader = FIELD(FIELD(route, ROUTE_READERS), index), *value = values[index];
        read[index] = reader == Py_None ? Py_NewRef(value) : PyObject_CallOneArg(reader, value);
        if (!read[index]) break;
    }
    const Py_ssize_t named = PyTuple_GET_SIZE(labels);
    if (index == count)
        result = PyObject_Vectorcall(FIELD(route, ROUTE_OP), read, count - named, named ? labels : NULL);
    while (index-- > 0) Py_DECREF(read[index]);
    return result;
}

// As `on_backend` in pmat/backends/_selection.py, with the backend of `x`.
static PyObject* call_beside(PyObject* x, PyObject* route, PyObject* const* values, Py_ssize_t count) {
    PyObject* context = enter_with(ambient.default_backend, BACKEND(LAYOUT(x)));
    PyObject* result = context ? leave(context, call_op(route, values, count)) : NULL;
    if (!result) fail(FIELD(route, ROUTE_FAIL), FIELD(route, ROUTE_NAME));
    return result;
}

// `passed` is the leading arguments, the matrix, the function, and a ufunc's method or a function's `types`.
static Outcome follow_route(PyObject* const* passed, PyObject* keywords, PyObject* const* values,
                            Py_ssize_t count, PyObject** result) {
    PyObject* x = passed[LEADING];
    if (!PyObject_TypeCheck(x, matrix_type) || !LAYOUT(x)) return UNUSUAL;
    PyObject* key[TYPES + MOST_OPERANDS] = {Py_NewRef(caller_name()), passed[LEADING + 1],
                                            passed[LEADING + 2], keywords};
    for (Py_ssize_t index = 0; index < count; ++index) key[TYPES + index] = (PyObject*)Py_TYPE(values[index]);
    PyObject* route = PyObject_Vectorcall(passed[ROUTE_FINDER], key, TYPES + count, NULL);
    Py_DECREF(key[CALLER]);
    const Outcome outcome = !route ? FAILED : route == Py_None ? UNUSUAL : FINE;
    if (outcome == FINE && FIELD(route, ROUTE_FAIL) == Py_None) *result = call_op(route, values, count);
    else if (outcome == FINE) *result = call_beside(x, route, values, count);
    Py_XDECREF(route);
    return outcome;
}

// array_ufunc(..., x, ufunc, method, *inputs, **keywords)
static PyObject* array_ufunc(PyObject* module, PyObject* const* passed, Py_ssize_t count,
                             PyObject* keywords) {
    if (count < LEADING) return PyErr_BadArgument(), NULL;
    const Py_ssize_t inputs = count - LEADING - 3;
    const Py_ssize_t values = inputs + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject *none = PyTuple_New(0), *result = NULL;
    Outcome outcome = UNUSUAL;
    if (inputs > 0 && values <= MOST_OPERANDS)
        outcome = follow_route(passed, keywords ? keywords : none, passed + LEADING + 3, values, &result);
    Py_DECREF(none);
    if (outcome != UNUSUAL) return result;
    return PyObject_Vectorcall(passed[PYTHON_FORM], passed + LEADING, count - LEADING, keywords);
}

static Outcome follow_function(PyObject* const* passed, PyObject* arguments, PyObject* keywords,
                               PyObject** result) {
    PyObject* types = passed[LEADING + 2];
    if (!PyTuple_CheckExact(types) || !PyTuple_CheckExact(arguments) || !PyDict_CheckExact(keywords))
        return UNUSUAL;
    const Py_ssize_t positional = PyTuple_GET_SIZE(arguments), named = PyDict_GET_SIZE(keywords);
    if (positional + named > MOST_OPERANDS) return UNUSUAL;
    PyObject *values[MOST_OPERANDS], *labels = PyTuple_New(named), *name, *value;
    if (!labels) return FAILED;
    Py_ssize_t count = 0;
    for (; count < positional; ++count) values[count] = Py_NewRef(FIELD(arguments, count));
    for (Py_ssize_t at = 0; PyDict_Next(keywords, &at, &name, &value); ++count) {
        FIELD(labels, count - positional) = Py_NewRef(name);
        values[count] = Py_NewRef(value);
    }
    const Outcome outcome = follow_route(passed, labels, values, count, result);
    while (count-- > 0) Py_DECREF(values[count]);
    Py_DECREF(labels);
    return outcome;
}

// array_function(..., x, function, types, arguments, keywords)
static PyObject* array_function(PyObject* module, PyObject* const* passed, Py_ssize_t count,
                                PyObject* keywords) {
    if (count < LEADING) return PyErr_BadArgument(), NULL;
    PyObject* result = NULL;
    const int is_usual = count == LEADING + 5 && !keywords;
    if (is_usual && follow_function(passed, passed[LEADING + 3], passed[LEADING + 4], &result) != UNUSUAL)
        return result;
    return PyObject_Vectorcall(passed[PYTHON_FORM], passed + LEADING, count - LEADING, keywords);
}
