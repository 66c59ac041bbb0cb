// Spreads a loop over the free cores, each with the widest vector instructions that it has.
#pragma once
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "portable.h"

enum Instructions { BASELINE, AVX2, AVX512 };

inline Instructions instructions = BASELINE;
inline std::atomic<int> most_threads{1}, busy_threads{0};

// The work is written once, as plain loops. Inlining it whole compiles it again for each target.
// A byte that is stored may alias whatever a lambda refers to, so hot loops take their bounds by
// value. On Windows, GCC does not align the stack for the wide vectors that it keeps there.
#if defined(__x86_64__) && (!defined(_WIN32) || defined(__clang__))
#define HAS_TARGETS
template <class Work> __attribute__((flatten, target("avx2,bmi2"))) void with_avx2(Work &work) {
    work();
}

template <class Work>
__attribute__((flatten, target("avx512f,avx512bw,avx512dq,avx512vl,bmi2"))) void
with_avx512(Work &work) {
    work();
}
#endif

template <class Work> __attribute__((flatten, noinline)) void with_baseline(Work &work) { work(); }

template <class Work> void vectorised(Work work) {
#ifdef HAS_TARGETS
    if (instructions == AVX512) return with_avx512(work);
    if (instructions == AVX2) return with_avx2(work);
#endif
    with_baseline(work);
}

// Hands out the numbers below `count`, each to one thread.
struct Turns {
    i64 count;
    std::atomic<i64> next{0};

    bool take(i64 &turn) { return (turn = next++) < count; }
};

constexpr i64 PIXELS_PER_THREAD = 1 << 19;  // Less work than this does not pay for a thread.

// Runs `work` on this thread, and on as many others as `pixels` pay for and other calls leave free.
// Threads are started anew each time, so a process may fork between calls.
template <class Work> void on_free_cores(i64 pixels, Work work) {
    std::exception_ptr failure;
    std::mutex failing;
    auto guarded = [&] {
        try {
            vectorised(work);
        } catch (...) {
            const std::lock_guard<std::mutex> lock(failing);
            failure = std::current_exception();
        }
        --busy_threads;
    };
    std::vector<std::thread> others;
    others.reserve(most_threads);
    ++busy_threads;
    for (i64 wanted = pixels / PIXELS_PER_THREAD; wanted > 1 && busy_threads < most_threads;
         --wanted)
        try {
            ++busy_threads;
            others.emplace_back(guarded);
        } catch (const std::exception &) {  // The system has no more, so these must do.
            --busy_threads;
            break;
        }
    guarded();
    for (std::thread &thread : others) thread.join();
    if (failure) std::rethrow_exception(failure);
}

// A piece of a plane. Its width is bounded, so row buffers stay in the cache whatever the image.
struct Panel {
    static constexpr int WIDTH = 4096, HEIGHT = 128;
    i64 top, bottom, left;
    int width;
};

// Gives each thread's `work` a function that calls a visitor for the panels that fall to it.
template <class Work> void with_panels(i64 top, i64 rows, i64 width, Work work) {
    const i64 across = (width + Panel::WIDTH - 1) / Panel::WIDTH;
    Turns turns{across * ((rows + Panel::HEIGHT - 1) / Panel::HEIGHT)};
    on_free_cores(rows * width, [&] {
        work([&](auto visit) {
            for (i64 turn; turns.take(turn);) {
                const i64 y = top + turn / across * Panel::HEIGHT, x = turn % across * Panel::WIDTH;
                const i64 bottom = min(y + Panel::HEIGHT, top + rows);
                visit(Panel{y, bottom, x, int(min<i64>(width - x, Panel::WIDTH))});
            }
        });
    });
}

template <class Visit> void for_each_panel(i64 top, i64 rows, i64 width, Visit visit) {
    with_panels(top, rows, width, [&](auto for_each_own) { for_each_own(visit); });
}
