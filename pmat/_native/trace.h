// `new_buffer`, `record` and `placement` of `Trace` in pmat/_runtime/tracing.py, on that object's own lists.
#pragma once

#include "context.h"
#include "overlap.h"

static struct {
    PyTypeObject *trace_type, *future_type;
    Py_ssize_t mark, log, uses, written, scalars, buffers, futures, maker, buffer, data;  // Slots.
} tracing;

// connect_trace(Trace, Future)
static PyObject* connect_trace(PyObject* module, PyObject* arguments) {
    PyTypeObject *trace, *future;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyType_Type, &trace, &PyType_Type, &future) ||
        !find_slot(trace, "mark", &tracing.mark) || !find_slot(trace, "log", &tracing.log) ||
        !find_slot(trace, "uses", &tracing.uses) || !find_slot(trace, "written", &tracing.written) ||
        !find_slot(trace, "scalars", &tracing.scalars) || !find_slot(trace, "buffers", &tracing.buffers) ||
        !find_slot(trace, "futures", &tracing.futures) || !find_slot(future, "maker", &tracing.maker) ||
        !find_slot(future, "buffer", &tracing.buffer) || !find_slot(future, "data", &tracing.data)) {
        return NULL;
    }
    tracing.trace_type = trace;
    tracing.future_type = future;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// The active trace, borrowed from the context, unless Python must see each op.
static PyObject* recording_trace(void) {
    if (is_watched() || is_noted()) return NULL;
    PyObject* trace = value_of(ambient.trace);
    return PyObject_TypeCheck(trace, tracing.trace_type) && SLOT(trace, tracing.mark) != Py_None ? trace : NULL;
}

static int is_pending_in(PyObject* trace, PyObject* data) {
    return SLOT(FIELD(data, 0), tracing.maker) == SLOT(trace, tracing.mark);
}

// Takes over `item`, which may be NULL.
static int append_new(PyObject* list, PyObject* item) {
    const int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

static PyObject* new_pending(PyObject* trace, PyObject* layout) {
    PyObject *buffers = SLOT(trace, tracing.buffers), *pending = NULL;
    PyObject* future = tracing.future_type->tp_alloc(tracing.future_type, 0);
    if (!future) return NULL;
    SLOT(future, tracing.maker) = Py_NewRef(SLOT(trace, tracing.mark));
    SLOT(future, tracing.data) = Py_NewRef(Py_None);
    if ((SLOT(future, tracing.buffer) = PyLong_FromSsize_t(PyList_GET_SIZE(buffers))) &&
        PyList_Append(buffers, layout) == 0 &&
        append_new(SLOT(trace, tracing.futures), PyWeakref_NewRef(future, NULL)) == 0 &&
        (pending = pending_type->tp_alloc(pending_type, 2))) {
        FIELD(pending, 0) = Py_NewRef(future);
        FIELD(pending, 1) = PyLong_FromLong(0);
    }
    Py_DECREF(future);
    return pending;
}

static int log_matrix(PyObject* trace, PyObject* data, PyObject* layout) {
    PyObject *log = SLOT(trace, tracing.log), *uses = SLOT(trace, tracing.uses);
    if (is_pending(data))
        return PyList_Append(log, SLOT(FIELD(data, 0), tracing.buffer)) || PyList_Append(log, FIELD(data, 1));
    return PyList_Append(log, Py_None) || PyList_Append(uses, data) || PyList_Append(uses, layout);
}

// `values` has the target's data, and then a value for each of the `kinds`, which are layouts and scalars' types.
static int record(PyObject* trace, PyObject* task, PyObject* layout, PyObject* const* kinds, PyObject* const* values,
                  Py_ssize_t count) {
    if (!PyObject_IsTrue(SLOT(layout, layout_slots.size))) return 0;
    const Py_ssize_t next_use = PyList_GET_SIZE(SLOT(trace, tracing.uses));
    int fails = (!is_pending(*values) && append_new(SLOT(trace, tracing.written), PyLong_FromSsize_t(next_use))) ||
                PyList_Append(SLOT(trace, tracing.log), task) || log_matrix(trace, *values, layout);
    for (Py_ssize_t index = 0; index < count && !fails; ++index) {
        fails = PyType_Check(kinds[index]) ? PyList_Append(SLOT(trace, tracing.scalars), values[1 + index])
                                           : log_matrix(trace, values[1 + index], kinds[index]);
    }
    return fails;
}

typedef struct { Span span; npy_intp address, place; } Use;

static int by_start(const void* first, const void* second) {
    const Use *x = first, *y = second;
    return x->span.low != y->span.low ? (x->span.low > y->span.low ? 1 : -1) : x->place > y->place ? 1 : -1;
}

// placement(uses) has for each the first of those that a chain of overlaps joins it to, and its distance from
// that. It is None if any is on a device.
static PyObject* placement(PyObject* module, PyObject* listed) {
    if (!PyList_CheckExact(listed)) return PyErr_BadArgument(), NULL;
    const Py_ssize_t count = PyList_GET_SIZE(listed) / 2;
    for (Py_ssize_t place = 0; place < count; ++place) {
        if (!PyArray_CheckExact(PyList_GET_ITEM(listed, 2 * place))) Py_RETURN_NONE;
    }
    Use* uses = PyMem_New(Use, count + 1);
    npy_intp(*found)[2] = PyMem_Calloc(count + 1, sizeof *found);
    Py_ssize_t filled = 0;
    for (Py_ssize_t place = 0; uses && found && place < count; ++place) {
        PyArrayObject* array = (PyArrayObject*)PyList_GET_ITEM(listed, 2 * place);
        if (PyArray_SIZE(array))
            uses[filled++] = (Use){span_of((PyObject*)array), (npy_intp)PyArray_DATA(array), place};
    }
    if (filled) qsort(uses, filled, sizeof *uses, by_start);
    npy_uintp end = 0;
    for (const Use *use = uses, *first = uses; filled-- > 0; ++use) {
        if (use->span.low >= end) first = use;
        end = Py_MAX(end, use->span.high);
        found[use->place][0] = first->place;
        found[use->place][1] = use->address - first->address;
    }
    PyObject* key =
        uses && found ? PyBytes_FromStringAndSize((char*)found, count * sizeof *found) : PyErr_NoMemory();
    PyMem_Free(uses);
    PyMem_Free(found);
    return key;
}
