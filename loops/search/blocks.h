// Runs the kernels of kernels/block.cuh, which may take hours, and may call Python.
#pragma once
#include <chrono>

#include "../launch.h"
#include "lone_thread.h"

template <auto Kernel> struct InBlocks;
template <class... Parameters, void (*Kernel)(Parameters...)> struct InBlocks<Kernel> {
    static void run(Blocks blocks, Parameters... arguments) {
        for (u32 y = 0; y < u32(blocks.down); ++y)
            for (u32 x = 0; x < u32(blocks.across); ++x) {
                blockIdx = {x, y}, gridDim = {u32(blocks.across), u32(blocks.down)};
                Kernel(arguments...);
            }
    }
};
#define BLOCK_KERNEL(name, variant) HOST_KERNEL(#name variant, InBlocks<name>::run)

// Takes the GIL for a call. If that raises, the kernel ends, and its caller gets the exception.
template <class Call> void in_python(Call succeeds) {
    const Index block = blockIdx, grid = gridDim;  // Python may launch kernels of its own.
    const auto state = PyGILState_Ensure();
    const bool succeeded = succeeds();
    PyGILState_Release(state);
    blockIdx = block, gridDim = grid;
    if (!succeeded) throw std::runtime_error("");
}

inline unsigned long main_thread;  // Python's, which alone handles signals.

inline void heed_signals() {
    static std::chrono::steady_clock::time_point next;
    if (PyThread_get_thread_ident() != main_thread || next > std::chrono::steady_clock::now())
        return;
    in_python([] { return PyErr_CheckSignals() == 0; });
    next = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
}
