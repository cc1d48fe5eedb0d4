// The twin of `strided` in pmat/_ir/layout.py. A new size brings new layouts, which Python is slow to make.
#pragma once

#include "module.h"

#define FEWEST_LAYOUT_PLACES 4096

static struct { Py_ssize_t backend, dtype, shape, strides, writeable, size; } layout_slots;

#define BACKEND(layout) SLOT(layout, layout_slots.backend)
#define DTYPE(layout) ((PyArray_Descr*)SLOT(layout, layout_slots.dtype))
#define SHAPE(layout) SLOT(layout, layout_slots.shape)
#define STRIDES(layout) SLOT(layout, layout_slots.strides)

// The table holds each layout. When it is half full, it drops those that nothing else holds.
static struct {
    PyTypeObject* type;
    PyObject* unshared;  // Makes one whose sizes are no 64-bit integers.
    struct { npy_uint64 hash; PyObject* layout; } *places;
    size_t count, room;
} interned;

static void place_layout(npy_uint64 hash, PyObject* layout) {
    size_t place = hash & (interned.room - 1);
    while (interned.places[place].layout) place = (place + 1) & (interned.room - 1);
    interned.places[place].hash = hash;
    interned.places[place].layout = layout;
    ++interned.count;
}

static int sweep_layouts(void) {
    __typeof__(interned.places) old = interned.places;
    const size_t old_room = interned.room;
    size_t held = 0, room = FEWEST_LAYOUT_PLACES;
    for (size_t place = 0; place < old_room; ++place) held += old[place].layout && Py_REFCNT(old[place].layout) > 1;
    while (room < 4 * held) room *= 2;
    if (!(interned.places = PyMem_Calloc(room, sizeof *old))) return interned.places = old, PyErr_NoMemory(), -1;
    interned.room = room;
    interned.count = 0;
    for (size_t place = 0; place < old_room; ++place) {
        if (!old[place].layout || Py_REFCNT(old[place].layout) == 1) continue;
        place_layout(old[place].hash, old[place].layout);
        old[place].layout = NULL;
    }
    // A backend that goes with its last layout may run any code, so this comes last.
    for (size_t place = 0; place < old_room; ++place) Py_XDECREF(old[place].layout);
    PyMem_Free(old);
    return 0;
}

// connect_layouts(`Layout`, `_unshared`)
static PyObject* connect_layouts(PyObject* module, PyObject* arguments) {
    if (!PyArg_ParseTuple(arguments, "O!O", &PyType_Type, &interned.type, &interned.unshared) ||
        !find_slot(interned.type, "backend", &layout_slots.backend) ||
        !find_slot(interned.type, "dtype", &layout_slots.dtype) ||
        !find_slot(interned.type, "shape", &layout_slots.shape) ||
        !find_slot(interned.type, "strides", &layout_slots.strides) ||
        !find_slot(interned.type, "writeable", &layout_slots.writeable) ||
        !find_slot(interned.type, "size", &layout_slots.size) || sweep_layouts() < 0) {
        return NULL;
    }
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// A layout's fields, borrowed.
typedef struct {
    PyObject *backend, *dtype, *writeable;
    Py_ssize_t rank;
    npy_intp* sizes;  // The shape, then the strides.
} Fields;

static inline int has_sizes(PyObject* tuple, const npy_intp* sizes, Py_ssize_t rank) {
    if (PyTuple_GET_SIZE(tuple) != rank) return 0;
    while (rank && count_in(FIELD(tuple, rank - 1)) == sizes[rank - 1]) --rank;
    return !rank;
}

static PyObject* known_layout(const Fields* fields, npy_uint64 hash) {
    for (size_t place = hash;; ++place) {
        PyObject* layout = interned.places[place &= interned.room - 1].layout;
        if (!layout) return NULL;
        if (interned.places[place].hash == hash && BACKEND(layout) == fields->backend &&
            SLOT(layout, layout_slots.writeable) == fields->writeable &&
            has_sizes(SHAPE(layout), fields->sizes, fields->rank) &&
            has_sizes(STRIDES(layout), fields->sizes + fields->rank, fields->rank) &&
            PyArray_EquivTypes(DTYPE(layout), (PyArray_Descr*)fields->dtype)) {
            return Py_NewRef(layout);
        }
    }
}

static PyObject* tuple_of(const npy_intp* sizes, Py_ssize_t count) {
    PyObject* tuple = PyTuple_New(count);
    for (Py_ssize_t at = 0; tuple && at < count; ++at) {
        if (!(FIELD(tuple, at) = PyLong_FromSsize_t(sizes[at]))) Py_CLEAR(tuple);
    }
    if (tuple && count) PyObject_GC_UnTrack(tuple);
    return tuple;
}

// The number of elements must fit in an `npy_intp`. It makes the strides canonical.
static PyObject* layout_with(const Fields* fields) {
    const Py_ssize_t rank = fields->rank;
    npy_intp size = 1, *shape = fields->sizes, *strides = shape + rank;
    for (Py_ssize_t axis = 0; axis < rank; ++axis) size *= shape[axis];
    npy_uint64 hash = 256 * PyDataType_ELSIZE((PyArray_Descr*)fields->dtype) + ((PyArray_Descr*)fields->dtype)->kind;
    for (Py_ssize_t axis = 0; axis < rank; ++axis) {
        if (!size || shape[axis] == 1) strides[axis] = 0;
        hash = mixed(mixed(hash, shape[axis]), strides[axis]);
    }
    PyObject *known = known_layout(fields, hash = scrambled(hash)), *made;
    if (known || !(made = interned.type->tp_alloc(interned.type, 0))) return known;

    PyObject_GC_UnTrack(made);  // The table holds it, so the collector could never free it.
    BACKEND(made) = Py_NewRef(fields->backend);
    SLOT(made, layout_slots.dtype) = Py_NewRef(fields->dtype);
    SLOT(made, layout_slots.writeable) = Py_NewRef(fields->writeable);
    const int is_made = (SHAPE(made) = tuple_of(shape, rank)) &&
                        (STRIDES(made) = tuple_of(strides, rank)) &&
                        (SLOT(made, layout_slots.size) = PyLong_FromSsize_t(size)) &&
                        (2 * interned.count < interned.room || sweep_layouts() == 0);
    // A finalizer may have made the same meanwhile.
    if (!is_made || (known = known_layout(fields, hash))) return Py_DECREF(made), known;
    place_layout(hash, made);
    return Py_NewRef(made);
}

static int read_sizes(PyObject* tuple, npy_intp* sizes, Py_ssize_t rank) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) != rank) return 0;
    for (Py_ssize_t axis = 0; axis < rank; ++axis) {
        sizes[axis] = PyNumber_AsSsize_t(FIELD(tuple, axis), PyExc_OverflowError);
        if (sizes[axis] == -1 && PyErr_Occurred()) return PyErr_Clear(), 0;
    }
    return 1;
}

// strided(backend, dtype, shape, strides, writeable)
static PyObject* strided(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("strided", 5, count)) return NULL;
    if (!interned.room || !PyArray_DescrCheck(given[1]) || !PyTuple_Check(given[2])) return PyErr_BadArgument(), NULL;
    const int writeable = PyObject_IsTrue(given[4]);
    if (writeable < 0) return NULL;
    npy_intp sizes[2 * NPY_MAXDIMS], size = 1;
    const Py_ssize_t rank = PyTuple_GET_SIZE(given[2]);
    int is_usual = rank <= NPY_MAXDIMS && read_sizes(given[2], sizes, rank) && read_sizes(given[3], sizes + rank, rank);
    for (Py_ssize_t axis = 0; is_usual && axis < rank; ++axis)
        is_usual = !__builtin_mul_overflow(size, sizes[axis], &size);
    if (!is_usual) return PyObject_Vectorcall(interned.unshared, given, count, NULL);
    return layout_with(&(Fields){given[0], given[1], writeable ? Py_True : Py_False, rank, sizes});
}
