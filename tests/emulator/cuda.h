// As much of CUDA C++ as the kernels use. Blocks run one after another, and a block's threads take
// turns: each runs until it meets a barrier or a warp exchange.
#include <initializer_list>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <tuple>
#include <ucontext.h>

#define __device__
#define __grid_constant__
#define __noinline__
#define __launch_bounds__(...) BOUNDS(__VA_ARGS__)

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(4) short2 {
    short x, y;
};
static struct {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
struct Launch {
    unsigned grid_x, grid_y, threads, shared_bytes;
    const char *arguments;
    size_t size;
};
struct Barrier {
    unsigned live, waiting, round;
};

constexpr size_t STACK = 64 << 10, SHARED = 256 << 10;
alignas(16) static unsigned char shared[SHARED];
static void *scheduler[5], *threads[1024][5];
static bool made[1024], done[1024], progress;
static Barrier block, warps[32];
static uint64_t exchanged[1024];
static void (*body)();

// The library's longjmp would have AddressSanitizer survey the stack at each turn.
[[gnu::noipa, gnu::no_sanitize_address]] static void jump(void **to) { __builtin_longjmp(to, 1); }

static void yield() {
    if (!__builtin_setjmp(threads[threadIdx.x])) jump(scheduler);
}

static void open_if_full(Barrier &barrier) {
    progress = true;
    if (barrier.waiting == barrier.live) barrier.waiting = 0, ++barrier.round;
}

static void wait(Barrier &barrier) {
    const unsigned round = barrier.round;
    ++barrier.waiting;
    open_if_full(barrier);
    while (barrier.round == round) yield();
}

static void thread_main() {
    for (;;) {
        body();
        done[threadIdx.x] = true;
        for (Barrier *barrier : {&block, &warps[threadIdx.x / 32]})
            --barrier->live, open_if_full(*barrier);
        yield();
    }
}

static void resume() {
    if (__builtin_setjmp(scheduler)) return;
    if (made[threadIdx.x]) jump(threads[threadIdx.x]);
    made[threadIdx.x] = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

template <class... Parameters> static const char *run(void (*kernel)(Parameters...), Launch how) {
    static std::tuple<Parameters...> arguments;
    static void (*function)(Parameters...);
    size_t offset = 0;
    auto unpack = [&](auto &value) {
        offset = (offset + alignof(decltype(value)) - 1) & -alignof(decltype(value));
        if (offset + sizeof value <= how.size) memcpy(&value, how.arguments + offset, sizeof value);
        offset += sizeof value;
    };
    std::apply([&](auto &...values) { (unpack(values), ...); }, arguments);
    if (offset != how.size) return "the arguments have the wrong size";
    function = kernel;
    body = [] { std::apply(function, arguments); };
    gridDim = {how.grid_x, how.grid_y, 1};
    blockDim = {how.threads, 1, 1};
    const bool backwards = getenv("EMULATED_BACKWARDS");
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (unsigned turn = 0; turn < gridDim.x; ++turn) {
            blockIdx.x = backwards ? gridDim.x - 1 - turn : turn;
            memset(shared, 0xa5, how.shared_bytes + 1024);
            memset(done, 0, sizeof done);
            block = {how.threads};
            for (unsigned warp = 0; warp * 32 < how.threads; ++warp) warps[warp] = {32};
            while (block.live) {
                progress = false;
                for (unsigned thread = 0; thread < how.threads; ++thread) {
                    threadIdx.x = backwards ? how.threads - 1 - thread : thread;
                    if (!done[threadIdx.x]) resume();
                }
                if (!progress) return "threads wait at different barriers";
            }
            for (int i = 0; i < 1024; ++i)
                if (shared[how.shared_bytes + i] != 0xa5) return "a write beyond shared memory";
        }
    return nullptr;
}

// Each thread shows a value, and then reads those of its group.
template <class T, class Read> static auto exchange(Barrier &group, T value, Read read) {
    exchanged[threadIdx.x] = 0;
    memcpy(&exchanged[threadIdx.x], &value, sizeof value);
    wait(group);
    const auto result = read(exchanged + (&group == &block ? 0 : threadIdx.x / 32 * 32));
    wait(group);
    return result;
}

template <class T> static T from_lane(T value, unsigned lane) {
    return exchange(warps[threadIdx.x / 32], value, [&](uint64_t *lanes) {
        if (lane < 32) memcpy(&value, lanes + lane, sizeof value);
        return value;
    });
}
}  // namespace emulator

static void __syncthreads() { emulator::wait(emulator::block); }
static void __syncwarp() { emulator::wait(emulator::warps[threadIdx.x / 32]); }
// A fence marks where threads race, so the others get a turn there.
static void __threadfence() { emulator::progress = true, emulator::yield(); }
static int __syncthreads_count(bool vote) {
    return emulator::exchange(emulator::block, vote, [](uint64_t *votes) {
        int count = 0;
        for (unsigned i = 0; i < blockDim.x; ++i) count += votes[i];
        return count;
    });
}
static int __syncthreads_or(bool vote) {
    static bool any[2];  // Turn about, since a thread may vote again before another has read.
    const unsigned turn = emulator::block.round % 2;
    if (emulator::block.waiting == 0) any[turn] = false;
    any[turn] |= vote;
    __syncthreads();
    return any[turn];
}
static unsigned __ballot_sync(unsigned, bool vote) {
    return emulator::exchange(emulator::warps[threadIdx.x / 32], vote, [](uint64_t *votes) {
        unsigned lanes = 0;
        for (int i = 0; i < 32; ++i) lanes |= votes[i] << i;
        return lanes;
    });
}
template <class T> T __shfl_sync(unsigned, T v, int lane) {
    return emulator::from_lane(v, lane & 31);
}
template <class T> T __shfl_xor_sync(unsigned, T v, int d) {
    return emulator::from_lane(v, threadIdx.x % 32 ^ d);
}
template <class T> T __shfl_up_sync(unsigned, T v, int d) {
    return emulator::from_lane(v, threadIdx.x % 32 - d);
}
template <class T> T __shfl_down_sync(unsigned, T v, int d) {
    return emulator::from_lane(v, threadIdx.x % 32 + d);
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T __ldg(const T *address) { return *address; }
template <class T, class U> T atomicAdd(T *to, U v) {
    const T old = *to;
    *to += v;
    return old;
}
template <class T, class U> T atomicOr(T *to, U v) {
    const T old = *to;
    *to |= T(v);
    return old;
}
template <class T> T atomicCAS(T *to, T expected, T v) {
    const T old = *to;
    if (old == expected) *to = v;
    return old;
}
template <class T, class U> T atomicMax(T *to, U v) {
    const T old = *to;
    *to = max<T>(old, v);
    return old;
}
template <class T, class U> T atomicMin(T *to, U v) {
    const T old = *to;
    *to = min<T>(old, v);
    return old;
}

static long long __double_as_longlong(double v) { return __builtin_bit_cast(long long, v); }
static double __longlong_as_double(long long v) { return __builtin_bit_cast(double, v); }
static double sinpi(double v) { return sin(M_PI * v); }
static float sinpif(float v) { return sinpi(v); }
static double cospi(double v) { return cos(M_PI * v); }
static float cospif(float v) { return cospi(v); }
static int __ffs(unsigned v) { return __builtin_ffs(v); }
static int __clz(unsigned v) { return v ? __builtin_clz(v) : 32; }
static unsigned __brev(unsigned v) {
    unsigned mirrored = 0;
    for (int i = 0; i < 32; ++i) mirrored |= (v >> i & 1) << (31 - i);
    return mirrored;
}
static int __popc(unsigned v) { return __builtin_popcount(v); }

static uint64_t joined(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }
static unsigned part(uint64_t v, int i) { return v >> 8 * i & 255; }
static unsigned __funnelshift_r(unsigned l, unsigned h, unsigned n) {
    return joined(l, h) >> n % 32;
}
static unsigned __funnelshift_l(unsigned l, unsigned h, unsigned n) {
    return joined(l, h) << n % 32 >> 32;
}
static unsigned __funnelshift_rc(unsigned l, unsigned h, unsigned n) {
    return joined(l, h) >> min(n, 32u);
}
static unsigned __funnelshift_lc(unsigned l, unsigned h, unsigned n) {
    return joined(l, h) << min(n, 32u) >> 32;
}
static unsigned __byte_perm(unsigned l, unsigned h, unsigned picks) {
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= part(joined(l, h), picks >> 4 * i & 7) << 8 * i;
    return result;
}
static unsigned __vsetgtu4(unsigned a, unsigned b) {
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (part(a, i) > part(b, i)) << 8 * i;
    return result;
}
static unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int i = 0; i < 4; ++i) sum += part(a, i) * part(b, i);
    return sum;
}
static unsigned __dp2a_lo(unsigned a, unsigned b, unsigned sum) {
    return sum + (a & 0xffff) * part(b, 0) + (a >> 16) * part(b, 1);
}
static unsigned __dp2a_hi(unsigned a, unsigned b, unsigned sum) {
    return __dp2a_lo(a, b >> 16, sum);
}
