// Plays the general scripts that pmat/_runtime/general.py has made for a family, and has it make more.
#pragma once

#include "script_table.h"
#include "seclusion.h"
#include "worksheets.h"

// The fields of `General` in pmat/_runtime/rehearsal.py.
enum { GENERAL_SHEET, GENERAL_LINES, GENERAL_SCRIPT };

// A worksheet's inputs are the sizes, and then the bits of the numbers.
static inline void write_inputs(const Key* key, npy_int64* values) {
    memcpy(values, key->sizes->values, key->sizes->count * sizeof *values);
    memcpy(values + key->sizes->count, key->bits, key->bit_count * sizeof *values);
}

// `given` has room for one more, which is the sheet.
static Outcome play_general(const Key* key, PyObject* general, PyObject** given, Py_ssize_t count, PyObject** result) {
    PyObject* blank = FIELD(general, GENERAL_SHEET);
    PyObject* sheet = given[count] = PyBytes_FromStringAndSize(PyBytes_AS_STRING(blank), PyBytes_GET_SIZE(blank));
    if (!sheet) return FAILED;
    write_inputs(key, values_on(sheet));
    const int is_fit = fits(FIELD(general, GENERAL_LINES), values_on(sheet));
    *result = is_fit ? play_for(1, FIELD(general, GENERAL_SCRIPT), given, count + 1) : NULL;
    Py_DECREF(sheet);
    return outcome_of(*result);
}

static Outcome play_first_that_fits(const Key* key, const Family* family, PyObject** result) {
    if (!has_scripts(family) || !has_words(key, family->words)) return UNUSUAL;
    PyObject *given[MOST_GIVEN], *scripts = Py_NewRef(family->scripts);  // Another thread may change or drop them.
    Py_ssize_t count = hold_given(key, given) - 1;                       // There is no offset, so it cannot fail.
    Py_DECREF(given[count]);
    Outcome outcome = UNUSUAL;
    for (Py_ssize_t at = 0; outcome == UNUSUAL && at < PyList_GET_SIZE(scripts); ++at) {
        PyObject* general = Py_NewRef(PyList_GET_ITEM(scripts, at));
        outcome = play_general(key, general, given, count, result);
        if (outcome == FINE) move_to_front(scripts, at, general);  // The next call is likely to want it too.
        Py_DECREF(general);
    }
    while (count-- > 0) Py_DECREF(given[count]);
    Py_DECREF(scripts);
    return outcome;
}

// The key has its `held`. The last of the `arguments` have the names in `keywords`.
static int learn_from(const Key* key, PyObject* learn, PyObject* arguments, PyObject* keywords) {
    begin_rehearsal();
    const Family* family = family_of(key);
    PyObject* scripts = Py_NewRef(family->scripts && has_words(key, family->words) ? family->scripts : Py_None);
    PyObject* inputs = PyBytes_FromStringAndSize(NULL, (key->sizes->count + key->bit_count) * sizeof(npy_int64));
    PyObject *numbers = tuple_with(key->numbers, key->number_count), *words = copy_of_words(key), *learnt = NULL;
    if (inputs && numbers && words) {
        write_inputs(key, values_on(inputs));
        ++ambient.open_journals;
        learnt = PyObject_CallFunctionObjArgs(learn, scripts, arguments, keywords, numbers, inputs, NULL);
        --ambient.open_journals;
    }
    Py_DECREF(end_rehearsal(NULL, NULL));
    const int status = learnt ? 0 : -1;
    if (learnt) {
        Family* place = family_of(key);
        replace_family(place, (Family){place->hash, place->members, count_in(FIELD(learnt, 1)), Py_NewRef(words),
                                       Py_NewRef(key->held), Py_NewRef(FIELD(learnt, 0)), FIELD(learnt, 2) == Py_True});
    }
    PyObject* spent[] = {scripts, inputs, numbers, words, learnt};
    for (size_t at = 0; at < Py_ARRAY_LENGTH(spent); ++at) Py_XDECREF(spent[at]);
    return status;
}

static int read_family_key(Key* key, PyObject* held, struct Sizes* sizes, Shortcut* self, PyObject* const* given,
                           Py_ssize_t count, PyObject* keywords) {
    const Settings settings = present_settings();
    sizes->count = 0;
    return read_key(key, held, sizes, self, self->manner, given, count, keywords) &&
           add_object(key, settings.mode) && add_object(key, settings.backend);
}

static Outcome make_general(Shortcut* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords,
                            PyObject** result) {
    Key key;
    struct Sizes sizes;
    PyObject *held = PyList_New(0), *labels = keywords ? Py_NewRef(keywords) : PyTuple_New(0);
    PyObject* arguments = held && labels ? tuple_with(given, count + PyTuple_GET_SIZE(labels)) : NULL;
    Outcome outcome = arguments ? UNUSUAL : FAILED;
    if (arguments && !rehearsal.is_on && read_family_key(&key, held, &sizes, self, given, count, keywords) &&
        learn_from(&key, self->learn, arguments, labels) < 0) {
        outcome = FAILED;
    }
    // Python has run, so the key is read again.
    if (outcome == UNUSUAL && read_family_key(&key, NULL, &sizes, self, given, count, keywords))
        outcome = play_first_that_fits(&key, family_of(&key), result);
    Py_XDECREF(held);
    Py_XDECREF(labels);
    Py_XDECREF(arguments);
    return outcome;
}
