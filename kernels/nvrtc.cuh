// What nvcc takes from the host's headers, for the kernels and for users' problems. NVRTC has the
// mathematical functions built in, but no headers, so it reads this file first.
#pragma once

#define INFINITY (__int_as_float(0x7f800000))
#define NAN (__int_as_float(0x7fc00000))
#define HUGE_VAL (double(INFINITY))
#define offsetof(type, field) (__INTADDR__(&((type *)0)->field))

#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 (M_SQRT2 / 2)

#define DBL_EPSILON 0x1p-52
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define FLT_EPSILON 0x1p-23f
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

#if __CUDACC_VER_MAJOR__ < 13  // Older versions declare these, but may not define them.
#define DOT_PRODUCT(name, instruction)                                                             \
    __device__ inline unsigned name(unsigned a, unsigned b, unsigned sum) {                        \
        asm(instruction ".u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));                  \
        return sum;                                                                                \
    }
DOT_PRODUCT(own_dp4a, "dp4a")
DOT_PRODUCT(own_dp2a_lo, "dp2a.lo")
DOT_PRODUCT(own_dp2a_hi, "dp2a.hi")
#undef DOT_PRODUCT
#define __dp4a own_dp4a
#define __dp2a_lo own_dp2a_lo
#define __dp2a_hi own_dp2a_hi
#endif

namespace std {
using ::abs, ::acos, ::asin, ::atan, ::atan2, ::cbrt, ::ceil, ::cos, ::cosh, ::erf, ::exp, ::expm1,
    ::fabs, ::floor, ::fmax, ::fmin, ::fmod, ::hypot, ::isfinite, ::isinf, ::isnan, ::log, ::log10,
    ::log1p, ::log2, ::pow, ::round, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;
}
