// The extension, as one translation unit.
#include "module.h"

#include "facade.h"
#include "foreign.h"
#include "fourier.h"
#include "gate.h"
#include "general.h"
#include "gpu.h"
#include "guards.h"
#include "host_arrays.h"
#include "host_memory.h"
#include "indices.h"
#include "kernels.h"
#include "launcher.h"
#include "layouts.h"
#include "numbers.h"
#include "routes.h"
#include "script.h"
#include "seclusion.h"
#include "shortcut_type.h"
#include "sorting.h"
#include "steps.h"
#include "stream.h"
#include "trace.h"

static PyMethodDef functions[] = {
    {"connect", connect_gate, METH_VARARGS, NULL},
    {"connect_layouts", connect_layouts, METH_VARARGS, NULL},
    {"strided", AS_METHOD(strided), METH_FASTCALL, NULL},
    {"share", AS_METHOD(share), METH_FASTCALL, NULL},
    {"forget_families", forget_families, METH_NOARGS, NULL},
    {"hold_signal", hold_signal, METH_O, NULL},
    {"end_rehearsal", end_rehearsal, METH_NOARGS, NULL},
    {"fit_reading", AS_METHOD(fit_reading), METH_FASTCALL, NULL},
    {"numbers_from", AS_METHOD(numbers_from), METH_FASTCALL, NULL},
    {"layout_from", AS_METHOD(layout_from), METH_FASTCALL, NULL},
    {"array_from", AS_METHOD(array_from), METH_FASTCALL, NULL},
    {"launch_from", AS_METHOD(launch_from), METH_FASTCALL, NULL},
    {"connect_guards", connect_guards, METH_VARARGS, NULL},
    {"connect_trace", connect_trace, METH_VARARGS, NULL},
    {"placement", placement, METH_O, NULL},
    {"apply", AS_METHOD(apply), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"inner_loop", inner_loop, METH_VARARGS, NULL},
    {"sort_function", sort_function, METH_O, NULL},
    {"fourier", fourier, METH_VARARGS, NULL},
    {"play", AS_METHOD(play), METH_FASTCALL, NULL},
    {"play_idle", AS_METHOD(play_idle), METH_FASTCALL, NULL},
    {"counted", AS_METHOD(counted), METH_FASTCALL, NULL},
    {"array_ufunc", AS_METHOD(array_ufunc), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"array_function", AS_METHOD(array_function), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"connect_shortcuts", connect_shortcuts, METH_VARARGS, NULL},
    {"connect_facade", connect_facade, METH_VARARGS, NULL},
    {"shape", get_shape, METH_O, NULL},
    {"size", get_size, METH_O, NULL},
    {"dtype", get_dtype, METH_O, NULL},
    {"ndim", get_ndim, METH_O, NULL},
    {"forget_shortcuts", forget_shortcuts, METH_NOARGS, NULL},
    {"wrap", AS_METHOD(wrap_step), METH_FASTCALL, NULL},
    {"pack", pack_step, METH_VARARGS, NULL},
    {"require_apart", AS_METHOD(require_apart), METH_FASTCALL, NULL},
    {"require_same", AS_METHOD(require_same), METH_FASTCALL, NULL},
    {"quietly", AS_METHOD(quietly), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"call_next", AS_METHOD(call_next), METH_FASTCALL, NULL},
    {"call_ufunc", AS_METHOD(call_ufunc), METH_FASTCALL, NULL},
    {"advance", AS_METHOD(advance), METH_FASTCALL, NULL},
    {"refund", refund, METH_VARARGS, NULL},
    {"draw_again", AS_METHOD(draw_again), METH_FASTCALL, NULL},
    {"philox_words", AS_METHOD(philox_words), METH_FASTCALL, NULL},
    {"to_scalar", AS_METHOD(to_scalar), METH_FASTCALL, NULL},
    {"to_float32", to_float32, METH_O, NULL},
    {"to_float64", to_float64, METH_O, NULL},
    {"item", item, METH_O, NULL},
    {"check_range", AS_METHOD(check_range), METH_FASTCALL, NULL},
    {"largest_index", largest_index, METH_O, NULL},
    {"total_of_counts", total_of_counts, METH_O, NULL},
    {"count_nonzero", count_nonzero, METH_O, NULL},
    {"maker", AS_METHOD(new_maker), METH_FASTCALL, NULL},
    {"clear_shelves", clear_shelves, METH_NOARGS, NULL},
    {"spare_bytes", spare_bytes, METH_NOARGS, NULL},
    {"connect_gpu", connect_gpu, METH_VARARGS, NULL},
    {"reuse_block", AS_METHOD(reuse_block), METH_FASTCALL, NULL},
    {"addresses_match", AS_METHOD(addresses_match), METH_FASTCALL, NULL},
    {"in_context", AS_METHOD(in_context), METH_FASTCALL, NULL},
    {"bracketed", AS_METHOD(bracketed), METH_FASTCALL, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pmat._native._extension", NULL, -1, functions};

PyMODINIT_FUNC PyInit__extension(void) {
    if (PyArray_ImportNumPyAPI() < 0 || start_host_memory() < 0 || !start_names() || PyType_Ready(&maker_type) < 0)
        return NULL;
    PyObject* module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &launcher_type) < 0 || add_warm_call(module) < 0 || add_kernels(module) < 0 ||
                   PyModule_AddIntConstant(module, "SORT", (npy_intp)sort_lines) < 0 ||
                   PyModule_AddType(module, &gpu_launcher_type) < 0 ||
                   PyModule_AddType(module, &shortcut_type) < 0 || add_property(module) < 0 ||
                   PyModule_AddStringConstant(module, "CHECKSUM", Py_STRINGIFY(SOURCE_CHECKSUM)) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
