"""The sizes at which work is cut into parts. None of them changes a mask."""

from gpuseg.system.structs import struct

_MIB = 1 << 20


@struct(slots=True)
class Limits:
    """Sizes in bytes of decoded pixels, unless the name says otherwise. Tests make them small."""

    vast_bytes: int = 256 * _MIB  # A larger tiled page is never held whole.
    strip_bytes: int = 32 * _MIB  # Such a page is read, and sent to the device, in strips of this.
    slab_bytes: int = 16 * _MIB  # Whole pages go to the device together, up to this.
    kept_bytes: int = 32 * _MIB  # Pages that are needed again stay in memory, up to this.
    ahead_bytes: int = 128 * _MIB  # One file's whole pages that are under way at once.
    parts_bytes: int = 384 * _MIB  # The same for its slabs or strips, with their masks.
    labelled_pixels: int = 2 * _MIB  # The CPU labels a large scene in slabs of this.
    # The CPU's workspace takes a job whole up to this. It is reckoned as for a GPU, of which the
    # CPU needs a quarter.
    host_job_bytes: int = 1280 * _MIB
    block_bytes: int = 128 * _MIB  # Pages that are stored together are read together, up to this.
    piped_bytes: int = 32 * _MIB  # More from a pipe goes to a temporary file.
    unchecked_bytes: int = 64 * _MIB  # Less is not worth a look at the free memory.
    looped_pixels: int = 2 * _MIB  # The CPU's loops take these at a time: enough for a few cores.
    cached_pixels: int = _MIB // 4  # NumPy takes these at a time, so that they stay in the cache.
    spilled_share: float = 1 / 8  # Of the free memory and disk, for pages in temporary files.
    kept_budgets: int = 2  # Pages stay on the card up to this many times a workspace's memory.
    recycled_bytes: int = 128 * _MIB  # A larger host buffer is not used again.
    process_files: int = 16  # For fewer files, starting processes costs more than it gains.
    process_pages: int = 200  # The same for the pages of one file,
    process_bytes: int = 8 * _MIB  # which is not thought to have so many if it is smaller.


LIMITS = Limits()
