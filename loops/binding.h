// Calling a loop from Python: arguments become views and numbers, and the GIL is released.
#pragma once
#include <stdexcept>
#include <tuple>
#include <type_traits>

#include "portable.h"
#include "stable_abi.h"

// An array of up to three axes, contiguous but for the first. None is a view without rows.
template <class T> struct View {
    char *bytes = nullptr;
    i64 stride = 0, height = 0, width = 1, samples = 1;

    explicit operator bool() const { return bytes; }
    T *operator[](i64 y) const { return reinterpret_cast<T *>(bytes + y * stride); }
    T *clamped(i64 y) const { return (*this)[min(max(y, i64(0)), height - 1)]; }
    T &item(i64 index) const { return *(*this)[index]; }

    template <class Other> bool fits(const View<Other> &other) const {
        return height == other.height && width == other.width;
    }
};

inline void require(bool holds) {
    if (!holds) throw std::invalid_argument("the arrays do not fit each other");
}

template <class T> struct Argument {
    T value;

    void release() {}

    bool take(PyObject *given) {
        if constexpr (std::is_floating_point_v<T>)
            value = PyFloat_AsDouble(given);
        else
            value = T(PyLong_AsLongLong(given));
        return !PyErr_Occurred();
    }
};

template <class T> struct Argument<View<T>> {
    View<T> value;
    Py_buffer buffer{};

    void release() {
        if (buffer.obj) PyBuffer_Release(&buffer);
    }

    // False without an error if the array is of another type or layout.
    bool take(PyObject *given) {
        if (given == Py_None) return true;
        if (PyObject_GetBuffer(given, &buffer,
                               std::is_const_v<T> ? PyBUF_RECORDS_RO : PyBUF_RECORDS))
            return false;
        const char *codes = std::is_floating_point_v<T> ? "fd"
                            : std::is_signed_v<T>       ? "bhilq"
                                                        : "?BHILQ";
        const int axes = buffer.ndim;
        if (buffer.itemsize != sizeof(T) || !strchr(codes, *buffer.format) || axes < 1 || axes > 3)
            return false;
        value = {static_cast<char *>(buffer.buf), buffer.strides[0], buffer.shape[0],
                 axes > 1 ? buffer.shape[1] : 1, axes > 2 ? buffer.shape[2] : 1};
        i64 step = sizeof(T);
        for (int axis = axes - 1; axis > 0; step *= buffer.shape[axis--])
            if (buffer.shape[axis] > 1 && buffer.strides[axis] != step) return false;
        return (reinterpret_cast<u64>(buffer.buf) | value.stride) % sizeof(T) == 0;
    }
};

// What came of a loop, until the GIL is back.
struct Outcome {
    i64 result = 0;
    PyObject *error = nullptr;
    char message[80] = "";
};

template <class Work> __attribute__((noinline)) Outcome caught(Work work) {
    Outcome outcome;
    try {
        if constexpr (std::is_void_v<decltype(work())>)
            work();
        else
            outcome.result = work();
    } catch (const std::exception &error) {
        const bool is_memory = dynamic_cast<const std::bad_alloc *>(&error);
        outcome.error = is_memory ? PyExc_MemoryError : PyExc_ValueError;
        strncpy(outcome.message, error.what(), sizeof outcome.message - 1);
    }
    return outcome;
}

// False if the arguments do not suit this loop. Otherwise `result` is its own, or null on an error.
// Python ends a thread that asks for the GIL during exit. That aborts the process if it unwinds a
// destructor or a handler, so there are none here.
template <class Result, class... Parameters>
bool attempt(Result (*loop)(Parameters...), PyObject *const *given, Py_ssize_t count,
             PyObject *&result) {
    if (count != sizeof...(Parameters)) return false;
    std::tuple<Argument<Parameters>...> arguments;
    const bool suits =
        std::apply([&](auto &...each) { return (each.take(*given++) && ...); }, arguments);
    if (suits) {
        PyThreadState *const state = PyEval_SaveThread();
        const Outcome outcome = caught([&] {
            return std::apply([&](auto &...each) { return loop(each.value...); }, arguments);
        });
        PyEval_RestoreThread(state);
        if (outcome.error && !PyErr_Occurred())  // Python code that it called may have raised.
            PyErr_SetString(outcome.error, outcome.message);
        else if (!outcome.error)
            result =
                std::is_void_v<Result> ? Py_NewRef(Py_None) : PyLong_FromLongLong(outcome.result);
    }
    std::apply([](auto &...each) { (each.release(), ...); }, arguments);
    return suits || PyErr_Occurred();
}

// Runs the first of the loops that suits the arguments.
template <auto... Loops> PyObject *first_of(PyObject *, PyObject *const *given, Py_ssize_t count) {
    PyObject *result = nullptr;
    if (!(attempt(Loops, given, count, result) || ...))
        PyErr_SetString(PyExc_TypeError, "the loop takes no arrays of these types and strides");
    return result;
}

inline std::vector<PyMethodDef> &exported() {
    static std::vector<PyMethodDef> all;  // On Windows, an inline variable would lose its entries.
    return all;
}

template <auto... Loops> bool export_loop(const char *name) {
    void (*function)() = reinterpret_cast<void (*)()>(first_of<Loops...>);
    exported().push_back({name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL, nullptr});
    return true;
}

// Makes these loops, one for each type of array, the module's function `name`.
#define EXPORT(name, ...) static const bool exports_##name = export_loop<__VA_ARGS__>(#name)
