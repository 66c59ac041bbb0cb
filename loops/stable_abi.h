// What the loops use of Python's stable ABI, whose layouts hold from 3.11 on. It stands in for
// Python.h, which a user's Python may lack, and which suits only the system that it came with.
#pragma once
#include <cstddef>

// setup.py tells Windows' linker of each name that is declared with FROM_PYTHON.
#ifdef _WIN32
#define FROM_PYTHON extern "C" __declspec(dllimport)
#define PyMODINIT_FUNC extern "C" __declspec(dllexport) PyObject *
#else
#define FROM_PYTHON extern "C" __attribute__((visibility("default")))
#define PyMODINIT_FUNC FROM_PYTHON PyObject *
#endif

struct PyObject;
struct PyThreadState;
using Py_ssize_t = std::ptrdiff_t;
using PyCFunction = PyObject *(*)(PyObject *, PyObject *);

struct Py_buffer {
    void *buf;
    PyObject *obj;
    Py_ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void *internal;
};

struct PyMethodDef {
    const char *ml_name;
    PyCFunction ml_meth;
    int ml_flags;
    const char *ml_doc;
};

struct PyModuleDef {
    Py_ssize_t m_base[5];  // A count of references, and four words that Python fills.
    const char *m_name, *m_doc;
    Py_ssize_t m_size;
    PyMethodDef *m_methods;
    void *m_slots, *m_traverse, *m_clear, *m_free;
};

constexpr int PyBUF_RECORDS_RO = 0x1c, PyBUF_RECORDS = 0x1d, METH_FASTCALL = 0x80;
constexpr int PYTHON_ABI_VERSION = 3;

FROM_PYTHON PyObject _Py_NoneStruct;
FROM_PYTHON PyObject *PyExc_MemoryError, *PyExc_TypeError, *PyExc_ValueError;
FROM_PYTHON PyObject *Py_NewRef(PyObject *);
FROM_PYTHON void Py_DecRef(PyObject *);
FROM_PYTHON PyObject *PyErr_Occurred();
FROM_PYTHON int PyErr_CheckSignals();
FROM_PYTHON void PyErr_SetString(PyObject *, const char *);
FROM_PYTHON double PyFloat_AsDouble(PyObject *);
FROM_PYTHON long long PyLong_AsLongLong(PyObject *);
FROM_PYTHON PyObject *PyLong_FromLongLong(long long);
FROM_PYTHON int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
FROM_PYTHON void PyBuffer_Release(Py_buffer *);
FROM_PYTHON PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
FROM_PYTHON unsigned long PyThread_get_thread_ident();
FROM_PYTHON int PyGILState_Ensure();
FROM_PYTHON void PyGILState_Release(int);
FROM_PYTHON PyThreadState *PyEval_SaveThread();
FROM_PYTHON void PyEval_RestoreThread(PyThreadState *);
FROM_PYTHON PyObject *PyModule_Create2(PyModuleDef *, int);

#define Py_None (&_Py_NoneStruct)
