// Launching a kernel on the host, with the same packed arguments that the card would get.
#pragma once
#include "binding.h"

// The card's grid of blocks. `down` counts strips or slots.
struct Blocks {
    int across, down;
};

template <class... Parameters>
void unpack_into(void (*kernel)(Blocks, Parameters...), Blocks blocks, View<const u8> packed) {
    std::tuple<std::decay_t<Parameters>...> arguments;
    i64 end = 0;
    auto unpack = [&](auto &value) {
        const i64 start = (end + alignof(decltype(value)) - 1) & -i64(alignof(decltype(value)));
        require((end = start + sizeof value) <= packed.height);
        std::memcpy(&value, packed[start], sizeof value);
    };
    std::apply([&](auto &...values) { (unpack(values), ...); }, arguments);
    require(end == packed.height);
    std::apply([&](auto &...values) { kernel(blocks, values...); }, arguments);
}

template <auto Kernel> void launched(int across, int down, View<const u8> packed) {
    unpack_into(Kernel, {across, down}, packed);
}

// Has `void function(Blocks, the kernel's parameters...)` be the host's form of the kernel `name`.
// Where the card compiles a kernel for each value of a macro, the name may be "name MACRO=value".
#define HOST_KERNEL(name, ...) export_loop<launched<__VA_ARGS__>>(name)
