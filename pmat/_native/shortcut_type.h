// To all but its callers, a shortcut is the function: to `inspect`, `help` and `pickle`.
#pragma once

#include "shortcuts.h"

static PyObject* shortcut_attribute(PyObject* self, PyObject* name) {
    static const char* const own[] = {"__call__", "__get__", "__reduce__", "__reduce_ex__"};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(own); ++index) {
        if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, own[index]) == 0)
            return PyObject_GenericGetAttr(self, name);
    }
    return PyObject_GetAttr(((Shortcut*)self)->function, name);
}

static int set_shortcut_attribute(PyObject* self, PyObject* name, PyObject* value) {
    return PyObject_SetAttr(((Shortcut*)self)->function, name, value);
}

static PyObject* describe_shortcut(PyObject* self) { return PyObject_Repr(((Shortcut*)self)->function); }

static PyObject* reduce_shortcut(PyObject* self, PyObject* arguments) {
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyObject* bind_shortcut(PyObject* self, PyObject* instance, PyObject* owner) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

// Shortcut(function, a function that makes its journals, `learn` or None, manner, reuse)
static PyObject* new_shortcut(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
    PyObject *function, *new_journal, *learn, *reuse;
    int manner;
    if (!PyArg_ParseTuple(arguments, "OOOiO", &function, &new_journal, &learn, &manner, &reuse)) return NULL;
    Shortcut* self = (Shortcut*)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->call = manner == PROTOCOL ? call_protocol : manner == GATE ? call_gate : call_shortcut;
    self->function = Py_NewRef(function);
    self->new_journal = Py_NewRef(new_journal);
    self->learn = Py_NewRef(learn);
    self->reuse = Py_NewRef(reuse);
    self->manner = manner;
    return (PyObject*)self;
}

static void free_shortcut(PyObject* object) {
    Shortcut* self = (Shortcut*)object;
    if (self->weak_references) PyObject_ClearWeakRefs(object);
    Py_DECREF(self->function);
    Py_DECREF(self->new_journal);
    Py_DECREF(self->learn);
    Py_DECREF(self->reuse);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef shortcut_methods[] = {
    {"__reduce__", reduce_shortcut, METH_VARARGS, NULL},
    {"__reduce_ex__", reduce_shortcut, METH_VARARGS, NULL},
    {NULL},
};

static PyTypeObject shortcut_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pmat._native._extension.Shortcut",
    .tp_basicsize = sizeof(Shortcut),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(Shortcut, call),
    .tp_weaklistoffset = offsetof(Shortcut, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_getattro = shortcut_attribute,
    .tp_setattro = set_shortcut_attribute,
    .tp_repr = describe_shortcut,
    .tp_methods = shortcut_methods,
    .tp_descr_get = bind_shortcut,
    .tp_new = new_shortcut,
    .tp_dealloc = free_shortcut,
};
