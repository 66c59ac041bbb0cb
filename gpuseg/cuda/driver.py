"""The few driver calls that PyCUDA lacks, or makes while holding the GIL. Needs no NumPy."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import threading

from gpuseg.errors import DeviceError, InputError

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_POINTER_DEVICE_ORDINAL = 9
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_starting: dict[int, threading.Thread] = {}


@functools.cache
def _started() -> tuple[ctypes.CDLL, int]:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        raise DeviceError("no NVIDIA driver was found") from None
    if status := library.cuInit(0):
        text = ctypes.c_char_p()
        library.cuGetErrorString(status, ctypes.byref(text))
        cause = text.value.decode() if text.value else f"error {status}"
        raise DeviceError(f"the NVIDIA driver did not start ({cause})")
    return library, os.getpid()


def _library() -> ctypes.CDLL:
    library, process = _started()
    if process != os.getpid():
        raise DeviceError("CUDA does not survive a fork: start worker processes with 'spawn'")
    return library


def _read(function: str, *arguments: int) -> int:
    value = ctypes.c_int()
    getattr(_library(), function)(ctypes.byref(value), *arguments)
    return value.value


@functools.cache
def card_count() -> int:
    return _read("cuDeviceGetCount")


def version() -> int:
    """Return the newest CUDA version that the driver runs, as 1000 * major + 10 * minor."""
    return _read("cuDriverGetVersion")


def card_name(index: int) -> str:
    name = ctypes.create_string_buffer(256)
    _library().cuDeviceGetName(name, len(name), _read("cuDeviceGet", index))
    return name.value.decode()


def capability(index: int) -> int:
    """Return a card's compute capability as a whole number, such as 90 for 9.0."""
    card = _read("cuDeviceGet", index)
    major = _read("cuDeviceGetAttribute", _CAPABILITY_MAJOR, card)
    return 10 * major + _read("cuDeviceGetAttribute", _CAPABILITY_MINOR, card)


def check_available(index: int) -> None:
    """Raise a DeviceError that says why, unless this card and PyCUDA are both there."""
    _library()
    if index >= card_count():
        raise DeviceError(f"there is no GPU {index}: the driver shows {card_count()}")
    try:
        import pycuda.driver  # noqa: F401
    except ModuleNotFoundError:
        from gpuseg.cuda.remedies import pycuda_remedy

        raise DeviceError(f"PyCUDA is not installed ({pycuda_remedy()})") from None
    except ImportError as error:
        raise DeviceError(f"PyCUDA does not load ({error})") from None


def start_early(index: int) -> None:
    """Make the card's context in the background, while the caller imports and decodes."""

    def make_context() -> None:
        with contextlib.suppress(DeviceError):  # Reported when the device is chosen.
            if index < card_count():
                context = ctypes.c_void_p()
                card = _read("cuDeviceGet", index)
                _library().cuDevicePrimaryCtxRetain(ctypes.byref(context), card)

    if index not in _starting and importlib.util.find_spec("pycuda"):
        _starting[index] = threading.Thread(target=make_context, name="gpuseg-cuda-start")
        _starting[index].start()


def await_start(index: int) -> None:
    """Wait for any context that `start_early` is making. PyCUDA would wait with the GIL."""
    if thread := _starting.get(index):
        thread.join()


def card_holding(pointer: int) -> int:
    index = ctypes.c_int()
    address = ctypes.c_uint64(pointer)
    if _library().cuPointerGetAttribute(ctypes.byref(index), _POINTER_DEVICE_ORDINAL, address):
        raise InputError("the array's __cuda_array_interface__ does not point to GPU memory")
    return index.value


def pin(address: int, size: int) -> bool:
    """Page-lock host memory for fast copies, if the system allows. Needs a current context."""
    return not _library().cuMemHostRegister_v2(ctypes.c_void_p(address), ctypes.c_size_t(size), 0)


def unpin(address: int) -> None:
    _library().cuMemHostUnregister(ctypes.c_void_p(address))
