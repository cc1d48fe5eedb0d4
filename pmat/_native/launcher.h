// Launches on the host. `Launcher` is the twin of `_python_launcher` in pmat/backends/_numpy/launching.py.
#pragma once

#include <stddef.h>

#include "context.h"
#include "kernels.h"
#include "subnormals.h"

#define FEWEST_WITHOUT_GIL (1 << 14)  // Elements. Getting the GIL back from a busy thread takes milliseconds.

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    Kernel kernel;
    PyObject *form, *dtypes;  // The first holds the second.
    npy_uint64* table;
    Py_ssize_t scratch_bytes, box_words, size;
} Launcher;

// An array travels as its address, and anything else as a value of `dtype`. A complex one may not fit, so the
// word has the address of a box of two words, taken from `boxes`.
static int fill_word(npy_uint64* word, PyObject* value, PyArray_Descr* dtype, npy_uint64** boxes) {
    *word = 0;
    if (PyArray_CheckExact(value)) return *word = (npy_uintp)PyArray_DATA((PyArrayObject*)value), 0;
    if (PyDataType_ISCOMPLEX(dtype)) {
        *word = (npy_uintp)*boxes;
        word = *boxes;
        *boxes += 2;
    }
    if (Py_TYPE(value) == dtype->typeobj && PyDataType_ELSIZE(dtype) == sizeof *word)
        memcpy(word, &PyArrayScalar_VAL(value, UInt64), sizeof *word);
    else if (Py_TYPE(value) == dtype->typeobj) memcpy(word, &PyArrayScalar_VAL(value, UInt8), PyDataType_ELSIZE(dtype));
    else return PyArray_Pack(dtype, word, value);
    return 0;
}

static PyObject* launch(PyObject* object, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
    const Launcher* self = (Launcher*)object;
    const Py_ssize_t count = PyTuple_GET_SIZE(self->dtypes);
    if (!takes("a launch", count, keywords ? -1 : PyVectorcall_NARGS(flagged_count))) return NULL;

    // The arguments' words, the scratch's address, the boxes, and then the scratch.
    const Py_ssize_t bytes = 8 * (count + 1 + self->box_words) + self->scratch_bytes;
    npy_uint64 nearby[64], *words = bytes <= (Py_ssize_t)sizeof nearby ? nearby : PyMem_RawMalloc(bytes);
    if (!words) return PyErr_NoMemory();
    npy_uint64* boxes = words + count + 1;
    words[count] = (npy_uintp)(boxes + self->box_words);
    FloatMode mode;
    stop_flushing(&mode);
    int status = 0;
    for (Py_ssize_t index = 0; index < count && status == 0; ++index)
        status = fill_word(words + index, given[index], (PyArray_Descr*)PyTuple_GET_ITEM(self->dtypes, index), &boxes);

    if (status == 0) {
        PyThreadState* thread = self->size >= FEWEST_WITHOUT_GIL ? PyEval_SaveThread() : NULL;
        self->kernel(self->table, words);
        if (thread) PyEval_RestoreThread(thread);
    }
    restore_mode(&mode);
    if (words != nearby) PyMem_RawFree(words);
    return status == 0 ? Py_NewRef(Py_None) : NULL;
}

static int read_form(Launcher* self) {
    unsigned long long address;
    PyObject *words, *size, *unused;
    if (!PyArg_ParseTuple(self->form, "KO!O!nOO", &address, &PyTuple_Type, &words, &PyTuple_Type, &self->dtypes,
                          &self->scratch_bytes, &size, &unused)) {
        return -1;
    }
    if ((self->size = PyNumber_AsSsize_t(size, NULL)) == -1 && PyErr_Occurred()) return -1;  // It saturates.
    npy_uint64* table = PyMem_New(npy_uint64, PyTuple_GET_SIZE(words));
    if (!table) return PyErr_NoMemory(), -1;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(words); ++at) {
        table[at] = PyLong_AsUnsignedLongLongMask(FIELD(words, at));
        if (table[at] == NPY_MAX_UINT64 && PyErr_Occurred()) return PyMem_Free(table), -1;
    }
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(self->dtypes); ++index)
        self->box_words += 2 * PyDataType_ISCOMPLEX((PyArray_Descr*)PyTuple_GET_ITEM(self->dtypes, index));
    self->table = table;
    self->kernel = (Kernel)(npy_uintp)address;
    self->call = launch;
    return 0;
}

// It reads the form only now, since one that is never launched may have formulas in place of numbers.
static PyObject* first_launch(PyObject* object, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
    return read_form((Launcher*)object) < 0 ? NULL : launch(object, given, flagged_count, keywords);
}

// Launcher(a `Native`)
static PyObject* new_launcher(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
    PyObject* form;
    if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &form)) return NULL;
    Launcher* self = (Launcher*)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->call = first_launch;
    self->form = Py_NewRef(form);
    return (PyObject*)self;
}

static void free_launcher(PyObject* object) {
    PyMem_Free(((Launcher*)object)->table);
    Py_DECREF(((Launcher*)object)->form);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef launcher_members[] = {{"form", T_OBJECT, offsetof(Launcher, form), READONLY}, {NULL}};

static PyTypeObject launcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pmat._native._extension.Launcher",
    .tp_basicsize = sizeof(Launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Launcher, call),
    .tp_call = PyVectorcall_Call,
    .tp_members = launcher_members,
    .tp_new = new_launcher,
    .tp_dealloc = free_launcher,
};

// quietly(context, function, ...) calls the function in a copy of the context, without flushing.
static PyObject* quietly(PyObject* module, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    if (count < 2) return PyErr_BadArgument(), NULL;
    PyObject* context = PyContext_Copy(given[0]);
    if (!context || PyContext_Enter(context) < 0) return Py_XDECREF(context), NULL;
    FloatMode mode;
    stop_flushing(&mode);
    PyObject* result = PyObject_Vectorcall(given[1], given + 2, count - 2, keywords);
    restore_mode(&mode);
    return leave(context, result);
}

// call_ufunc(context, ufunc, out, *inputs) is `quietly(context, ufunc, *inputs, out)`.
static PyObject* call_ufunc(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count != 4 && !takes("call_ufunc", 5, count)) return NULL;
    PyObject* arguments[] = {given[0], given[1], given[3], given[count - 1], NULL};
    arguments[count - 1] = given[2];
    return quietly(module, arguments, count, NULL);
}

// call_next(iterator, *arguments) is `next(iterator)(*arguments)`, for an iterator that never ends.
static PyObject* call_next(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count < 1 || !PyIter_Check(given[0])) return PyErr_BadArgument(), NULL;
    PyObject* function = PyIter_Next(given[0]);
    if (!function) return PyErr_Occurred() ? NULL : (PyErr_BadArgument(), NULL);
    PyObject* result = PyObject_Vectorcall(function, given + 1, count - 1, NULL);
    Py_DECREF(function);
    return result;
}
