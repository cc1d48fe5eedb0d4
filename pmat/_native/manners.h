// How a shortcut of each manner reads a call.
#pragma once

#include "families.h"
#include "routes.h"
#include "subscripts.h"

// As `Manner` in pmat/_runtime/shortcuts.py.
enum { PLAIN, SUBSCRIPT, PROTOCOL, DRAW, ELEMENT, GATE };
// The arguments of `__array_function__`.
enum { PACKED_FUNCTION = 1, PACKED_TYPES, PACKED_ARGUMENTS, PACKED_KEYWORDS, PACKED_COUNT };

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *function, *new_journal, *learn, *reuse, *weak_references;
    int manner;
} Shortcut;

static int add_attribute(Key* key, PyObject* owner, PyObject* name) {
    PyObject* value = PyObject_GenericGetAttr(owner, name);
    const int is_read = value ? add_value(key, value) : (PyErr_Clear(), 0);
    Py_XDECREF(value);  // The owner holds it.
    return is_read;
}

// Whether these are the arguments of `__array_function__`, and no other type has a claim on the call.
INLINE int is_packed(int manner, PyObject* const* given, Py_ssize_t count) {
    if (count != PACKED_COUNT || manner != PROTOCOL) return 0;
    PyObject* types = given[PACKED_TYPES];
    return PyTuple_CheckExact(types) && PyTuple_GET_SIZE(types) == 1 && FIELD(types, 0) == (PyObject*)facade_type &&
           PyTuple_CheckExact(given[PACKED_ARGUMENTS]) && PyDict_CheckExact(given[PACKED_KEYWORDS]);
}

INLINE int add_packed(Key* key, PyObject* arguments, PyObject* keywords) {
    const Py_ssize_t count = PyTuple_GET_SIZE(arguments), is_named = PyDict_GET_SIZE(keywords) > 0;
    int is_read = add_word(key, MOST_OPERANDS + 2 * count + is_named);  // It is no address, and no matrix's place.
    for (Py_ssize_t at = 0; is_read && at < count; ++at) is_read = add_value(key, FIELD(arguments, at));
    return is_read && (!is_named || add_option(key, keywords));
}

// Adds the arguments that the manner reads in its own way, and gives their number, or -1 if there is no key.
INLINE Py_ssize_t add_leading(Key* key, int manner, PyObject* const* given, Py_ssize_t count) {
    if (manner == PLAIN) return 0;
    if (manner == DRAW) {
        return count && add_attribute(key, given[0], names.typ) && add_attribute(key, given[0], names.state) ? 1 : -1;
    }
    if (manner == GATE) {  // The op, the operands, the target, `inplace` and the options.
        int is_read = count && add_object(key, given[0]);
        for (Py_ssize_t at = 1; is_read && at < count; ++at)
            is_read = at == 4 ? add_options(key, given[at]) : add_value(key, given[at]);
        return is_read ? count : -1;
    }
    if (!count || !Py_IS_TYPE(given[0], facade_type) || !add_matrix(key, given[0])) return -1;
    if (count == 1) return 1;
    if (manner == PROTOCOL) {
        if (!add_object(key, caller_name()) || !add_object(key, given[1])) return -1;
        if (!is_packed(manner, given, count)) return 2;
        return add_packed(key, given[PACKED_ARGUMENTS], given[PACKED_KEYWORDS]) ? count : -1;
    }
    if (key->sizes) return 1;
    PyObject *layout = LAYOUT(given[0]), *first = given[1];
    if (manner == ELEMENT) {
        const int has_all = count - 1 == PyTuple_GET_SIZE(SHAPE(layout));
        return has_all && add_subscript(key, layout, given + 1, count - 1, 0) ? count : 1;
    }
    if (!PyTuple_CheckExact(first)) return 1 + add_subscript(key, layout, &first, 1, 0);  // An array needs no view.
    if (!add_subscript(key, layout, &FIELD(first, 0), PyTuple_GET_SIZE(first), 1)) return 1;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(first); ++at) {
        if (is_matrix(FIELD(first, at)) && !add_matrix(key, FIELD(first, at))) return -1;
    }
    return 2;
}

INLINE int read_key(Key* key, PyObject* held, struct Sizes* sizes, void* self, int manner, PyObject* const* given,
                    Py_ssize_t count, PyObject* keywords) {
    start_key(key, held, sizes);
    key->pins_integers = manner == DRAW && !sizes;
    const Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    Py_ssize_t next = 0;
    int is_read = add_object(key, self) && add_word(key, (npy_uint64)named << 32 | count) &&
                  (next = add_leading(key, manner, given, count)) >= 0;
    while (is_read && next < count + named) is_read = add_value(key, given[next++]);
    for (next = 0; is_read && next < named; ++next) is_read = add_object(key, FIELD(keywords, next));
    return is_read;
}

// A call of one or two matrices and nothing else is *bare*. Such a call needs no key to tell it from others.
typedef struct {
    PyObject *function, *layout, *last_layout;  // The last is NULL if there is one matrix.
    PyObject* const* matrices;
} Bare;

INLINE int read_bare(Bare* call, void* self, int manner, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    call->function = self;
    if (is_packed(manner, given, count) && !PyDict_GET_SIZE(given[PACKED_KEYWORDS])) {
        PyObject *x = given[0], *arguments = given[PACKED_ARGUMENTS];
        call->function = given[PACKED_FUNCTION];
        given = &FIELD(arguments, 0), count = PyTuple_GET_SIZE(arguments);
        if (count && given[0] != x) return 0;
    }
    if (keywords || (count != 1 && (count != 2 || given[0] == given[1]))) return 0;
    for (Py_ssize_t at = 0; at < count; ++at) {
        if (!Py_IS_TYPE(given[at], facade_type) || !is_settled(given[at])) return 0;
    }
    call->layout = LAYOUT(given[0]);
    call->last_layout = count == 2 ? LAYOUT(given[1]) : NULL;
    call->matrices = given;
    return 1;
}
