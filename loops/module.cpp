// The module gpuseg.system._loops, which holds all that is compiled for the host.
#include "binding.h"
#include "spreading.h"

#ifdef HAS_TARGETS
#include <cpuid.h>

// Asks the processor itself, since __builtin_cpu_supports finds nothing in a library built by zig.
static Instructions widest_instructions() {
    unsigned a, features, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &features, &c, &d) || !(c & bit_OSXSAVE)) return BASELINE;
    if (!__get_cpuid_count(7, 0, &a, &features, &c, &d)) return BASELINE;
    asm volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    auto has = [&](unsigned registers, unsigned wanted) {
        return (saved_registers & registers) == registers && (features & wanted) == wanted;
    };
    constexpr unsigned YMM = 0x06, ZMM = 0xe6;  // The system must save these between threads.
    if (!has(YMM, bit_AVX2 | bit_BMI2)) return BASELINE;
    return has(ZMM, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ? AVX512 : AVX2;
}
#else
static Instructions widest_instructions() { return BASELINE; }
#endif

static void use_threads(int count) { most_threads = max(count, 1); }

// Takes the widest instructions, up to these, that the processor has. Returns which they are.
static int use_instructions(int widest) {
    return instructions = Instructions(min<int>(widest_instructions(), widest));
}

EXPORT(use_threads, use_threads);
EXPORT(use_instructions, use_instructions);

PyMODINIT_FUNC PyInit__loops() {
    static PyModuleDef module{{1}, "_loops", nullptr, -1};
    if (!module.m_methods) {
        exported().push_back({});
        module.m_methods = exported().data();
    }
    return PyModule_Create2(&module, PYTHON_ABI_VERSION);
}
