// The common path of `apply` in pmat/_runtime/gate.py. It knows no rule: it looks up the plan that the rules
// made, and hands any call that needs more than that to the Python form.
#pragma once

#include "trace.h"

// The fields of `_Plan`, and of the entries of its tuples.
enum { PLAN_OUT, PLAN_ALLOCATE, PLAN_TASK, PLAN_CONVERSIONS, PLAN_READS };
enum { POSITION, CONVERTER = 1, READ_LAYOUT = 1, MAY_COINCIDE };

static struct { PyObject *apply, *plan, *fail, *scalar_types; } gate;

// connect((`apply`, `_plan`, `_fail`, `_SCALARS`), (`Matrix`, `Pending`, `counts`, `overlap`), those of `ambient`)
static PyObject* connect_gate(PyObject* module, PyObject* arguments) {
    Py_buffer counts;  // It is never released.
    PyTypeObject* const variable = &PyContextVar_Type;
    if (!PyArg_ParseTuple(arguments, "(OOOO!)(O!O!w*O)(O!O!O!O!O!)", &gate.apply, &gate.plan, &gate.fail, &PyDict_Type,
                          &gate.scalar_types, &PyType_Type, &matrix_type, &PyType_Type, &pending_type, &counts,
                          &overlap_in_python, variable, &ambient.mode, variable, &ambient.default_backend, variable,
                          &ambient.trace, variable, &ambient.journal, &PyList_Type, &ambient.tapes) ||
        !find_slot(matrix_type, "_held", &matrix_slots.data) ||
        !find_slot(matrix_type, "_layout", &matrix_slots.layout) ||
        !find_slot(matrix_type, "_name", &matrix_slots.name)) {
        return NULL;
    }
    allocations = counts.buf;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// One call's references. `key` holds the arguments of `_plan`, and `values` those of the launch.
enum { KEY_OP, KEY_OPTIONS, KEY_MODE, KEY_BACKEND, KEY_TARGET, KEY_KINDS };
typedef struct {
    PyObject *key[KEY_KINDS + MOST_OPERANDS], *values[1 + MOST_OPERANDS], *plan;
    Py_ssize_t count;
    PyObject* trace;  // That which records the call, if any does.
} Call;

static int open_matrix(const Call* call, PyObject* matrix, PyObject** layout, PyObject** data) {
    *layout = Py_XNewRef(LAYOUT(matrix));
    *data = Py_XNewRef(DATA(matrix));
    return is_settled(matrix) || (call->trace && *layout && *data && is_pending_in(call->trace, *data));
}

static Outcome find_plan(Call* call, PyObject* const* operands, PyObject* target) {
    PyObject* some_layout = NULL;
    if (target == Py_None) {
        call->key[KEY_TARGET] = Py_NewRef(Py_None);
    } else {
        if (!PyObject_TypeCheck(target, matrix_type)) return UNUSUAL;
        if (!open_matrix(call, target, &call->key[KEY_TARGET], &call->values[0])) return UNUSUAL;
        some_layout = call->key[KEY_TARGET];
    }
    for (Py_ssize_t index = 0; index < call->count; ++index) {
        PyObject **kind = &call->key[KEY_KINDS + index], **value = &call->values[1 + index];
        if (PyObject_TypeCheck(operands[index], matrix_type)) {
            if (!open_matrix(call, operands[index], kind, value)) return UNUSUAL;
            some_layout = *kind;
            continue;
        }
        *kind = Py_NewRef(Py_TYPE(operands[index]));
        *value = Py_NewRef(operands[index]);
        const int is_scalar = PyDict_Contains(gate.scalar_types, *kind);
        if (is_scalar != 1) return (Outcome)is_scalar;
    }
    if (!some_layout) return UNUSUAL;
    call->key[KEY_BACKEND] = Py_NewRef(BACKEND(some_layout));
    call->key[KEY_MODE] = Py_NewRef(value_of(ambient.mode));
    call->plan = PyObject_Vectorcall(gate.plan, call->key, KEY_KINDS + call->count, NULL);
    return call->plan ? FINE : FAILED;
}

static PyObject** value_for(Call* call, PyObject* entry) { return &call->values[1 + count_in(FIELD(entry, POSITION))]; }

static Outcome convert_scalars(Call* call) {
    PyObject* conversions = FIELD(call->plan, PLAN_CONVERSIONS);
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(conversions); ++index) {
        PyObject *entry = FIELD(conversions, index), **value = value_for(call, entry);
        Py_SETREF(*value, PyObject_CallOneArg(FIELD(entry, CONVERTER), *value));
        if (!*value) return FAILED;
    }
    return FINE;
}

static Outcome check_reads(Call* call) {
    PyObject *reads = FIELD(call->plan, PLAN_READS), *out_layout = FIELD(call->plan, PLAN_OUT);
    Outcome outcome = FINE;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(reads) && outcome == FINE; ++index) {
        PyObject* read = FIELD(reads, index);
        outcome = check_apart(*value_for(call, read), FIELD(read, READ_LAYOUT), call->values[0], out_layout,
                              FIELD(read, MAY_COINCIDE) == Py_True);
    }
    return outcome;
}

static int launch_task(PyObject* task, PyObject* const* values, Py_ssize_t count) {
    PyObject* launch = PyObject_GetAttr(task, names.launch);
    PyObject* returned = launch ? PyObject_Vectorcall(launch, values, count, NULL) : NULL;
    Py_XDECREF(launch);
    Py_XDECREF(returned);
    return returned ? 0 : -1;
}

static PyObject* run(Call* call, PyObject* target) {
    PyObject *layout = FIELD(call->plan, PLAN_OUT), *task = FIELD(call->plan, PLAN_TASK), **values = call->values;
    if (target == Py_None && call->trace) *values = new_pending(call->trace, layout);
    else if (target == Py_None && (*values = PyObject_CallNoArgs(FIELD(call->plan, PLAN_ALLOCATE)))) ++*allocations;
    PyObject* result = !*values ? NULL : target == Py_None ? wrap(*values, layout) : Py_NewRef(target);
    if (result && (call->trace ? record(call->trace, task, layout, call->key + KEY_KINDS, values, call->count)
                               : launch_task(task, values, 1 + call->count)) == 0) {
        return result;
    }
    fail(gate.fail, call->plan);
    Py_XDECREF(result);
    return NULL;
}

// apply(op, operands, target, inplace, options=None)
static PyObject* apply(PyObject* module, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    const int eager = is_eager();
    PyObject *result = NULL, *trace = eager ? NULL : recording_trace();
    Outcome outcome = UNUSUAL;
    if ((eager || trace) && !keywords && (count == 4 || count == 5) && PyTuple_CheckExact(given[1]) &&
        PyTuple_GET_SIZE(given[1]) >= 1 && PyTuple_GET_SIZE(given[1]) <= MOST_OPERANDS) {
        PyObject* const* operands = &PyTuple_GET_ITEM(given[1], 0);
        PyObject* target = given[3] == Py_False ? given[2] : operands[0];
        if (given[3] == Py_False || (given[3] == Py_True && given[2] == Py_None && target != Py_None)) {
            Call call = {{given[0], count == 5 ? given[4] : Py_None}, .count = PyTuple_GET_SIZE(given[1])};
            call.trace = trace;
            outcome = find_plan(&call, operands, target);
            if (outcome == FINE) outcome = convert_scalars(&call);
            if (outcome == FINE && target != Py_None) outcome = check_reads(&call);
            if (outcome == FINE) result = run(&call, target);
            for (Py_ssize_t index = KEY_MODE; index < KEY_KINDS + call.count; ++index)
                Py_XDECREF(call.key[index]);
            for (Py_ssize_t index = 0; index <= call.count; ++index) Py_XDECREF(call.values[index]);
            Py_XDECREF(call.plan);
        }
    }
    return outcome == UNUSUAL ? PyObject_Vectorcall(gate.apply, given, count, keywords) : result;
}
