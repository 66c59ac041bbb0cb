// A pipe gives a frame in many small reads. Python would wait for the GIL after each.
#include "../binding.h"

#ifndef _WIN32
#include <unistd.h>

// Reads until `room` is full, or the pipe ends or fails, and returns how many bytes came.
static i64 read_fully(int descriptor, View<u8> room) {
    require(room.stride == 1);
    i64 size = 0;
    for (i64 more; size < room.height; size += more)
        if ((more = read(descriptor, room[0] + size, room.height - size)) <= 0) break;
    return size;
}

EXPORT(read_fully, read_fully);
#endif
