// The common path of `apply` in pmat/_runtime/gate.py. It knows no rule: it looks up the plan that the rules
// made, and hands any call that needs more than that to the Python form.
#pragma once

#include "host_arrays.h"

// The fields of `_Plan`, and of the entries of its tuples.
enum { PLAN_OUT, PLAN_ALLOCATE, PLAN_TASK, PLAN_CONVERSIONS, PLAN_READS };
enum { POSITION, CONVERTER = 1, READ_LAYOUT = 1, MAY_COINCIDE };
#define SLOT(object, offset) (*(PyObject**)((char*)(object) + (offset)))

static struct {
    PyObject *apply, *plan, *overlap, *fail, *scalar_types, *trace, *mode, *tapes, *journal;
    PyTypeObject *matrix_type, *pending_type;
    PyObject *backend, *launch;     // Attributes' names.
    Py_ssize_t data, layout, name;  // Offsets of slots.
    npy_int64* allocations;         // The first field of `counts`.
    int open_journals;              // In all threads.
} gate;

static int find_slot(PyTypeObject* type, const char* name, Py_ssize_t* offset) {
    PyObject* slot = PyObject_GetAttrString((PyObject*)type, name);
    const int is_found = slot && (Py_IS_TYPE(slot, &PyMemberDescr_Type) || PyErr_BadArgument());
    if (is_found) *offset = ((PyMemberDescrObject*)slot)->d_member->offset;
    Py_XDECREF(slot);
    return is_found;
}

static PyObject* connect_gate(PyObject* module, PyObject* arguments) {
    Py_buffer counts;  // It is never released.
    if (!PyArg_ParseTuple(arguments, "OOOOO!O!O!w*O!O!", &gate.apply, &gate.plan, &gate.overlap,
                          &gate.fail, &PyDict_Type, &gate.scalar_types, &PyContextVar_Type, &gate.trace,
                          &PyContextVar_Type, &gate.mode, &counts, &PyType_Type, &gate.matrix_type,
                          &PyType_Type, &gate.pending_type) ||
        !(gate.backend = PyUnicode_InternFromString("backend")) ||
        !(gate.launch = PyUnicode_InternFromString("launch")) ||
        !find_slot(gate.matrix_type, "_held", &gate.data) ||
        !find_slot(gate.matrix_type, "_layout", &gate.layout) ||
        !find_slot(gate.matrix_type, "_name", &gate.name)) {
        return NULL;
    }
    gate.allocations = counts.buf;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// watch(`watching.live`)
static PyObject* watch(PyObject* module, PyObject* tapes) {
    if (!PyList_CheckExact(tapes)) return PyErr_BadArgument(), NULL;
    Py_XSETREF(gate.tapes, Py_NewRef(tapes));
    Py_RETURN_NONE;
}

static int is_watched(void) { return gate.tapes && PyList_GET_SIZE(gate.tapes); }

// One call's references. `key` holds the arguments of `_plan`, and `values` those of the launch.
enum { KEY_OP, KEY_OPTIONS, KEY_MODE, KEY_BACKEND, KEY_TARGET, KEY_KINDS };
typedef struct {
    PyObject *key[KEY_KINDS + MOST_OPERANDS], *values[1 + MOST_OPERANDS], *plan;
    Py_ssize_t count;
    PyObject* trace;  // That which records the call, if any does.
} Call;

// These are in trace.h.
static PyObject* recording_trace(void);
static int is_pending_in(PyObject* trace, PyObject* data);
static PyObject* record_call(Call* call, PyObject* target);

// Each stage gives one of these. On FAILED an exception is set.
typedef enum { FAILED = -1, UNUSUAL, FINE } Outcome;

static inline int is_noted(void) { return gate.open_journals && value_of(gate.journal) != Py_None; }

static inline Outcome check_eager(void) {
    if (!gate.apply) return PyErr_Format(PyExc_RuntimeError, "the gate is not connected"), FAILED;
    return value_of(gate.trace) == Py_None && !is_watched() && !is_noted() ? FINE : UNUSUAL;
}

// Whether it has been initialised, and holds data of its backend's.
static inline int is_settled(PyObject* matrix) {
    PyObject* data = SLOT(matrix, gate.data);
    return SLOT(matrix, gate.layout) && data && !Py_IS_TYPE(data, gate.pending_type);
}

static int open_operand(const Call* call, PyObject* matrix, PyObject** layout, PyObject** data) {
    *layout = Py_XNewRef(SLOT(matrix, gate.layout));
    *data = Py_XNewRef(SLOT(matrix, gate.data));
    return is_settled(matrix) || (call->trace && *layout && is_pending_in(call->trace, *data));
}

static Outcome find_plan(Call* call, PyObject* const* operands, PyObject* target) {
    PyObject* some_layout = NULL;
    if (target == Py_None) {
        call->key[KEY_TARGET] = Py_NewRef(Py_None);
    } else {
        if (!PyObject_TypeCheck(target, gate.matrix_type)) return UNUSUAL;
        if (!open_operand(call, target, &call->key[KEY_TARGET], &call->values[0])) return UNUSUAL;
        some_layout = call->key[KEY_TARGET];
    }
    for (Py_ssize_t index = 0; index < call->count; ++index) {
        PyObject **kind = &call->key[KEY_KINDS + index], **value = &call->values[1 + index];
        if (PyObject_TypeCheck(operands[index], gate.matrix_type)) {
            if (!open_operand(call, operands[index], kind, value)) return UNUSUAL;
            some_layout = *kind;
            continue;
        }
        *kind = Py_NewRef(Py_TYPE(operands[index]));
        *value = Py_NewRef(operands[index]);
        const int is_scalar = PyDict_Contains(gate.scalar_types, *kind);
        if (is_scalar != 1) return (Outcome)is_scalar;
    }
    if (!some_layout) return UNUSUAL;
    if (!(call->key[KEY_BACKEND] = PyObject_GetAttr(some_layout, gate.backend))) return FAILED;
    call->key[KEY_MODE] = Py_NewRef(value_of(gate.mode));
    call->plan = PyObject_Vectorcall(gate.plan, call->key, KEY_KINDS + call->count, NULL);
    return call->plan ? FINE : FAILED;
}

static PyObject** value_for(Call* call, PyObject* entry) {
    return &call->values[1 + PyLong_AsSsize_t(FIELD(entry, POSITION))];
}

// The bytes that a host array spans. Data on a device counts as spanning all.
typedef struct { npy_uintp low, high; } Span;

static Span span_of(PyObject* data) {
    if (!PyArray_CheckExact(data)) return (Span){0, NPY_MAX_UINTP};
    PyArrayObject* array = (PyArrayObject*)data;
    Span span = {(npy_uintp)PyArray_DATA(array), (npy_uintp)PyArray_DATA(array) + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
        const npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    return span;
}

static inline int spans_apart(PyObject* first, PyObject* second) {
    const Span one = span_of(first), other = span_of(second);
    return one.high <= other.low || other.high <= one.low;
}

static int start_together(PyObject* first, PyObject* second) {
    return first == second || (PyArray_CheckExact(first) && PyArray_CheckExact(second) &&
                               PyArray_DATA((PyArrayObject*)first) == PyArray_DATA((PyArrayObject*)second));
}

static Outcome check_pair_apart(PyObject* data, PyObject* layout, PyObject* out, PyObject* out_layout) {
    const int is_pending = Py_IS_TYPE(data, gate.pending_type);
    if (is_pending != Py_IS_TYPE(out, gate.pending_type) || (is_pending && FIELD(data, 0) != FIELD(out, 0)))
        return FINE;
    if (spans_apart(data, out)) return FINE;
    PyObject* answer = PyObject_CallFunctionObjArgs(gate.overlap, data, layout, out, out_layout, NULL);
    const Outcome outcome = !answer ? FAILED : answer == Py_False ? FINE : UNUSUAL;
    Py_XDECREF(answer);
    return outcome;
}

static Outcome check_apart(Call* call) {
    PyObject *reads = FIELD(call->plan, PLAN_READS), *out = call->values[0];
    Outcome outcome = FINE;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(reads) && outcome == FINE; ++index) {
        PyObject *read = FIELD(reads, index), *data = *value_for(call, read);
        if (FIELD(read, MAY_COINCIDE) != Py_True || !start_together(data, out))
            outcome = check_pair_apart(data, FIELD(read, READ_LAYOUT), out, FIELD(call->plan, PLAN_OUT));
    }
    return outcome;
}

static Outcome convert_scalars(Call* call) {
    PyObject* conversions = FIELD(call->plan, PLAN_CONVERSIONS);
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(conversions); ++index) {
        PyObject *entry = FIELD(conversions, index), **value = value_for(call, entry);
        Py_SETREF(*value, PyObject_CallOneArg(FIELD(entry, CONVERTER), *value));
        if (!*value) return FAILED;
    }
    return FINE;
}

// `PMAT`, which is defined after the gate is connected.
static PyTypeObject* facade_type;

// Freed matrices, for `wrap` to use again.
static struct { PyObject* matrices[16]; size_t count; } unused;

// The class adds nothing to the slots of `Matrix`, so this can stand in for Python's general code.
static void free_matrix(PyObject* matrix) {
    PyTypeObject* type = Py_TYPE(matrix);
    PyObject_GC_UnTrack(matrix);
    if (SLOT(matrix, facade_type->tp_weaklistoffset)) PyObject_ClearWeakRefs(matrix);
    PyObject *data = SLOT(matrix, gate.data), *layout = SLOT(matrix, gate.layout), *name = SLOT(matrix, gate.name);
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
    SLOT(matrix, gate.data) = Py_NewRef(data);
    SLOT(matrix, gate.layout) = Py_NewRef(layout);
    SLOT(matrix, gate.name) = Py_NewRef(Py_None);
    PyObject_GC_Track(matrix);  // `memory_stats` finds it there.
    return matrix;
}

static PyObject* new_result(Call* call) {
    call->values[0] = PyObject_CallNoArgs(FIELD(call->plan, PLAN_ALLOCATE));
    if (!call->values[0]) return NULL;
    ++*gate.allocations;
    return wrap(call->values[0], FIELD(call->plan, PLAN_OUT));
}

static PyObject* run(Call* call, PyObject* target) {
    PyObject* result = target == Py_None ? new_result(call) : Py_NewRef(target);
    PyObject* launch = result ? PyObject_GetAttr(FIELD(call->plan, PLAN_TASK), gate.launch) : NULL;
    PyObject* returned = launch ? PyObject_Vectorcall(launch, call->values, 1 + call->count, NULL) : NULL;
    Py_XDECREF(launch);
    if (returned) {
        Py_DECREF(returned);
        return result;
    }
    fail(gate.fail, call->plan);
    Py_XDECREF(result);
    return NULL;
}

// apply(op, operands, target, inplace, options=None)
static PyObject* apply(PyObject* module, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    const Outcome eager = check_eager();
    if (eager == FAILED) return NULL;

    PyObject *result = NULL, *trace = eager == FINE ? NULL : recording_trace();
    Outcome outcome = UNUSUAL;
    if ((eager == FINE || trace) && !keywords && (count == 4 || count == 5) && PyTuple_CheckExact(given[1]) &&
        PyTuple_GET_SIZE(given[1]) >= 1 && PyTuple_GET_SIZE(given[1]) <= MOST_OPERANDS) {
        PyObject* const* operands = &PyTuple_GET_ITEM(given[1], 0);
        PyObject* target = given[3] == Py_False ? given[2] : operands[0];
        if (given[3] == Py_False || (given[3] == Py_True && given[2] == Py_None && target != Py_None)) {
            Call call = {{given[0], count == 5 ? given[4] : Py_None}, .count = PyTuple_GET_SIZE(given[1])};
            call.trace = trace;
            outcome = find_plan(&call, operands, target);
            if (outcome == FINE) outcome = convert_scalars(&call);
            if (outcome == FINE && target != Py_None) outcome = check_apart(&call);
            if (outcome == FINE) result = trace ? record_call(&call, target) : run(&call, target);
            for (Py_ssize_t index = KEY_MODE; index < KEY_KINDS + call.count; ++index)
                Py_XDECREF(call.key[index]);
            for (Py_ssize_t index = 0; index <= call.count; ++index) Py_XDECREF(call.values[index]);
            Py_XDECREF(call.plan);
        }
    }
    return outcome == UNUSUAL ? PyObject_Vectorcall(gate.apply, given, count, keywords) : result;
}
