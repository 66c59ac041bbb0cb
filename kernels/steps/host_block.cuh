// Runs the kernels of kernels/block.cuh as blocks of one thread. They may take hours, or call
// Python.
#pragma once
#include <chrono>
#include <thread>

#include "../../loops/launch.h"

#define __shared__ static thread_local
#define __grid_constant__

struct Dim {
    u32 x, y;
};
constexpr Dim threadIdx{0, 0}, blockDim{1, 1};
inline thread_local Dim blockIdx, gridDim;

inline void __syncthreads() {}
inline void __syncwarp() {}
inline int __syncthreads_count(bool vote) { return vote; }
inline u32 __ballot_sync(u32, bool vote) { return vote; }
inline int __popc(u32 bits) { return __builtin_popcount(bits); }
template <class T> T __shfl_sync(u32, T value, int) { return value; }
template <class T> T __shfl_xor_sync(u32, T value, int) { return value; }
template <class T> T __ldg(const T *address) { return *address; }
using std::expm1, std::floor, std::sqrt;  // For float too, as on the card.

template <auto Kernel> struct InBlocks;
template <class... Parameters, void (*Kernel)(Parameters...)> struct InBlocks<Kernel> {
    static void run(Blocks blocks, Parameters... arguments) {
        gridDim = {u32(blocks.across), u32(blocks.down)};
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) Kernel(arguments...);
    }
};

// The file that includes a kernel says which VARIANT it is; see loops/launch.h.
#define KERNEL(name, bounds, ...)                                                                  \
    static void name(__VA_ARGS__);                                                                 \
    static const bool has_##name = HOST_KERNEL(#name VARIANT, InBlocks<name>::run);                \
    static void name(__VA_ARGS__)

#ifdef __GLIBC__
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer *, void (*)(void *), void *);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer *, int);
#endif

// Python ends a thread that asks for the GIL during exit, and glibc then unwinds it. That would
// crash in zig's C++ library, so the thread goes to sleep before any frame with a destructor.
template <class Call> __attribute__((noinline)) bool with_gil(Call succeeds) {
#ifdef __GLIBC__
    _pthread_cleanup_buffer cleanup;
    _pthread_cleanup_push(
        &cleanup, [](void *) { std::this_thread::sleep_for(std::chrono::hours(999)); }, nullptr);
#endif
    const auto state = PyGILState_Ensure();
    const bool succeeded = succeeds();
    PyGILState_Release(state);
#ifdef __GLIBC__
    _pthread_cleanup_pop(&cleanup, 0);
#endif
    return succeeded;
}

// If Python raises, the kernel ends, and its caller gets the exception.
template <class Call> void in_python(Call succeeds) {
    const Dim block = blockIdx, grid = gridDim;  // Python may launch kernels of its own.
    if (!with_gil(succeeds)) throw std::runtime_error("");
    blockIdx = block, gridDim = grid;
}

inline void heed_signals() {
    using Clock = std::chrono::steady_clock;
    static thread_local Clock::time_point next;
    if (Clock::now() < next || !Py_IsInitialized()) return;
    in_python([] { return PyErr_CheckSignals() == 0; });
    next = Clock::now() + std::chrono::milliseconds(50);
}
