// Finds an operator's operand that is about to be freed, as `a * b` is in `a * b + c`.
//
// One reference is no proof, since C code may call with one that it borrows from a container. So that one
// must be the interpreter's own, in the very slot of its stack that the running operator is about to clear.
#pragma once

#include "call_keys.h"

// Later versions put borrowed references on the stack.
#if PY_VERSION_HEX < 0x030E0000 && !defined(PYPY_VERSION) && __has_include(<internal/pycore_frame.h>)
#define Py_BUILD_CORE 1
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#define STACK_OF(frame, code) ((frame)->f_frame->localsplus + (code)->co_nlocalsplus)
#endif

#define SMALLEST_REUSED (256 << 10)  // Bytes. Smaller results stay in cache anyway.

static PyObject* operand_slots;  // As in pmat/_runtime/temporaries.py.

// The size of a host matrix that has one reference, and whose memory nothing else can reach. Else 0.
static npy_intp unshared_bytes(PyObject* x) {
    if (Py_REFCNT(x) != 1 || !Py_IS_TYPE(x, facade_type)) return 0;
    PyArrayObject* data = (PyArrayObject*)DATA(x);
    const int is_alone = data && PyArray_CheckExact(data) && Py_REFCNT(data) == 1 && !PyArray_BASE(data) &&
                         PyArray_CHKFLAGS(data, NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE) &&
                         NAME(x) == Py_None && !SLOT(x, facade_type->tp_weaklistoffset);
    return is_alone ? PyArray_NBYTES(data) : 0;
}

static inline int is_too_small_to_reuse(PyObject* x) {
    PyArrayObject* data = (PyArrayObject*)DATA(x);
    return !PyArray_CheckExact(data) || PyArray_NBYTES(data) < SMALLEST_REUSED;
}

// The interpreter hands an operator with such operands straight to the matrix.
static int is_plain_operand(PyObject* x) {
    return Py_IS_TYPE(x, facade_type) || PyFloat_CheckExact(x) || PyLong_CheckExact(x) ||
           PyComplex_CheckExact(x) || is_numpy_number(x);
}

static Outcome check_on_the_stack(PyObject* first, PyObject* last, Py_ssize_t count) {
    Outcome outcome = UNUSUAL;
#ifdef STACK_OF
    PyFrameObject* frame = PyEval_GetFrame();
    if (!frame) return UNUSUAL;
    PyCodeObject* code = PyFrame_GetCode(frame);
    PyObject* found = PyObject_CallFunction(operand_slots, "Oin", code, PyFrame_GetLasti(frame), count);
    const Py_ssize_t slot = found ? PyLong_AsSsize_t(found) : -1;
    if (!found) {
        outcome = FAILED;
    } else if (slot >= 0 && slot + count <= code->co_stacksize) {
        PyObject *left = STACK_OF(frame, code)[slot], *right = STACK_OF(frame, code)[slot + count - 1];
        if ((left == first && right == last) || (left == last && right == first)) outcome = FINE;
    }
    Py_XDECREF(found);
    Py_DECREF(code);
#endif
    return outcome;
}

// Calls `reuse(spare, *operands)` if one of them is spare.
static Outcome reuse_an_operand(PyObject* reuse, PyObject* const* operands, Py_ssize_t count,
                                PyObject** result) {
    if (count != 1 && count != 2) return UNUSUAL;
    PyObject *first = operands[0], *last = operands[count - 1];
    const npy_intp in_first = unshared_bytes(first), in_last = unshared_bytes(last);
    if (Py_MAX(in_first, in_last) < SMALLEST_REUSED || !is_plain_operand(first) || !is_plain_operand(last) ||
        !is_eager()) {
        return UNUSUAL;
    }
    PyObject* arguments[] = {in_first >= in_last ? first : last, first, last};
    const Outcome outcome = check_on_the_stack(first, last, count);
    if (outcome != FINE) return outcome;
    if (!unshared_bytes(arguments[0])) return UNUSUAL;  // Python has run since the first look.
    return (*result = PyObject_Vectorcall(reuse, arguments, 1 + count, NULL)) ? FINE : FAILED;
}
