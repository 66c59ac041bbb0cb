/* The calls of gpuseg/cuda/driver.py, for one card whose memory is the host's. */
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? 100 : 0;
}
int cuGetErrorString(int status, const char **text) {
    *text = "no device is visible";
    return 0;
}
int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}
int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}
int cuDeviceGet(int *card, int index) {
    *card = index;
    return 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int card) {
    *value = attribute == 75 ? 9 : 0; /* Compute capability 9.0. */
    return 0;
}
int cuDeviceGetName(char *name, int size, int card) {
    strncpy(name, "emulator", size);
    return 0;
}
int cuDevicePrimaryCtxRetain(void **context, int card) { return 0; }
int cuPointerGetAttribute(int *card, int attribute, void *pointer) {
    *card = 0;
    return !pointer;
}
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags) { return 0; }
int cuMemHostUnregister(void *address) { return 0; }
