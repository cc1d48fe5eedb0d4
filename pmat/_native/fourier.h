// Fourier transforms by the loops that NumPy would call, on pmat's threads: pmat/backends/_numpy/fourier.py.
// A loop allocates and so can fail, which a kernel in a sequence could not report.
#pragma once

#include <errno.h>

#include "kernels.h"
#include "subnormals.h"

// A transform of every line along one axis. The loop's operands are the source, the factor and the target.
typedef struct {
    Parallel parallel;
    npy_intp threads;
    PyUFuncGenericFunction loop;
    void* data;
    double factor;
    npy_intp lines, lines_in_task, lengths[2], steps[5], tasks, rank;
    struct { npy_intp extent, steps[2]; } outer[];  // From task to task. The first axis is that of `lines`.
} FourierPass;

typedef struct {
    const FourierPass* table;
    char *source, *out;
    int lacked_memory;
} FourierCall;

static void transform_lines(void* context, npy_int64 begin, npy_int64 end) {
    FourierCall* call = context;
    const FourierPass* table = call->table;
    errno = 0;
    for (npy_intp task = begin; task < end; ++task) {
        char* data[] = {call->source, (char*)&table->factor, call->out};
        for (npy_intp axis = 0, rest = task; axis < table->rank; rest /= table->outer[axis++].extent) {
            data[0] += rest % table->outer[axis].extent * table->outer[axis].steps[0];
            data[2] += rest % table->outer[axis].extent * table->outer[axis].steps[1];
        }
        const npy_intp left = table->lines - task % table->outer[0].extent * table->lines_in_task;
        const npy_intp dimensions[] = {Py_MIN(left, table->lines_in_task), table->lengths[0], table->lengths[1]};
        table->loop(data, dimensions, table->steps, table->data);
    }
    // The loop raises MemoryError in its own thread, where Python would never see it.
    if (errno == ENOMEM) __atomic_store_n(&call->lacked_memory, 1, __ATOMIC_RELAXED);
}

// fourier(a tuple of passes, out, source). The passes after the first work in place.
static PyObject* fourier(PyObject* module, PyObject* arguments) {
    PyObject* passes;
    PyArrayObject *out, *source;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyTuple_Type, &passes, &PyArray_Type, &out, &PyArray_Type, &source))
        return NULL;
    FourierCall call = {.source = PyArray_DATA(source), .out = PyArray_DATA(out)};
    FloatMode mode;
    stop_flushing(&mode);
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(passes) && !call.lacked_memory; ++index) {
        call.table = (const FourierPass*)PyBytes_AS_STRING(PyTuple_GET_ITEM(passes, index));
        call.table->parallel(transform_lines, &call, call.table->tasks, call.table->threads);
        call.source = call.out;
    }
    Py_END_ALLOW_THREADS
    restore_mode(&mode);
    return PyErr_Occurred() ? NULL : call.lacked_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}
