// Works out the formulas of pmat/_ir/formulas.py, and has the steps of a script that take their values.
// A *sheet* is a `bytes` of 64-bit integers, which one call owns.
#pragma once

#include "launcher.h"
#include "layouts.h"
#include "script.h"

// As `Operation`.
enum {
    ADD, SUBTRACT, MULTIPLY, DIVIDE, SHIFT, BIT_LENGTH, SMALLER, LARGER,
    IS_LESS, IS_NOT_LESS, IS_EQUAL, IS_UNEQUAL
};

typedef npy_uint16 Place;
typedef struct { Place operation, result, left, right; } Line;

static inline npy_int64* values_on(PyObject* sheet) { return (npy_int64*)PyBytes_AS_STRING(sheet); }

// Whether the operation has Python's result, and if it is a condition, whether that holds.
static inline int work_out(Place operation, npy_int64 left, npy_int64 right, npy_int64* result) {
    switch (operation) {
        case ADD: return !__builtin_add_overflow(left, right, result);
        case SUBTRACT: return !__builtin_sub_overflow(left, right, result);
        case MULTIPLY: return !__builtin_mul_overflow(left, right, result);
        case DIVIDE: return right > 0 && (*result = left / right - (left % right < 0), 1);
        case SHIFT: return right >= 0 && right < 63 && !__builtin_mul_overflow(left, (npy_int64)1 << right, result);
        case BIT_LENGTH: return left >= 0 && (*result = left ? 64 - __builtin_clzll(left) : 0, 1);
        case SMALLER: return *result = Py_MIN(left, right), 1;
        case LARGER: return *result = Py_MAX(left, right), 1;
        case IS_LESS: return left < right;
        case IS_NOT_LESS: return left >= right;
        case IS_EQUAL: return left == right;
        default: return left != right;
    }
}

static int fits(PyObject* lines, npy_int64* values) {
    const Line *line = (Line*)PyBytes_AS_STRING(lines), *end = line + PyBytes_GET_SIZE(lines) / sizeof *line;
    while (line < end && work_out(line->operation, values[line->left], values[line->right], values + line->result))
        ++line;
    return line == end;
}

// The steps stand for a `Template`. Each takes its model, the places of its numbers and the sheet, and then more.
enum { MODEL, PLACES, SHEET, BEYOND_TEMPLATE };

// Gives the number of places, or -1.
static Py_ssize_t open_template(PyObject* const* given, Py_ssize_t count) {
    if (count < BEYOND_TEMPLATE || !PyBytes_CheckExact(given[PLACES]) || !PyBytes_CheckExact(given[SHEET]))
        return PyErr_BadArgument(), -1;
    return PyBytes_GET_SIZE(given[PLACES]) / sizeof(Place);
}

static inline void read_template(PyObject* const* given, npy_intp* numbers, Py_ssize_t length) {
    const Place* places = (Place*)PyBytes_AS_STRING(given[PLACES]);
    for (Py_ssize_t at = 0; at < length; ++at) numbers[at] = values_on(given[SHEET])[places[at]];
}

// The model is the lines that follow a reading, and the place is for the number that was read. It may decline.
static PyObject* fit_reading(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("fit_reading", BEYOND_TEMPLATE + 1, count) || open_template(given, count) < 0) return NULL;
    const npy_int64 number = PyLong_AsLongLong(given[BEYOND_TEMPLATE]);
    if (number == -1 && PyErr_Occurred()) return NULL;
    values_on(given[SHEET])[*(Place*)PyBytes_AS_STRING(given[PLACES])] = number;
    return fits(given[MODEL], values_on(given[SHEET])) ? Py_NewRef(Py_None) : (PyErr_SetNone(declined_error), NULL);
}

// A tuple of the numbers, or if the model is `int` the only one.
static PyObject* numbers_from(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    const Py_ssize_t length = open_template(given, count);
    if (length < 0) return NULL;
    npy_intp numbers[length + 1];
    read_template(given, numbers, length);
    return given[MODEL] == (PyObject*)&PyLong_Type ? PyLong_FromSsize_t(*numbers) : tuple_of(numbers, length);
}

// A layout like the model. The numbers are the shape and the strides.
static PyObject* layout_from(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    const Py_ssize_t length = open_template(given, count);
    if (length < 0) return NULL;
    npy_intp sizes[length + 1];
    read_template(given, sizes, length);
    PyObject* model = given[MODEL];
    return layout_with(&(Fields){BACKEND(model), SLOT(model, layout_slots.dtype),
                                 SLOT(model, layout_slots.writeable), length / 2, sizes});
}

// The model is a dtype, and the numbers are the shape and the strides in bytes. A view also has its offset among
// them, and is given data.
static PyObject* array_from(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    union { Maker maker; char room[sizeof(Maker) + (2 * NPY_MAXDIMS + 1) * sizeof(npy_intp)]; } space;
    const Py_ssize_t length = open_template(given, count), rank = length / 2, is_view = length % 2;
    if (length < 0 || !takes("array_from", BEYOND_TEMPLATE + is_view, count)) return NULL;
    if (rank > NPY_MAXDIMS || (is_view && !PyArray_Check(given[count - 1]))) return PyErr_BadArgument(), NULL;

    Maker* maker = &space.maker;
    read_template(given, maker->axes, length);
    maker->ob_base = (PyVarObject){.ob_base.ob_type = &maker_type, .ob_size = rank};
    maker->dtype = (PyArray_Descr*)given[MODEL];
    npy_intp bytes = PyDataType_ELSIZE(maker->dtype);
    for (Py_ssize_t axis = 0; axis < rank; ++axis) {
        if (__builtin_mul_overflow(bytes, maker->axes[axis], &bytes)) bytes = 0;
    }
    set_size(maker, is_view ? 0 : bytes);
    maker->flags = bytes ? NPY_ARRAY_BEHAVED : 0;  // NumPy makes an empty one, and refuses one that is too large.
    PyObject* array = is_view ? view_at(maker, (Array*)given[count - 1], maker->axes[2 * rank])
                              : make_new((PyObject*)maker, NULL, 0, NULL);
    if (array) PyArray_UpdateFlags((PyArrayObject*)array, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS);
    return array;
}

// The model is a `Launcher`, and the numbers are the bytes of its scratch, its size and its table.
static PyObject* launch_from(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    const Py_ssize_t length = open_template(given, count);
    if (length < 0) return NULL;
    if (length < 2 || !Py_IS_TYPE(given[MODEL], &launcher_type)) return PyErr_BadArgument(), NULL;
    if (!((Launcher*)given[MODEL])->kernel && read_form((Launcher*)given[MODEL]) < 0) return NULL;
    npy_intp numbers[length];
    read_template(given, numbers, length);
    Launcher launcher = *(Launcher*)given[MODEL];
    launcher.scratch_bytes = numbers[0];
    launcher.size = numbers[1];
    launcher.table = (npy_uint64*)numbers + 2;
    return launch((PyObject*)&launcher, given + BEYOND_TEMPLATE, count - BEYOND_TEMPLATE, NULL);
}
