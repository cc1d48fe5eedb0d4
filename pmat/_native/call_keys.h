// All that tells one call from another, but for the addresses and the values of its matrices.
// Reading a key runs no Python code, so it can borrow its references.
#pragma once

#include "gate.h"

#define MOST_WORDS 96
#define MOST_NUMBERS 24

// Words are the addresses of immutable objects, and counts. No key's words begin with all of another's.
typedef struct {
    npy_uint64 words[MOST_WORDS + 2 * MOST_NUMBERS], bits[2 * MOST_NUMBERS], hash;
    PyObject *matrices[MOST_OPERANDS], *numbers[MOST_NUMBERS];  // Host arrays count as matrices.
    int word_count, bit_count, matrix_count, number_count;
    Py_ssize_t offset;  // In bytes, of the view that a subscript of integers and slices takes. Else 0.
    int has_offset, pins_integers;
    PyObject* held;  // If it is a list, it gets the objects whose addresses are words.
    struct Sizes* sizes;  // If the key is a family's, what it leaves out.
} Key;

static int add_sizes(Key* key, PyObject* matrix);  // In families.h.

INLINE void start_key(Key* key, PyObject* held, struct Sizes* sizes) {
    key->hash = key->offset = 0;
    key->word_count = key->bit_count = key->matrix_count = key->number_count = key->has_offset = 0;
    key->held = held;
    key->sizes = sizes;
}

INLINE void put_word(Key* key, npy_uint64 word) {
    key->words[key->word_count++] = word;
    key->hash = mixed(key->hash, word);
}

// Each of these gives 0 if the call can have no key, and then sets no exception.

INLINE int add_word(Key* key, npy_uint64 word) { return key->word_count < MOST_WORDS && (put_word(key, word), 1); }

INLINE int add_object(Key* key, void* object) {
    if (key->held && PyList_Append(key->held, object) < 0) return PyErr_Clear(), 0;
    return add_word(key, (npy_uintp)object);
}

// Its dtype's address cannot be taken for a layout's.
static int add_array(Key* key, PyArrayObject* array) {
    const npy_intp size = PyArray_ITEMSIZE(array), rank = PyArray_NDIM(array);
    const int is_aligned = size && (npy_uintp)PyArray_DATA(array) % size == 0;
    int is_read = rank && is_aligned && add_object(key, PyArray_DESCR(array)) &&
                  add_word(key, 2 * rank + PyArray_ISWRITEABLE(array));
    for (int axis = 0; is_read && axis < rank; ++axis)
        is_read = add_word(key, PyArray_DIM(array, axis)) && add_word(key, PyArray_STRIDE(array, axis));
    return is_read;
}

INLINE int add_matrix(Key* key, PyObject* matrix) {
    for (int place = 0; place < key->matrix_count; ++place) {
        if (key->matrices[place] == matrix) return add_word(key, place);
    }
    if (key->matrix_count == MOST_OPERANDS) return 0;
    key->matrices[key->matrix_count++] = matrix;
    if (key->sizes) return add_sizes(key, matrix);
    if (PyArray_CheckExact(matrix)) return add_array(key, (PyArrayObject*)matrix);
    return is_settled(matrix) && add_object(key, LAYOUT(matrix));
}

static PyObject* data_of(PyObject* matrix) {
    return PyArray_CheckExact(matrix) ? matrix : DATA(matrix);
}

static int is_numpy_number(PyObject* value) {
    return PyArray_IsScalar(value, Generic) && PyDict_GetItem(gate.scalar_types, (PyObject*)Py_TYPE(value));
}

static int add_number(Key* key, PyObject* number) {
    if (key->number_count == MOST_NUMBERS) return 0;
    npy_uint64* bits = key->bits + key->bit_count;
    int overflows = 0;
    bits[0] = bits[1] = 0;
    if (PyLong_CheckExact(number)) *bits = PyLong_AsLongLongAndOverflow(number, &overflows);
    else if (PyFloat_CheckExact(number)) memcpy(bits, &((PyFloatObject*)number)->ob_fval, 8);
    else if (PyComplex_CheckExact(number)) memcpy(bits, &((PyComplexObject*)number)->cval, 16);
    else PyArray_ScalarAsCtype(number, bits);
    if (key->pins_integers && (PyLong_CheckExact(number) || PyArray_IsScalar(number, Integer)))
        return !overflows && add_word(key, *bits);
    key->bit_count += 1 + PyComplex_Check(number);
    key->numbers[key->number_count++] = number;
    return !overflows;
}

// By its letters, since NumPy makes the name of a ufunc's method anew for each call.
static int add_text(Key* key, PyObject* text) {
    if (!PyUnicode_IS_COMPACT_ASCII(text)) return 0;
    const Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    const Py_UCS1* letters = PyUnicode_1BYTE_DATA(text);
    int is_read = add_word(key, length);
    for (Py_ssize_t at = 0; is_read && at < length;) {
        npy_uint64 word = 0;
        for (const Py_ssize_t end = Py_MIN(at + 8, length); at < end; ++at) word = word << 8 | letters[at];
        is_read = add_word(key, word);
    }
    return is_read;
}

static int add_option(Key* key, PyObject* value);

INLINE int is_matrix(PyObject* value) { return Py_IS_TYPE(value, facade_type) || PyArray_CheckExact(value); }

INLINE int add_value(Key* key, PyObject* value) {
    return is_matrix(value) ? add_matrix(key, value) : add_option(key, value);
}

static int add_option(Key* key, PyObject* value) {
    PyTypeObject* type = Py_TYPE(value);
    if (!add_object(key, type)) return 0;
    if (value == Py_None || value == Py_Ellipsis) return 1;
    if (type == &PyFloat_Type || type == &PyLong_Type || type == &PyComplex_Type) return add_number(key, value);
    if (type == &PyBool_Type) return add_object(key, value);
    if (type == &PyUnicode_Type) return add_text(key, value);
    if (type == &PyTuple_Type || type == &PyList_Type) {
        int is_read = add_word(key, PySequence_Fast_GET_SIZE(value));
        for (Py_ssize_t index = 0; is_read && index < PySequence_Fast_GET_SIZE(value); ++index)
            is_read = add_value(key, PySequence_Fast_GET_ITEM(value, index));
        return is_read;
    }
    if (type == &PyDict_Type) {
        int is_read = add_word(key, PyDict_GET_SIZE(value));
        PyObject *name, *item;
        for (Py_ssize_t at = 0; is_read && PyDict_Next(value, &at, &name, &item);)
            is_read = add_value(key, name) && add_value(key, item);
        return is_read;
    }
    if (type == &PySlice_Type) {
        const PySliceObject* slice = (PySliceObject*)value;
        return add_value(key, slice->start) && add_value(key, slice->stop) && add_value(key, slice->step);
    }
    if (type == &PyType_Type) {  // A class of the user's might be a callback.
        const int is_fixed = PyType_HasFeature((PyTypeObject*)value, Py_TPFLAGS_IMMUTABLETYPE);
        return (is_fixed || value == (PyObject*)facade_type) && add_object(key, value);
    }
    if (PyArray_DescrCheck(value)) return add_object(key, value);
    return is_numpy_number(value) && add_number(key, value);
}

INLINE int is_integer(PyObject* value) {
    return PyLong_CheckExact(value) || (PyArray_IsScalar(value, Integer) && is_numpy_number(value));
}

// The key then tells calls apart by the values of their numbers too.
static inline void pin_numbers(Key* key) {
    for (int index = 0; index < key->bit_count; ++index) put_word(key, key->bits[index]);
}

// For so few words, `memcmp` takes longer.
INLINE int has_words(const Key* key, PyObject* bytes) {
    const size_t size = sizeof *key->words;
    if ((size_t)PyBytes_GET_SIZE(bytes) != key->word_count * size) return 0;
    for (int index = 0; index < key->word_count; ++index) {
        if (memcmp(key->words + index, PyBytes_AS_STRING(bytes) + index * size, size)) return 0;
    }
    return 1;
}

static PyObject* copy_of_words(const Key* key) {
    return PyBytes_FromStringAndSize((const char*)key->words, key->word_count * sizeof *key->words);
}

// A script is given the matrices' data, the matrices, the numbers, and the subscript's offset or None.
#define MOST_GIVEN (2 * MOST_OPERANDS + MOST_NUMBERS + 1)

static Py_ssize_t hold_given(const Key* key, PyObject** given) {
    PyObject **next = given, *offset = key->has_offset ? PyLong_FromSsize_t(key->offset) : Py_NewRef(Py_None);
    if (!offset) return -1;
    for (int at = 0; at < key->matrix_count; ++at) *next++ = Py_NewRef(data_of(key->matrices[at]));
    for (int at = 0; at < key->matrix_count; ++at) *next++ = Py_NewRef(key->matrices[at]);
    for (int at = 0; at < key->number_count; ++at) *next++ = Py_NewRef(key->numbers[at]);
    *next++ = offset;
    return next - given;
}
