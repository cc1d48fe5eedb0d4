// The scripts of all shortcuts, by their keys, and the calls that wait for one.
#pragma once

#include "direct.h"
#include "manners.h"

#define KEPT 4096
#define WAYS 4
#define LONGEST_WAIT 128

// The values of context variables. A script serves only under its own, and a direct answer under any.
typedef struct { PyObject *mode, *backend; } Settings;

typedef struct {
    npy_uint64 hash;
    PyObject *words, *script, *held;  // The last keeps alive what the words and the settings point to.
    Settings settings;
} Way;

// A bare call, with what it borrows from its way. `caller` is NULL if that does not count.
typedef struct {
    PyObject *function, *layout, *last_layout, *caller, *script;
    Settings settings;
} Recent;

static struct {
    Way ways[KEPT];
    Recent recent[256];
    // Making a script costs many calls, so one that has none is noted at ever longer intervals.
    struct { npy_uint32 hash; npy_uint16 left, interval; } waits[KEPT];
    size_t evictions;
} table;

static inline Settings present_settings(void) {
    return (Settings){value_of(ambient.mode), value_of(ambient.default_backend)};
}

static inline int is_in_force(Settings settings) {
    const Settings present = present_settings();
    return settings.mode == present.mode && settings.backend == present.backend;
}

static npy_uint64 with_settings(npy_uint64 hash) {
    const Settings present = present_settings();
    return scrambled(mixed(mixed(hash, (npy_uintp)present.mode), (npy_uintp)present.backend));
}

static inline Way* first_way(const Key* key) { return table.ways + scrambled(key->hash) % (KEPT / WAYS) * WAYS; }

INLINE Way* find_way(const Key* key) {
    for (Way *way = first_way(key), *end = way + WAYS; way < end; ++way) {
        if (way->hash == key->hash && way->words && has_words(key, way->words) &&
            (is_direct(way->script) || is_in_force(way->settings))) {
            return way;
        }
    }
    return NULL;
}

INLINE Recent* place_for(const Bare* call) {
    const npy_uintp hash = (npy_uintp)call->function + (npy_uintp)call->layout + 2 * (npy_uintp)call->last_layout;
    return table.recent + (hash >> 4) % Py_ARRAY_LENGTH(table.recent);
}

// A library that gets an `ndarray` in place of a matrix gets the same constants as any other.
static void keep_recent(const Bare* call, const Way* way, int depends_on_caller) {
    const int is_constant = is_direct(way->script) && kind_of(way->script) < GIVES_ITSELF;
    PyObject* caller = depends_on_caller && !is_constant ? caller_name() : NULL;
    *place_for(call) = (Recent){call->function, call->layout, call->last_layout, caller, way->script, way->settings};
}

INLINE const Recent* find_recent(const Bare* call, int depends_on_caller) {
    const Recent* recent = place_for(call);
    const int is_same = recent->function == call->function && recent->layout == call->layout &&
                        recent->last_layout == call->last_layout;
    return is_same && (!depends_on_caller || !recent->caller || recent->caller == caller_name()) ? recent : NULL;
}

// It takes over the references. What it drops may run any code, so that comes last.
static void replace_way(Way* way, Way next) {
    const Way old = *way;
    *way = next;
    if (old.script) memset(table.recent, 0, sizeof table.recent);
    Py_XDECREF(old.words);
    Py_XDECREF(old.script);
    Py_XDECREF(old.held);
}

static int keep_script(const Key* key, PyObject* script) {
    const Settings settings = present_settings();
    if (PyList_Append(key->held, settings.mode) < 0 || PyList_Append(key->held, settings.backend) < 0) return -1;
    PyObject* words = copy_of_words(key);
    if (!words) return -1;
    Way *way = find_way(key), *end = first_way(key) + WAYS;
    if (!way) {
        for (way = first_way(key); way < end && way->words;) ++way;
        if (way == end) way -= 1 + table.evictions++ % WAYS;
    }
    replace_way(way, (Way){key->hash, words, Py_NewRef(script), Py_NewRef(key->held), settings});
    return 0;
}

static PyObject* forget_shortcuts(PyObject* module, PyObject* nothing) {
    for (size_t place = 0; place < KEPT; ++place) replace_way(table.ways + place, (Way){0});
    memset(table.waits, 0, sizeof table.waits);
    return clear_shelves(module, nothing);
}

// It is first due once it has recurred so many times.
static int is_due(npy_uint64 hash, int recurrences) {
    // With one place, two calls that take turns could keep each other out for good.
    __typeof__(*table.waits) *pair = table.waits + hash % (KEPT / 2) * 2, *wait = pair + (pair->hash != hash >> 32);
    if (wait->hash != hash >> 32) {
        wait = pair + table.evictions++ % 2;
        wait->hash = hash >> 32;
        wait->left = recurrences;
        wait->interval = 1;
        return 0;
    }
    if (--wait->left) return 0;
    wait->left = wait->interval;
    wait->interval = Py_MIN(2 * wait->interval, Py_MAX(LONGEST_WAIT, recurrences));
    return 1;
}
