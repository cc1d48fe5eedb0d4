// What the parts of the extension share. Each part has a Python twin, which runs where this is not built.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

// Calls with more operands than this are rare, and take the Python path.
#define MOST_OPERANDS 16

#define INLINE static inline __attribute__((always_inline))
#define NOT_INLINE static __attribute__((noinline))
#define FIELD PyTuple_GET_ITEM
#define SLOT(object, offset) (*(PyObject**)((char*)(object) + (offset)))
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
typedef PyObject* (*FastMethod)(PyObject* self, PyObject* const* arguments, Py_ssize_t count);

// Of a quick path. On UNUSUAL the Python form must run, and on FAILED an exception is set.
typedef enum { FAILED = -1, UNUSUAL, FINE } Outcome;

// Of attributes.
static struct { PyObject *name, *launch, *typ, *state, *function, *plans, *misses, *in_python, *address; } names;

#define INTERN(field, text) (names.field = PyUnicode_InternFromString(text))

static int start_names(void) {
    return INTERN(name, "__name__") && INTERN(launch, "launch") && INTERN(typ, "_typ") && INTERN(state, "_state") &&
           INTERN(function, "_function") && INTERN(plans, "_plans") && INTERN(misses, "_misses") &&
           INTERN(in_python, "_call_in_python") && INTERN(address, "address");
}

static int find_slot(PyTypeObject* type, const char* name, Py_ssize_t* offset) {
    PyObject* slot = PyObject_GetAttrString((PyObject*)type, name);
    const int is_found = slot && (Py_IS_TYPE(slot, &PyMemberDescr_Type) || PyErr_BadArgument());
    if (is_found) *offset = ((PyMemberDescrObject*)slot)->d_member->offset;
    Py_XDECREF(slot);
    return is_found;
}

static inline npy_uint64 mixed(npy_uint64 hash, npy_uint64 word) { return (hash << 23 | hash >> 41) + word; }

static inline npy_uint64 scrambled(npy_uint64 hash) {
    hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 32;
}

// A place, an extent or a stride of ours, which is an `int`. Most have one digit.
static inline Py_ssize_t count_in(PyObject* number) {
#if PY_VERSION_HEX < 0x030C0000
    if ((size_t)(Py_SIZE(number) + 1) <= 2) return Py_SIZE(number) * ((PyLongObject*)number)->ob_digit[0];
#else
    if (PyUnstable_Long_IsCompact((PyLongObject*)number)) return PyUnstable_Long_CompactValue((PyLongObject*)number);
#endif
    return PyLong_AsSsize_t(number);
}

static int takes(const char* name, Py_ssize_t wanted, Py_ssize_t given) {
    if (given != wanted)
        PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, not %zd", name, wanted, given);
    return given == wanted;
}

static PyObject* tuple_with(PyObject* const* items, Py_ssize_t count) {
    PyObject* tuple = PyTuple_New(count);
    for (Py_ssize_t index = 0; tuple && index < count; ++index) FIELD(tuple, index) = Py_NewRef(items[index]);
    return tuple;
}

// Unless another thread has moved the item meanwhile.
static inline void move_to_front(PyObject* list, Py_ssize_t place, PyObject* item) {
    if (!place || place >= PyList_GET_SIZE(list) || PyList_GET_ITEM(list, place) != item) return;
    PyObject** items = PySequence_Fast_ITEMS(list);
    memmove(items + 1, items, place * sizeof *items);
    items[0] = item;
}

// `PyObject_Vectorcall` without its checks, which take longer than most steps of a script.
static inline PyObject* call_quickly(PyObject* function, PyObject* const* arguments, Py_ssize_t count) {
    PyTypeObject* type = Py_TYPE(function);
    if (type == &PyCFunction_Type) {
        PyMethodDef* method = ((PyCFunctionObject*)function)->m_ml;
        PyObject* self = ((PyCFunctionObject*)function)->m_self;
        if (method->ml_flags == METH_O && count == 1) return method->ml_meth(self, arguments[0]);
        if (method->ml_flags == METH_FASTCALL)
            return ((FastMethod)(void (*)(void))method->ml_meth)(self, arguments, count);
    }
    vectorcallfunc call = NULL;
    if (PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL))
        call = *(vectorcallfunc*)((char*)function + type->tp_vectorcall_offset);
    return (call ? call : PyObject_Vectorcall)(function, arguments, count, NULL);
}

// Lets Python reword the exception that is set: `handler(subject, error)` raises.
static void fail(PyObject* handler, PyObject* subject) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_XDECREF(PyObject_CallFunctionObjArgs(handler, subject, error, NULL));
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}
