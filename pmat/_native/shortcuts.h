// A `Shortcut` stands for a Python function. For a call like an earlier one it plays the script that
// pmat/_runtime/shortcuts.py made of what the function did then. It hands any other call to the function.
#pragma once

#include "general.h"
#include "manners.h"
#include "script.h"
#include "script_table.h"
#include "temporaries.h"

#define RECURRENCES_FOR_AN_ARM 16  // Many counts recur a few times by chance, which would not repay a script.
#define RECURRENCES_OF_NEW_SIZES 32  // So do sizes, where they keep changing.
#define RECURRENCES_BESIDE_A_GENERAL_SCRIPT 512  // An exact one saves little more.
#define FEWEST_SIZES 8  // A family that has met so many is taken to keep changing.
#define FEWEST_SIZES_AT_THE_GATE 12  // By then a function that has a general script no longer comes there.
#define MOST_ARMS 512  // Of one branch. If its number takes more values, the making of scripts would never end.

// connect_shortcuts(`DeclinedError`, `operand_slots`)
static PyObject* connect_shortcuts(PyObject* module, PyObject* arguments) {
    if (!PyArg_ParseTuple(arguments, "OO", &declined_error, &operand_slots)) return NULL;
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

// What a script that ends in a branch gives, in place of one result.
enum { BRANCH_ARMS, BRANCH_NUMBER, BRANCH_PASSED };

static int ends_in_a_branch(PyObject* script) { return PyTuple_GET_SIZE(FIELD(script, SCRIPT_WANTED)) > 1; }

// Takes over `ending`, and plays arms until one gives the result. A number that has no arm gives NULL with no
// exception, and its `lack` a hash, unless the branch is full.
static PyObject* follow_arms(PyObject* ending, npy_uint64* lack) {
    for (int is_last = 0; ending && !is_last;) {
        PyObject *arms = FIELD(ending, BRANCH_ARMS), *number = FIELD(ending, BRANCH_NUMBER), *next = NULL;
        PyObject* arm = Py_XNewRef(PyDict_GetItemWithError(arms, number));
        if (arm) {
            is_last = !ends_in_a_branch(arm);
            next = play_for(is_last, arm, &FIELD(ending, BRANCH_PASSED), PyTuple_GET_SIZE(ending) - BRANCH_PASSED);
        } else if (PyDict_GET_SIZE(arms) < MOST_ARMS) {
            *lack = scrambled(mixed((npy_uintp)arms, PyObject_Hash(number)));
        }
        Py_XDECREF(arm);
        Py_SETREF(ending, next);
    }
    return ending;
}

static Outcome play_shortcut(const Key* key, PyObject* script, PyObject** result, npy_uint64* lack) {
    PyObject* given[MOST_GIVEN];
    Py_ssize_t count = hold_given(key, given);
    if (count < 0) return FAILED;
    const int branches = ends_in_a_branch(script);
    Py_INCREF(script);  // Another thread may drop it from the table while a kernel runs.
    *result = play_for(!branches, script, given, count);
    Py_DECREF(script);
    while (count-- > 0) Py_DECREF(given[count]);
    if (branches) *result = follow_arms(*result, lack);
    return outcome_of(*result);
}

static PyObject* open_journal(Shortcut* self, const Key* key, PyObject* const* arguments, Py_ssize_t count) {
    PyObject* given[3 + MOST_GIVEN] = {NULL, PyLong_FromLong(key->matrix_count)};
    const Py_ssize_t held = given[1] ? hold_given(key, given + 2) : -1;
    PyObject* journal = NULL;
    if (held >= 0 && (given[0] = tuple_with(arguments, count)))
        journal = PyObject_Vectorcall(self->new_journal, given, 2 + held, NULL);
    for (size_t index = 0; index < Py_ARRAY_LENGTH(given); ++index) Py_XDECREF(given[index]);
    return journal;
}

// No Python frame comes between the caller and the function, since some look at their caller's.
static Outcome make_shortcut(Shortcut* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords,
                             PyObject* earlier, PyObject** result) {
    Key key;
    PyObject *held = PyList_New(0), *journal = NULL, *context, *made = NULL;
    if (!held) return FAILED;
    if (!read_key(&key, held, NULL, self, self->manner, given, count, keywords)) return Py_DECREF(held), UNUSUAL;
    ++ambient.open_journals;
    if ((journal = open_journal(self, &key, given, count)) && (context = enter_with(ambient.journal, journal)))
        *result = leave(context, PyObject_Vectorcall(self->function, given, count, keywords));
    --ambient.open_journals;
    if (*result) made = PyObject_CallMethod(journal, "script_for", "OO", *result, earlier ? earlier : Py_None);
    int status = made ? 0 : -1;
    if (made && made != Py_None) {  // The script, and whether it serves any numbers.
        if (FIELD(made, 1) != Py_True) pin_numbers(&key);
        status = keep_script(&key, FIELD(made, 0));
    }
    if (status < 0) Py_CLEAR(*result);
    Py_XDECREF(made);
    Py_XDECREF(journal);
    Py_DECREF(held);
    return status < 0 ? FAILED : FINE;
}

// For a call that no exact script has served. `lack` is a hash of the one that it lacks, or 0 if it is to get none.
NOT_INLINE Outcome call_without_a_script(Shortcut* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords,
                                         PyObject* earlier, npy_uint64 lack, PyObject** result) {
    Key key;
    struct Sizes sizes;
    Family* family = read_family_key(&key, NULL, &sizes, self, given, count, keywords) ? family_of(&key) : NULL;
    const int is_gate = self->manner == GATE, met = family ? meet(family, &key, !is_gate, earlier ? lack : 0) : 0;
    const int keeps_changing = met >= (is_gate ? FEWEST_SIZES_AT_THE_GATE : FEWEST_SIZES);
    int recurrences = earlier ? RECURRENCES_FOR_AN_ARM : 1;
    if (keeps_changing)
        recurrences = has_scripts(family) ? RECURRENCES_BESIDE_A_GENERAL_SCRIPT : RECURRENCES_OF_NEW_SIZES;
    // A script would then serve only these numbers, so they must recur too.
    for (int at = 0; lack && keeps_changing && family->has_numbers_as_sizes && at < key.bit_count; ++at)
        lack = scrambled(mixed(lack, key.bits[at]));
    if (lack && is_due(lack, recurrences)) return make_shortcut(self, given, count, keywords, earlier, result);
    if (!keeps_changing || self->learn == Py_None) return UNUSUAL;

    const Outcome outcome = play_first_that_fits(&key, family, result);
    if (outcome != UNUSUAL || --family_of(&key)->wait > 0) return outcome;
    return make_general(self, given, count, keywords, result);
}

static PyObject* call_gate(PyObject* object, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
    Shortcut* self = (Shortcut*)object;
    const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    PyObject* result = NULL;
    const Outcome outcome =
        !keywords && is_eager() ? call_without_a_script(self, given, count, NULL, NULL, 0, &result) : UNUSUAL;
    return outcome == UNUSUAL ? PyObject_Vectorcall(self->function, given, count, keywords) : result;
}

// Plays the script, if there is one, and learns from a call that it does not serve.
static Outcome play_or_learn(Shortcut* self, const Key* key, PyObject* script, npy_uint64 hash, PyObject* const* given,
                             Py_ssize_t count, PyObject* keywords, PyObject** result) {
    npy_uint64 lack = script ? 0 : with_settings(hash);  // Of what has no script yet.
    Py_XINCREF(script);                                  // The table may drop it before it has learnt.
    Outcome outcome = script ? play_shortcut(key, script, result, &lack) : UNUSUAL;
    if (outcome == UNUSUAL) outcome = call_without_a_script(self, given, count, keywords, script, lack, result);
    Py_XDECREF(script);
    return outcome;
}

// It is compiled anew for each caller that knows the manner.
INLINE PyObject* call_by_key(Shortcut* self, int manner, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    Key key;
    PyObject* result = NULL;
    if (manner == PLAIN && self->reuse != Py_None && !keywords &&
        reuse_an_operand(self->reuse, given, count, &result) != UNUSUAL) {
        return result;
    }
    Outcome outcome = UNUSUAL;
    if (!is_noted() && read_key(&key, NULL, NULL, self, manner, given, count, keywords)) {
        const npy_uint64 hash = key.hash;
        const Way* way = find_way(&key);
        if (!way && key.bit_count) {
            pin_numbers(&key);
            way = find_way(&key);
        }
        PyObject* script = way ? way->script : NULL;
        Bare bare;
        if (script && manner != SUBSCRIPT && read_bare(&bare, self, manner, given, count, keywords) &&
            (self->reuse == Py_None || (is_too_small_to_reuse(given[0]) && is_too_small_to_reuse(given[count - 1]))) &&
            (is_direct(script) || !ends_in_a_branch(script))) {
            keep_recent(&bare, way, manner == PROTOCOL);
        }
        if (script && is_answer(script)) {  // Neither a trace nor a tape has any part in it.
            outcome = answer(script, key.matrices, key.has_offset ? &key.offset : NULL, &result);
        } else if (is_eager()) {
            outcome = script && is_direct(script)
                          ? touch_element(&key, script, &result)
                          : play_or_learn(self, &key, script, hash, given, count, keywords, &result);
        }
    }
    return outcome == UNUSUAL ? PyObject_Vectorcall(self->function, given, count, keywords) : result;
}

// For a bare call that is among the recent.
INLINE Outcome play_recent(const Recent* recent, PyObject* const* matrices, PyObject** result) {
    if (is_answer(recent->script)) return answer(recent->script, matrices, NULL, result);
    if (!is_eager()) return UNUSUAL;
    Key key;
    start_key(&key, NULL, NULL);
    key.matrix_count = recent->last_layout ? 2 : 1;
    for (int at = 0; at < key.matrix_count; ++at) key.matrices[at] = matrices[at];
    if (is_direct(recent->script)) return touch_element(&key, recent->script, result);
    return is_in_force(recent->settings) ? play_shortcut(&key, recent->script, result, NULL) : UNUSUAL;
}

// Neither is inlined, so that a call pays only for the registers and the stack that it needs.

NOT_INLINE PyObject* call_anew(Shortcut* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
    return call_by_key(self, self->manner, given, count, keywords);
}

NOT_INLINE PyObject* call_again(Shortcut* self, PyObject* const* given, Py_ssize_t count, const Recent* recent,
                                PyObject* const* matrices) {
    PyObject* result = NULL;
    return play_recent(recent, matrices, &result) == UNUSUAL ? call_anew(self, given, count, NULL) : result;
}

// Here it matters only whether the manner is PROTOCOL.
INLINE PyObject* call_in_manner(Shortcut* self, int manner, PyObject* const* given, Py_ssize_t count,
                                PyObject* keywords) {
    Bare bare;
    const int is_bare = !ambient.open_journals && read_bare(&bare, self, manner, given, count, keywords);
    const Recent* recent = is_bare ? find_recent(&bare, manner == PROTOCOL) : NULL;
    if (!recent) return call_anew(self, given, count, keywords);
    const int kind = is_direct(recent->script) ? kind_of(recent->script) : -1;
    if (kind == GIVES_ITSELF) return Py_NewRef(given[0]);
    if (kind == GIVES_CONSTANT) return Py_NewRef(FIELD(recent->script, DIRECT_CONSTANT));
    return call_again(self, given, count, recent, bare.matrices);
}

static PyObject* call_protocol(PyObject* self, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
    return call_in_manner((Shortcut*)self, PROTOCOL, given, PyVectorcall_NARGS(flagged_count), keywords);
}

static PyObject* call_shortcut(PyObject* self, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
    return call_in_manner((Shortcut*)self, PLAIN, given, PyVectorcall_NARGS(flagged_count), keywords);
}
