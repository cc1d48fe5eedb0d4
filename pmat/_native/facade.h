// The slots of `PMAT` and of its properties. Python's general ones take as long as NumPy takes to make a view.
// If a program replaces one of the methods, Python puts its own slot back.
#pragma once

#include "shortcuts.h"

static struct {
    PyObject *getitem, *setitem;  // Shortcuts.
    Py_ssize_t getter;            // The offset of a property's `fget`.
} facade;

static PyObject* get_item(PyObject* x, PyObject* subscript) {
    return call_by_key((Shortcut*)facade.getitem, SUBSCRIPT, (PyObject*[]){x, subscript}, 2, NULL);
}

static objobjargproc pythons_set_item;

static int set_item(PyObject* x, PyObject* subscript, PyObject* value) {
    if (!value) return pythons_set_item(x, subscript, value);
    PyObject* result = call_by_key((Shortcut*)facade.setitem, SUBSCRIPT, (PyObject*[]){x, subscript, value}, 3, NULL);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

// connect_facade(PMAT, its `__getitem__`, its `__setitem__`)
static PyObject* connect_facade(PyObject* module, PyObject* arguments) {
    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyType_Type, &facade_type, &shortcut_type, &facade.getitem,
                          &shortcut_type, &facade.setitem)) {
        return NULL;
    }
    pythons_set_item = facade_type->tp_as_mapping->mp_ass_subscript;
    facade_type->tp_as_mapping->mp_subscript = get_item;
    facade_type->tp_as_mapping->mp_ass_subscript = set_item;
    facade_type->tp_dealloc = free_matrix;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// The twins of the getters of those names.

// The result is borrowed.
INLINE PyObject* of_layout(PyObject* x, Py_ssize_t field) {
    const int has_slots = Py_IS_TYPE(x, facade_type) || PyObject_TypeCheck(x, gate.matrix_type);
    PyObject* layout = has_slots ? SLOT(x, gate.layout) : NULL;
    if (layout) return SLOT(layout, field);
    return PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute '_layout'", Py_TYPE(x)->tp_name);
}

static PyObject* get_shape(PyObject* module, PyObject* x) { return Py_XNewRef(of_layout(x, layout_slots.shape)); }
static PyObject* get_size(PyObject* module, PyObject* x) { return Py_XNewRef(of_layout(x, layout_slots.size)); }
static PyObject* get_dtype(PyObject* module, PyObject* x) { return Py_XNewRef(of_layout(x, layout_slots.dtype)); }

static PyObject* get_ndim(PyObject* module, PyObject* x) {
    PyObject* shape = of_layout(x, layout_slots.shape);
    return shape ? PyLong_FromLong(PyTuple_GET_SIZE(shape)) : NULL;
}

static PyObject* get_property(PyObject* self, PyObject* x, PyObject* owner) {
    PyObject* getter = SLOT(self, facade.getter);
    if (!x || x == Py_None || !getter) return PyProperty_Type.tp_descr_get(self, x, owner);
    if (Py_IS_TYPE(getter, &shortcut_type)) return call_in_manner((Shortcut*)getter, PLAIN, &x, 1, NULL);
    return call_quickly(getter, &x, 1);
}

// `Property` is a `property` that is sooner to reach a getter in C.
static int add_property(PyObject* module) {
    PyObject* type = PyObject_CallFunction((PyObject*)&PyType_Type, "s(O){ss}", "Property", &PyProperty_Type,
                                           "__module__", PyModule_GetName(module));
    const int is_made = type && find_slot(&PyProperty_Type, "fget", &facade.getter);
    if (is_made) ((PyTypeObject*)type)->tp_descr_get = get_property;
    const int status = is_made ? PyModule_AddObjectRef(module, "Property", type) : -1;
    Py_XDECREF(type);
    return status;
}
