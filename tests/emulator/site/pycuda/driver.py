"""As much of `pycuda.driver` as gpuseg uses, with host memory and calls that finish at once."""

import ctypes
import os
import struct
import tempfile
import threading
import time
import types
import weakref
import zlib

import numpy as np

# A sanitizer has guards of its own, which notice reading too. They start where the array ends.
_GUARD = 0 if os.environ.get("EMULATED_SANITIZER") else 256
_POISON = 0xA5
_thread = threading.local()
_launching = threading.Lock()
_allocated = {}

device_attribute = types.SimpleNamespace(
    MULTIPROCESSOR_COUNT=3,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=232448,
    SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO=2,
)
function_attribute = types.SimpleNamespace(
    MAX_THREADS_PER_BLOCK="threads",
    MAX_DYNAMIC_SHARED_SIZE_BYTES="shared",
    NUM_REGS="registers",
    SHARED_SIZE_BYTES="static",
)
event_flags = types.SimpleNamespace(BLOCKING_SYNC=1)


class Error(Exception):
    pass


class MemoryError(Error):
    pass


def _need_context():
    if not getattr(_thread, "depth", 0):
        raise Error("no currently active context")


def init():
    pass


class Context:
    def push(self):
        _thread.depth = getattr(_thread, "depth", 0) + 1

    def pop(self):
        _need_context()
        _thread.depth -= 1

    synchronize = staticmethod(_need_context)


class Device:
    def __init__(self, index):
        pass

    def name(self):
        return "emulator"

    def get_attribute(self, value):
        return value

    def retain_primary_context(self):
        return Context()


class Stream:
    """A real one may read a copy's source at any time before it is waited for."""

    def __init__(self):
        _need_context()
        self._sources = []

    def will_read(self, array):
        owner = array.base if isinstance(array.base, np.ndarray) else array
        memory = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        self._sources.append((weakref.ref(owner), memory, zlib.crc32(memory)))

    def synchronize(self):
        _need_context()
        sources, self._sources = self._sources, []
        for owner, memory, checksum in sources:
            assert owner() is not None, "the source of a copy was freed too early"
            assert zlib.crc32(memory) == checksum, "the source of a copy was changed too early"


class Event:
    def __init__(self, flags=0):
        _need_context()

    def record(self, stream):
        self._time = time.perf_counter()

    def time_since(self, start):
        return (self._time - start._time) * 1e3

    synchronize = staticmethod(_need_context)


def mem_get_info():
    total = int(os.environ.get("EMULATED_MEMORY", 8 << 30))
    return total - sum(_allocated.values()), total


class mem_alloc:
    """Poisoned, and followed by a guard that every launch checks."""

    guards = {}  # noqa: RUF012

    def __init__(self, size):
        _need_context()
        if not 0 < size <= mem_get_info()[0]:
            raise MemoryError("cuMemAlloc failed: out of memory")
        self._bytes = np.full(size + 2 * _GUARD, _POISON, np.uint8)
        skip = -self._bytes.ctypes.data % (_GUARD or 1)
        self._address = self._bytes.ctypes.data + skip
        _allocated[self._address] = size
        self.guards[self._address] = self._bytes[skip + size :]
        # Like PyCUDA's, it is freed only once it is gone for good, which `__del__` cannot tell.
        self._token = np.empty(0)
        self._release = weakref.finalize(self._token, self._forget, self._address)
        self._release.atexit = False

    def __int__(self):
        return self._address

    @classmethod
    def _forget(cls, address):
        del _allocated[address], cls.guards[address]

    def free(self):
        self._release()
        self._address = None


pagelocked_empty = np.empty


def memset_d32_async(pointer, value, words, stream):
    _need_context()
    np.ctypeslib.as_array((ctypes.c_uint32 * words).from_address(pointer))[:] = value


def _contiguous_address(array):
    _need_context()
    assert array.flags.c_contiguous
    return array.ctypes.data


def memcpy_htod_async(pointer, array, stream=None):
    ctypes.memmove(pointer, _contiguous_address(array), array.nbytes)
    if stream:
        stream.will_read(array)


def memcpy_dtoh_async(array, pointer, stream=None):
    ctypes.memmove(_contiguous_address(array), pointer, array.nbytes)


memcpy_htod, memcpy_dtoh = memcpy_htod_async, memcpy_dtoh_async


class module_from_buffer:
    def __init__(self, code):
        _need_context()
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(code)
            file.flush()
            self._library = ctypes.CDLL(file.name)

    def get_function(self, name):
        return _Function(self._library, name)


class _Function:
    def __init__(self, library, name):
        self._launch = getattr(library, f"launch_{name}")
        self._launch.restype = ctypes.c_char_p
        threads = ctypes.c_int.in_dll(library, f"threads_{name}").value
        self._limits = {"threads": threads, "shared": 48 << 10, "registers": 64, "static": 0}
        self.get_attribute, self.set_attribute = self._limits.get, self._limits.__setitem__

    def prepare(self, layout):
        self._layout = "".join(layout)
        return self

    def prepared_async_call(self, grid, block, stream, *arguments, shared_size=0):
        _need_context()
        if not (0 < grid[0] < 2**31 and 0 < grid[1] < 2**16 and block[0] % 32 == 0):
            raise Error(f"cannot launch {grid} blocks of {block}")
        if block[0] > self._limits["threads"] or shared_size > self._limits["shared"]:
            raise Error("too many resources requested for launch")
        packed = np.frombuffer(struct.pack(self._layout, *arguments), np.uint8)
        how = struct.pack("4IPN", *grid, block[0], shared_size, packed.ctypes.data, packed.size)
        with _launching:
            if failure := self._launch(how):
                raise Error(failure.decode())
        if any((guard != _POISON).any() for guard in list(mem_alloc.guards.values())):
            raise Error("a write beyond an allocation")
