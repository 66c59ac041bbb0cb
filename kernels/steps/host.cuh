// How the host takes a stage's steps: one thread goes along each row, in vectors.
// card.cuh is the card's way, and says what each step does.
#pragma once
#include "../../loops/launch.h"
#include "../../loops/spreading.h"

#include "../common.cuh"

#define __grid_constant__
#define __shared__ alignas(64)  // On the thread's stack, where it can alias nothing.
#ifdef __clang__
#define IN_ANY_ORDER _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define IN_ANY_ORDER _Pragma("GCC ivdep")
#endif

// Patches are long, since the processor fetches ahead only along a row.
constexpr int ROWS = 8, COLUMNS = 1280, SPAN = 2560, LINE_BYTES = 64;

// One thread's view of a strip. The turns of all its `share`s are numbered in one sequence.
template <class Strip> struct Work {
    Strip own;
    std::atomic<u64> &next;
    mutable u64 turn, passed;

    const Strip &strip() const { return own; }
    bool is_first() const { return turn == 0; }

    template <class Visit> void share(u32 turns, Visit visit) const {
        for (; turn - passed < turns; turn = next++) visit(u32(turn - passed));
        passed += turns;
    }
};

template <auto Body> struct OnHost;
template <class Strip, class... Parameters, void (*Body)(const Work<Strip> &, Parameters...)>
struct OnHost<Body> {
    static void run(Blocks blocks, const Batch<Strip> &batch, Parameters... arguments) {
        for (int index = 0; index < blocks.down; ++index) {
            // A first call takes no turn, and so only counts them, to see how many threads pay.
            std::atomic<u64> next{most_threads > 1 ? 1ull << 63 : 0}, turns{0};
            auto work = [&] {
                const Work<Strip> own{batch.strips[index], next, next++, 0};
                Body(own, arguments...);
                turns = own.passed;
            };
            on_free_cores(0, work);
            if (next >> 63) next = 0, on_free_cores(turns * ROWS * COLUMNS, work);
        }
    }
};

#define STAGE(name, Strip, ...)                                                                    \
    static void name(const Work<Strip> &work, ##__VA_ARGS__);                                      \
    static const bool has_##name = HOST_KERNEL(#name, OnHost<name>::run);                          \
    __attribute__((always_inline)) static inline void name(const Work<Strip> &work, ##__VA_ARGS__)

template <int Widest = COLUMNS, class Row> inline void by_rows(int rows, int columns, Row row) {
    for (int y = 0; y < rows; ++y) {
        const auto visit = row(y);
        IN_ANY_ORDER
        for (int x = 0; x < columns; ++x) visit(x);
    }
}

template <int Widest = COLUMNS, class Visit> inline void each(int rows, int columns, Visit visit) {
    by_rows(rows, columns, [&](int y) { return [&, y](int x) { visit(y, x); }; });
}

template <int Widest = COLUMNS, class Visit>
inline void each_in_turns(int rows, int columns, int turns, Visit visit) {
    for (int y = 0; y < rows; ++y)
        each(turns, columns, [&](int turn, int x) { visit(y, x, turn); });
}

constexpr int OVERRUN = 16;
template <class Run> inline void by_runs(int rows, int columns, const int *runs, Run run) {
    int starts[COLUMNS + 1] = {0}, count = 1;
    for (int x = 1; x < columns; ++x) starts[count] = x, count += runs[x] != runs[x - 1];
    starts[count] = columns;
    for (int y = 0; y < rows; ++y)
        for (int i = 0; i < count; ++i) {
            const auto visit = run(y, runs[starts[i]]);
            for (int first = starts[i]; first < starts[i + 1]; first += OVERRUN)
                each(1, OVERRUN, [&](int, int x) { visit(first + x); });
        }
}

template <class Guess, class Row>
inline void by_rows_guessing(int rows, int columns, Guess guess, Row row) {
    constexpr int BLOCK = 32;
    const int whole = columns / BLOCK * BLOCK;
    for (int y = 0; y < rows; ++y) {
        alignas(64) u8 doubts[COLUMNS];
        const auto is_doubtful = guess(y);
        each(1, whole, [&](int, int x) { doubts[x] = -u8(is_doubtful(x)); });
        int starts[COLUMNS / BLOCK], count = 0;
        for (int x = 0; x < whole; x += BLOCK)
            starts[count] = x, count += (top_bits(doubts + x) | top_bits(doubts + x + 16)) > 0;
        const auto visit = row(y);
        for (int i = 0; i < count; ++i)
            each(1, BLOCK, [&, first = starts[i]](int, int x) { visit(first + x); });
        for (int x = whole; x < columns; ++x) visit(x);
    }
}

template <class Test, class Visit>
inline void each_where(int rows, int columns, Test test, Visit visit) {
    for (int y = 0; y < rows; ++y) {
        alignas(64) u8 passed[COLUMNS + 64];
        each(1, columns, [&](int, int x) { passed[x] = -u8(test(y, x)); });
        for_each_flagged(passed, columns, [&](int x) { visit(y, x); });
    }
}

template <int Widest = COLUMNS, class Test> inline bool any(int rows, int columns, Test test) {
    int found = 0;
    for (int y = 0; y < rows && !found; ++y)
        each(1, columns, [&](int, int x) { found |= test(y, x); });
    return found;
}

inline void add_to(u64 *total, u64 own) {
    if (own) __atomic_fetch_add(total, own, __ATOMIC_RELAXED);
}

inline void raise_to(u64 *greatest, u64 own) {
    for (u64 seen = 0; own > seen;)
        if (__atomic_compare_exchange_n(greatest, &seen, own, false, 0, 0)) break;
}

inline void set_bits(u32 *all, u32 own) { __atomic_fetch_or(all, own, __ATOMIC_RELAXED); }

template <int Bins> struct Counters {
    static constexpr int LANES = 4;  // So that equal neighbours do not wait for each other.
    u64 counts[(Bins + 1) * LANES];

    void clear() { std::memset(counts, 0, sizeof counts); }
    void count(int bin, u32 times = 1) { counts[bin * LANES] += times; }

    template <class Row> void count_rows(int rows, int columns, Row row) {
        for (int y = 0; y < rows; ++y) {
            alignas(64) u32 places[COLUMNS];
            const auto bin = row(y);
            each(1, columns, [&](int, int x) { places[x] = bin(x) * LANES + (x & (LANES - 1)); });
#pragma GCC unroll 8
            for (int x = 0; x < columns; ++x) ++counts[places[x]];
        }
    }

    void add_to(u64 *totals) const {
        for (const u64 *own = counts; own < counts + Bins * LANES; own += LANES)
            ::add_to(totals++, own[0] + own[1] + own[2] + own[3]);
    }
};

template <class Steps> __attribute__((noinline)) void apart(Steps steps) { vectorised(steps); }

// Doubles hold these whole numbers exactly.
template <class Whole> inline int quotient(Whole dividend, int divisor) {
    return int(double(std::make_signed_t<Whole>(dividend)) / divisor);
}

// The guess is raised by more than its three roundings, so it is right or one too large.
inline int scaled(int part, int scale, int whole) {
    const int guess = int(float(part) * (float(scale) * (1 + 0x1p-21f)) / float(whole));
    return guess + (int(u32(part) * scale - u32(guess) * whole) >> 31);
}

inline int top_bit(int value) { return (__builtin_bit_cast(int, float(value)) >> 23) - 127; }
