// Launches on a GPU: the twins of `Launcher`, `in_context` and `addresses_match` in
// pmat/backends/_cuda/launching.py, whose structures these are, and of an allocator's common path in pool.py.
// A launch never gives up the GIL, so it needs no lock.
#pragma once

#include <stdint.h>
#include <string.h>

#include "context.h"
#include "subnormals.h"

typedef struct {
    int64_t place, offset;
    uint64_t shift;
    PyArray_Descr* dtype;
} GpuWord;

// It begins as CUDA_KERNEL_NODE_PARAMS does.
typedef struct {
    void* function;
    unsigned grid[3], block[3], shared_bytes;
    void **separate_arguments, **extra, *kernel, *context;
    char *buffer_follows, *buffer, *size_follows, *size_address, *end;
    size_t size;
    void* handle;
    int64_t is_stale, word_count;
    const GpuWord* words;
} GpuNode;

typedef struct {
    void* context;
    int64_t is_open;
    int (*get_context)(void**);
    int (*push_context)(void*);
    int (*pop_context)(void**);
    int (*launch_kernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                         void**, void**);
    int (*update_node)(void*, void*, const GpuNode*);
    int (*launch_graph)(void*, void*);
} GpuPort;

static struct {
    PyTypeObject *pointer_type, *block_type, *lease_type;
    PyObject* entered;
    Py_ssize_t address, block, base;                        // Offsets of a pointer's slots,
    Py_ssize_t start, nbytes, lease, was_exported, leased;  // of a block's, and of a lease's.
} gpu;

// connect_gpu(Pointer, Block, the type of a lease, `_contexts.entered`)
static PyObject* connect_gpu(PyObject* module, PyObject* arguments) {
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!", &PyType_Type, &gpu.pointer_type, &PyType_Type,
                          &gpu.block_type, &PyType_Type, &gpu.lease_type, &PyContextVar_Type, &gpu.entered) ||
        !find_slot(gpu.pointer_type, "address", &gpu.address) ||
        !find_slot(gpu.pointer_type, "block", &gpu.block) ||
        !find_slot(gpu.pointer_type, "base", &gpu.base) ||
        !find_slot(gpu.block_type, "address", &gpu.start) ||
        !find_slot(gpu.block_type, "nbytes", &gpu.nbytes) ||
        !find_slot(gpu.block_type, "lease", &gpu.lease) ||
        !find_slot(gpu.block_type, "was_exported", &gpu.was_exported) ||
        !find_slot(gpu.lease_type, "block", &gpu.leased)) {
        return NULL;
    }
    Py_INCREF(arguments);  // It keeps them all alive for good.
    Py_RETURN_NONE;
}

static void* structure_in(PyObject* object) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_WRITABLE) < 0) return NULL;
    void* address = view.buf;
    PyBuffer_Release(&view);
    return address;
}

static uint64_t gpu_address(PyObject* pointer) {
    return PyLong_AsUnsignedLongLongMask(SLOT(pointer, gpu.address));
}

// reuse_block(the leases that ended, what the next is to call as it ends, nbytes, the Python form)
static PyObject* reuse_block(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (!takes("reuse_block", 4, count)) return NULL;
    const Py_ssize_t spare = PyList_GET_SIZE(given[0]);
    PyObject* block = spare ? SLOT(PyList_GET_ITEM(given[0], spare - 1), gpu.leased) : NULL;
    if (!block || SLOT(block, gpu.was_exported) != Py_False) return PyObject_CallNoArgs(given[3]);
    // The pool keeps the block alive, and the block its last lease, so nothing is destroyed here.
    if (PyList_SetSlice(given[0], spare - 1, spare, NULL) < 0) return NULL;

    PyObject* pointer = gpu.pointer_type->tp_alloc(gpu.pointer_type, 0);
    if (!pointer) return NULL;
    SLOT(pointer, gpu.address) = Py_NewRef(SLOT(block, gpu.start));
    SLOT(pointer, gpu.block) = Py_NewRef(block);
    SLOT(pointer, gpu.base) = Py_NewRef(Py_None);
    PyObject* lease = PyObject_CallFunctionObjArgs((PyObject*)gpu.lease_type, pointer, given[1], NULL);
    if (!lease) return Py_DECREF(pointer), NULL;
    SLOT(lease, gpu.leased) = Py_NewRef(block);
    Py_SETREF(SLOT(block, gpu.nbytes), Py_NewRef(given[2]));
    Py_SETREF(SLOT(block, gpu.lease), lease);
    return pointer;
}

// addresses_match(a place, a mask and its bits for each address, *values)
static PyObject* addresses_match(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    if (count < 1 || !PyBytes_Check(given[0])) return PyErr_BadArgument(), NULL;
    uint64_t demand[3];
    for (Py_ssize_t at = 0; at < PyBytes_GET_SIZE(given[0]); at += sizeof demand) {
        memcpy(demand, PyBytes_AS_STRING(given[0]) + at, sizeof demand);
        PyObject* value = demand[0] < (uint64_t)count - 1 ? given[1 + demand[0]] : Py_None;
        if (!Py_IS_TYPE(value, gpu.pointer_type)) return PyErr_BadArgument(), NULL;
        if ((gpu_address(value) & demand[1]) != demand[2]) Py_RETURN_FALSE;
    }
    Py_RETURN_TRUE;
}

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    const GpuPort* port;
    void* executable;
    PyObject *in_order, *arguments;  // The second keeps all the rest alive.
    GpuNode** nodes;
    Py_ssize_t node_count;
} GpuLauncher;

static int fill_node(GpuNode* node, PyObject* const* values, Py_ssize_t count) {
    for (const GpuWord* word = node->words; word < node->words + node->word_count; ++word) {
        if (word->place >= count) return PyErr_BadArgument(), -1;
        PyObject* value = values[word->place];
        uint64_t bits[2] = {0, 0};
        if (Py_IS_TYPE(value, gpu.pointer_type)) {
            bits[0] = gpu_address(value) + word->shift;
        } else if (Py_TYPE(value) == word->dtype->typeobj) {
            PyArray_ScalarAsCtype(value, bits);
        } else {
            FloatMode mode;
            stop_flushing(&mode);
            const int status = PyArray_Pack(word->dtype, bits, value);
            restore_mode(&mode);
            if (status < 0) return -1;
        }
        const size_t size = PyDataType_ELSIZE(word->dtype);
        node->is_stale |= memcmp(node->buffer + word->offset, bits, size) != 0;
        memcpy(node->buffer + word->offset, bits, size);
    }
    return 0;
}

// The driver's status, or -1 with an exception. The context must be current.
static int send_to_gpu(const GpuLauncher* self, void* stream, PyObject* const* values, Py_ssize_t count) {
    const GpuPort* port = self->port;
    for (Py_ssize_t index = 0; index < self->node_count; ++index) {
        GpuNode* node = self->nodes[index];
        if (fill_node(node, values, count) < 0) return -1;
        if (!self->executable) {
            const unsigned *grid = node->grid, *block = node->block;
            return port->launch_kernel(node->function, grid[0], grid[1], grid[2], block[0], block[1],
                                       block[2], 0, stream, NULL, node->extra);
        }
        const int status = node->is_stale ? port->update_node(self->executable, node->handle, node) : 0;
        if (status) return status;
        node->is_stale = 0;
    }
    return port->launch_graph(self->executable, stream);
}

// The driver's status. `leave_context` must follow if that is 0.
static int enter_context(const GpuPort* port, int* is_pushed) {
    void* current = NULL;
    *is_pushed = port->get_context(&current) != 0 || current != port->context;
    return *is_pushed ? port->push_context(port->context) : 0;
}

static void leave_context(const GpuPort* port, int is_pushed) {
    void* popped;
    if (is_pushed) port->pop_context(&popped);
}

// in_context(port, work, stream)
static PyObject* in_context(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    const GpuPort* port = takes("in_context", 3, count) ? structure_in(given[0]) : NULL;
    if (!port) return NULL;
    int is_pushed;
    const int status = enter_context(port, &is_pushed);
    if (status) return PyLong_FromLong(status);
    PyObject* result = PyObject_CallOneArg(given[1], given[2]);
    leave_context(port, is_pushed);
    return result;
}

// send(values, stream)
static PyObject* send_on_stream(PyObject* self, PyObject* const* given, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(given[0])) return PyErr_BadArgument(), NULL;
    void* stream = PyLong_AsVoidPtr(given[1]);
    if (PyErr_Occurred()) return NULL;
    const int status = send_to_gpu((GpuLauncher*)self, stream, &FIELD(given[0], 0), PyTuple_GET_SIZE(given[0]));
    return status < 0 ? NULL : PyLong_FromLong(status);
}

static PyObject* launch_on_gpu(PyObject* object, PyObject* const* values, size_t flagged,
                               PyObject* keywords) {
    const GpuLauncher* self = (GpuLauncher*)object;
    const Py_ssize_t count = PyVectorcall_NARGS(flagged);
    if (keywords) return PyErr_BadArgument(), NULL;
    const int is_outside = PyObject_Length(value_of(gpu.entered)) == 0;
    int is_pushed;
    if (is_outside && self->port->is_open && enter_context(self->port, &is_pushed) == 0) {
        const int status = send_to_gpu(self, NULL, values, count);
        leave_context(self->port, is_pushed);
        if (status <= 0) return status ? NULL : Py_NewRef(Py_None);
        // A call that fails has queued nothing, so Python can try again, and explain.
    }
    PyObject* listed = tuple_with(values, count);
    PyObject* result = listed ? PyObject_CallFunctionObjArgs(self->in_order, object, listed, NULL) : NULL;
    Py_XDECREF(listed);
    return result;
}

// GpuLauncher(port, nodes, the executable graph or 0, in_order)
static PyObject* new_gpu_launcher(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
    PyObject *port, *nodes, *in_order;
    unsigned long long executable;
    if (!PyArg_ParseTuple(arguments, "OO!KO", &port, &PyTuple_Type, &nodes, &executable, &in_order))
        return NULL;
    GpuLauncher* self = (GpuLauncher*)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->call = launch_on_gpu;
    self->executable = (void*)(uintptr_t)executable;
    self->in_order = in_order;
    self->arguments = Py_NewRef(arguments);
    self->node_count = PyTuple_GET_SIZE(nodes);
    self->nodes = PyMem_New(GpuNode*, self->node_count);
    int is_whole = (self->nodes || PyErr_NoMemory()) && (self->port = structure_in(port));
    for (Py_ssize_t index = 0; is_whole && index < self->node_count; ++index)
        is_whole = (self->nodes[index] = structure_in(FIELD(nodes, index))) != NULL;
    if (!is_whole) Py_CLEAR(self);
    return (PyObject*)self;
}

// A graph's launcher leads to captured matrices, and they to any object, so it may be part of a cycle.
static int visit_gpu_launcher(PyObject* object, visitproc visit, void* arg) {
    Py_VISIT(((GpuLauncher*)object)->arguments);
    return 0;
}

static void free_gpu_launcher(PyObject* object) {
    PyObject_GC_UnTrack(object);
    PyMem_Free(((GpuLauncher*)object)->nodes);
    Py_DECREF(((GpuLauncher*)object)->arguments);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef gpu_launcher_methods[] = {{"send", AS_METHOD(send_on_stream), METH_FASTCALL, NULL},
                                             {NULL}};

static PyTypeObject gpu_launcher_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pmat._native._extension.GpuLauncher",
    .tp_basicsize = sizeof(GpuLauncher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_vectorcall_offset = offsetof(GpuLauncher, call),
    .tp_call = PyVectorcall_Call,
    .tp_methods = gpu_launcher_methods,
    .tp_new = new_gpu_launcher,
    .tp_traverse = visit_gpu_launcher,
    .tp_dealloc = free_gpu_launcher,
};

// bracketed(enter, work, leave) is the twin of that in pmat/_process/interrupts.py.
static PyObject* bracketed(PyObject* module, PyObject* const* given, Py_ssize_t count) {
    PyObject* entered = takes("bracketed", 3, count) ? PyObject_CallNoArgs(given[0]) : NULL;
    if (!entered) return NULL;
    Py_DECREF(entered);
    PyObject *result = PyObject_CallNoArgs(given[1]), *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyObject* left = PyObject_CallNoArgs(given[2]);
    if (!result) PyErr_Restore(type, error, traceback);
    else if (!left) Py_CLEAR(result);
    Py_XDECREF(left);
    return result;
}
