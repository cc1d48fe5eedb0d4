// `play` and `play_idle` of pmat/_ir/script.py.
#pragma once

#include "host_arrays.h"

// The fields of `Script` and of `Step`.
enum { SCRIPT_CONSTANTS, SCRIPT_STEPS, SCRIPT_WANTED, SCRIPT_FAIL };
enum { STEP_CALL, STEP_PLACES };

static PyObject* declined_error;  // `DeclinedError` of pmat/_runtime/steps.py.

// Returns `nearby` if it has room for that many.
#define ROOM_FOR(count, nearby) \
    ((size_t)(count) <= Py_ARRAY_LENGTH(nearby) ? (nearby) : PyMem_New(PyObject*, count))

static inline PyObject* take_step(PyObject* step, PyObject* const* values) {
    PyObject *call = FIELD(step, STEP_CALL), *places = FIELD(step, STEP_PLACES), *nearby[32];
    const Py_ssize_t count = PyTuple_GET_SIZE(places);
    PyObject** arguments = ROOM_FOR(count, nearby);
    if (!arguments) return PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < count; ++index)
        arguments[index] = values[count_in(FIELD(places, index))];
    PyObject* value = call_quickly(call, arguments, count);
    if (arguments != nearby) PyMem_Free(arguments);
    return value;
}

// Ctrl-C is heard between two such steps. To listen takes longer than any of the others.
static inline int may_take_long(PyObject* call) {
    return !PyCFunction_CheckExact(call) && !Py_IS_TYPE(call, &maker_type);
}

// Gives a tuple of the wanted values, or with `is_bare` the only one.
static inline PyObject* play_for(int is_bare, PyObject* script, PyObject* const* given, Py_ssize_t count) {
    PyObject *constants = FIELD(script, SCRIPT_CONSTANTS), *steps = FIELD(script, SCRIPT_STEPS), *nearby[128];
    const Py_ssize_t first = count + PyTuple_GET_SIZE(constants), end = first + PyTuple_GET_SIZE(steps);
    PyObject** values = ROOM_FOR(end, nearby);  // It owns those that the steps give.
    if (!values) return PyErr_NoMemory();
    for (Py_ssize_t place = 0; place < first; ++place)
        values[place] = place < count ? given[place] : FIELD(constants, place - count);

    Py_ssize_t next = first;
    for (int long_steps = 0; next < end; ++next) {
        PyObject* step = FIELD(steps, next - first);
        if (may_take_long(FIELD(step, STEP_CALL)) && long_steps++ && PyErr_CheckSignals() < 0) break;
        if (!(values[next] = take_step(step, values))) break;
    }
    PyObject *places = FIELD(script, SCRIPT_WANTED), *wanted = NULL;
    if (next < end) {
        PyObject* number = PyErr_ExceptionMatches(declined_error) ? NULL : PyLong_FromSsize_t(next - first);
        if (number) fail(FIELD(script, SCRIPT_FAIL), number);
        Py_XDECREF(number);
    } else if (is_bare) {
        wanted = Py_NewRef(values[count_in(FIELD(places, 0))]);
    } else if ((wanted = PyTuple_New(PyTuple_GET_SIZE(places)))) {
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(places); ++index)
            FIELD(wanted, index) = Py_NewRef(values[count_in(FIELD(places, index))]);
    }
    while (next-- > first) let_go(values[next]);
    if (values != nearby) PyMem_Free(values);
    return wanted;
}

static PyObject* play_script(PyObject* script, PyObject* const* given, Py_ssize_t count) {
    return play_for(0, script, given, count);
}

static inline Outcome outcome_of(PyObject* result) {
    if (result) return FINE;
    return !PyErr_Occurred() || PyErr_ExceptionMatches(declined_error) ? (PyErr_Clear(), UNUSUAL) : FAILED;
}

// play(script, *given)
static PyObject* play(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count < 1 || !PyTuple_Check(given[0])) return PyErr_BadArgument(), NULL;
    return play_script(given[0], given + 1, count - 1);
}

// play_idle(idle, make, *given)
static PyObject* play_idle(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count < 2 || !PyList_CheckExact(given[0])) return PyErr_BadArgument(), NULL;
    PyObject *idle = given[0], *script;
    const Py_ssize_t last = PyList_GET_SIZE(idle) - 1;
    if (last >= 0) {  // The list keeps its room, so putting the script back allocates nothing.
        script = PyList_GET_ITEM(idle, last);
        Py_SET_SIZE(idle, last);
    } else if (!(script = PyObject_CallNoArgs(given[1]))) {
        return NULL;
    }
    PyObject* wanted = play_script(script, given + 2, count - 2);
    if (PyList_Append(idle, script) < 0) Py_CLEAR(wanted);
    Py_DECREF(script);
    return wanted;
}
