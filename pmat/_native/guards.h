// The warm call of a replayed function: the twin of guards.py and of `Plan` in pmat/_compile/replaying/. It
// hands any call that no plan serves to Python.
#pragma once

#include "context.h"
#include "matrices.h"
#include "script.h"

// The fields of `Plan`, `Guard`, `Place` and `Separation`, and the members of `Fetch` and `Test`.
enum { REPLAYED_GUARDS, REPLAYED_INPUTS, REPLAYED_SEPARATIONS, REPLAYED_RUN, REPLAYED_RESULTS, REPLAYED_TEMPLATE };
enum { GUARD_PLACE, GUARD_TEST, GUARD_EXPECTED };
enum { PLACE_HOLDER, PLACE_FETCH, PLACE_NAME };
enum { FETCH_ITEM, FETCH_ATTRIBUTE, FETCH_CALL };
enum { TEST_SAME, TEST_REFERENT, TEST_FORM, TEST_MATRIX, TEST_AGAIN };
typedef struct { npy_int64 first, second, above, below, is_between; } Separation;

static struct { PyObject *missing, *is_same, *no_keywords; } guarding;

// connect_guards(MISSING, is_same)
static PyObject* connect_guards(PyObject* module, PyObject* arguments) {
    if (!PyArg_ParseTuple(arguments, "OO", &guarding.missing, &guarding.is_same)) return NULL;
    if (!(guarding.no_keywords = PyDict_New())) return NULL;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// These give 1, 0, or -1 with an exception set.

static int is_same(PyObject* value, PyObject* expected) {
    if (value == expected || Py_TYPE(value) != Py_TYPE(expected)) return value == expected;
    if (PyFloat_Check(value))
        return !memcmp(&((PyFloatObject*)value)->ob_fval, &((PyFloatObject*)expected)->ob_fval, sizeof(double));
    if (PyLong_Check(value) || PyUnicode_Check(value)) return PyObject_RichCompareBool(value, expected, Py_EQ);
    if (PyTuple_CheckExact(value)) {
        int is_so = PyTuple_GET_SIZE(value) == PyTuple_GET_SIZE(expected);
        for (Py_ssize_t index = 0; is_so > 0 && index < PyTuple_GET_SIZE(value); ++index)
            is_so = is_same(FIELD(value, index), FIELD(expected, index));
        return is_so;
    }
    PyObject* answer = PyObject_CallFunctionObjArgs(guarding.is_same, value, expected, NULL);
    Py_XDECREF(answer);
    return answer ? answer == Py_True : -1;
}

static int has_form(PyObject* value, PyObject* form) {
    PyObject *contents = FIELD(form, 1), *key;
    if ((PyObject*)Py_TYPE(value) != FIELD(form, 0)) return 0;
    if (contents == Py_None) return 1;
    if (!PyDict_Check(value)) {
        const Py_ssize_t length = PyObject_Size(value);
        return length < 0 ? -1 : length == PyLong_AsSsize_t(contents);
    }
    int is_so = PyDict_GET_SIZE(value) == PyTuple_GET_SIZE(contents);
    for (Py_ssize_t at = 0, index = 0; is_so > 0 && PyDict_Next(value, &at, &key, NULL); ++index) {
        Py_INCREF(key);
        is_so = index < PyTuple_GET_SIZE(contents) ? is_same(key, FIELD(contents, index)) : 0;
        Py_DECREF(key);
    }
    return is_so;
}

static int passes_test(PyObject* guard, PyObject* value, PyObject* const* registers) {
    PyObject* expected = FIELD(guard, GUARD_EXPECTED);
    switch (PyLong_AsSsize_t(FIELD(guard, GUARD_TEST))) {
        case TEST_SAME: return is_same(value, expected);
        case TEST_FORM: return has_form(value, expected);
        case TEST_MATRIX: return Py_IS_TYPE(value, facade_type) && LAYOUT(value) == expected;
        case TEST_AGAIN: return value == registers[PyLong_AsSsize_t(expected)];
    }
    PyObject* referent = PyObject_CallNoArgs(expected);
    Py_XDECREF(referent);
    return referent ? value == referent && value != Py_None : -1;
}

static PyObject* fetch_value(PyObject* place, PyObject* const* registers) {
    PyObject *holder = FIELD(place, PLACE_HOLDER), *name = FIELD(place, PLACE_NAME), *value;
    if (PyLong_CheckExact(holder)) holder = registers[PyLong_AsSsize_t(holder)];
    switch (PyLong_AsSsize_t(FIELD(place, PLACE_FETCH))) {
        case FETCH_CALL: return PyObject_CallOneArg(name, holder);
        case FETCH_ATTRIBUTE: value = PyObject_GetAttr(holder, name); break;
        default:
            value = PyDict_Check(holder) ? Py_XNewRef(PyDict_GetItemWithError(holder, name))
                                         : PyObject_GetItem(holder, name);
    }
    if (value) return value;
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError) &&
        !PyErr_ExceptionMatches(PyExc_LookupError) && !PyErr_ExceptionMatches(PyExc_ValueError)) {
        return NULL;
    }
    PyErr_Clear();
    return Py_NewRef(guarding.missing);
}

// One attempt at a plan. It owns the registers after the first, and the inputs.
typedef struct {
    PyObject *plan, **registers, **inputs;
    Py_ssize_t filled, input_count;
} Attempt;

static Outcome check_guards(Attempt* attempt) {
    PyObject* guards = FIELD(attempt->plan, REPLAYED_GUARDS);
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(guards); ++index) {
        PyObject *guard = FIELD(guards, index), *value = fetch_value(FIELD(guard, GUARD_PLACE), attempt->registers);
        if (!value) return FAILED;
        attempt->registers[attempt->filled++] = value;
        const int is_so = passes_test(guard, value, attempt->registers);
        if (is_so != 1) return (Outcome)is_so;
    }
    return FINE;
}

static Outcome gather_inputs(Attempt* attempt) {
    PyObject *places = FIELD(attempt->plan, REPLAYED_INPUTS), **inputs = attempt->inputs;
    const Py_ssize_t count = PyTuple_GET_SIZE(places);
    for (Py_ssize_t index = 0; index < count; ++index) {
        inputs[index] = attempt->registers[PyLong_AsSsize_t(FIELD(places, index))];
        for (Py_ssize_t other = 0; other < index; ++other) {
            if (inputs[other] == inputs[index]) return UNUSUAL;
        }
    }
    for (Py_ssize_t index = 0; index < count; ++index) {
        PyObject* input = inputs[index];
        if (PyObject_TypeCheck(input, matrix_type)) input = DATA(input);
        if (!input || is_pending(input)) return UNUSUAL;
        inputs[attempt->input_count++] = Py_NewRef(input);
    }
    return FINE;
}

static npy_int64 address_of_input(const Attempt* attempt, npy_int64 place) {
    if (place < 0) return 0;
    PyObject* data = attempt->inputs[place];
    if (PyArray_CheckExact(data)) return (npy_intp)PyArray_DATA((PyArrayObject*)data);
    PyObject* address = PyObject_GetAttr(data, names.address);
    const npy_int64 number = address ? PyLong_AsLongLong(address) : -1;
    Py_XDECREF(address);
    return number;
}

static Outcome check_separations(const Attempt* attempt) {
    PyObject* rows = FIELD(attempt->plan, REPLAYED_SEPARATIONS);
    npy_int64 first = -1, address = 0;
    int fits = 1;
    for (Py_ssize_t at = 0; fits && at < PyBytes_GET_SIZE(rows); at += sizeof(Separation)) {
        Separation row;
        memcpy(&row, PyBytes_AS_STRING(rows) + at, sizeof row);
        if (row.first != first) address = address_of_input(attempt, first = row.first);
        const npy_int64 distance = address - address_of_input(attempt, row.second);
        fits = (row.above < distance && distance < row.below) == row.is_between;
    }
    return PyErr_Occurred() ? FAILED : fits ? FINE : UNUSUAL;
}

static PyObject* built_from(PyObject* template, PyObject* const* registers) {
    if (PyLong_Check(template)) return Py_NewRef(registers[PyLong_AsSsize_t(template)]);
    PyObject *make = FIELD(template, 0), *parts = FIELD(template, 1);
    if (make == Py_None) return Py_NewRef(parts);
    PyObject* items = PyTuple_New(PyTuple_GET_SIZE(parts));
    for (Py_ssize_t index = 0; items && index < PyTuple_GET_SIZE(parts); ++index) {
        if (!(FIELD(items, index) = built_from(FIELD(parts, index), registers))) Py_CLEAR(items);
    }
    if (items && make != (PyObject*)&PyTuple_Type) Py_SETREF(items, PyObject_CallOneArg(make, items));
    return items;
}

static PyObject* play_plan(Attempt* attempt) {
    PyObject *plan = attempt->plan, *layouts = FIELD(plan, REPLAYED_RESULTS);
    PyObject* data = PyObject_Vectorcall(FIELD(plan, REPLAYED_RUN), attempt->inputs, attempt->input_count, NULL);
    for (Py_ssize_t index = 0; data && index < PyTuple_GET_SIZE(layouts); ++index) {
        PyObject* matrix = wrap(FIELD(data, index), FIELD(layouts, index));
        if (matrix) attempt->registers[attempt->filled++] = matrix;
        else Py_CLEAR(data);
    }
    PyObject* result = data ? built_from(FIELD(plan, REPLAYED_TEMPLATE), attempt->registers) : NULL;
    Py_XDECREF(data);
    return result;
}

static Outcome try_plan(PyObject* plan, PyObject* call, PyObject** result) {
    const Py_ssize_t registers = 1 + PyTuple_GET_SIZE(FIELD(plan, REPLAYED_GUARDS)) +
                                 PyTuple_GET_SIZE(FIELD(plan, REPLAYED_RESULTS));
    PyObject *nearby[512], **room = ROOM_FOR(registers + PyTuple_GET_SIZE(FIELD(plan, REPLAYED_INPUTS)), nearby);
    if (!room) return PyErr_NoMemory(), FAILED;
    room[0] = call;
    Attempt attempt = {plan, room, room + registers, .filled = 1};
    Outcome outcome = check_guards(&attempt);
    if (outcome == FINE) outcome = gather_inputs(&attempt);
    if (outcome == FINE) outcome = check_separations(&attempt);
    if (outcome == FINE && !(*result = play_plan(&attempt))) outcome = FAILED;
    while (attempt.input_count-- > 0) Py_DECREF(attempt.inputs[attempt.input_count]);
    while (attempt.filled-- > 1) Py_DECREF(room[attempt.filled]);
    if (room != nearby) PyMem_Free(room);
    return outcome;
}

// The plan that serves comes to the front. Other threads may change the list while a plan is tried.
static Outcome try_plans(PyObject* plans, PyObject* call, PyObject** result) {
    Outcome outcome = UNUSUAL;
    for (Py_ssize_t index = 0; outcome == UNUSUAL && index < PyList_GET_SIZE(plans); ++index) {
        PyObject* plan = Py_NewRef(PyList_GET_ITEM(plans, index));
        outcome = try_plan(plan, call, result);
        if (outcome == FINE) move_to_front(plans, index, plan);
        Py_DECREF(plan);
    }
    return outcome;
}

static Outcome call_warm(PyObject* self, PyObject* arguments, PyObject* keywords, PyObject** result) {
    PyObject* function = PyObject_GetAttr(self, names.function);
    PyObject* plans = function ? PyObject_GetAttr(self, names.plans) : NULL;
    PyObject* misses = plans ? PyObject_GetAttr(self, names.misses) : NULL;
    PyObject* call = misses ? PyTuple_Pack(3, function, arguments, keywords) : NULL;
    Outcome outcome = FAILED;
    if (call && ((PyList_CheckExact(plans) && PyList_CheckExact(misses)) || PyErr_BadArgument()))
        outcome = try_plans(plans, call, result);
    if (outcome == FINE && PyList_GET_SIZE(misses) && PyList_SetSlice(misses, 0, PY_SSIZE_T_MAX, NULL) < 0)
        Py_CLEAR(*result);
    Py_XDECREF(function);
    Py_XDECREF(plans);
    Py_XDECREF(misses);
    Py_XDECREF(call);
    return outcome;
}

static PyObject* call_replayed(PyObject* self, PyObject* arguments, PyObject* keywords) {
    if (!guarding.no_keywords) return PyErr_BadArgument(), NULL;
    PyObject* result = NULL;
    const Outcome outcome =
        is_eager() ? call_warm(self, arguments, keywords ? keywords : guarding.no_keywords, &result) : UNUSUAL;
    PyObject* in_python = outcome == UNUSUAL ? PyObject_GetAttr(self, names.in_python) : NULL;
    if (in_python) result = PyObject_Call(in_python, arguments, keywords);
    Py_XDECREF(in_python);
    return result;
}

// A base of `Replayed`, which adds nothing but the call.
static PyTypeObject warm_call_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pmat._native._extension.WarmCall",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_call = call_replayed,
};

static int add_warm_call(PyObject* module) {
    warm_call_type.tp_new = PyBaseObject_Type.tp_new;
    return PyModule_AddType(module, &warm_call_type);
}
