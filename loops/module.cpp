// The module gpuseg.system._loops., which holds all that is compiled for the host.
#include "binding.h"
#include "spreading.h"

static void use_threads(int count) { most_threads = max(count, 1); }

// Takes the widest instructions, up to these, that the processor has. Returns which they are.
static int use_instructions(int widest) {
    int found = BASELINE;
#ifdef HAS_TARGETS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) found = AVX2;
    if (found && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        found = AVX512;
#endif
    return instructions = Instructions(min(found, widest));
}

EXPORT(use_threads, use_threads);
EXPORT(use_instructions, use_instructions);

PyMODINIT_FUNC PyInit__loops() {
    static PyModuleDef module{PyModuleDef_HEAD_INIT, "_loops", nullptr, -1};
    if (!module.m_methods) {
        exported().push_back({});
        module.m_methods = exported().data();
    }
    return PyModule_Create(&module);
}
