"""A plain JPEG's scan and tables, as kernels/pixels/jpeg.cu takes them.

The parser is strict. Whatever libjpeg would mend, warn of or refuse is left to libjpeg.
"""

import functools
import struct
from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np

from gpuseg.images.decoder import UINT8, Allocate, pixel_shape
from gpuseg.images.plans import MOST_BLANK_BITS, SCAN_OFFSET, SHORT_CODE_BITS, JpegPlan
from gpuseg.images.source import Source
from gpuseg.method.planes import Encoded

_FRAMES, _HUFFMAN, _QUANTA, _INTERVAL, _ADOBE, _COMMENT = (0xC0, 0xC1), 0xC4, 0xDB, 0xDD, 0xEE, 0xFE
_LONGEST_SIDE, _MOST_MCU_BLOCKS = 65500, 10  # libjpeg's limits
_MOST_SCAN_BYTES, _MOST_PIXELS = 128 << 20, 1 << 30  # Kernels count bits and pixels in 32 bits.
_STATUS = struct.Struct("3I4x")
_SPARE_BYTES = 32
# The place of each coefficient, as the scan goes to and fro along the diagonals.
_ZIGZAG = sorted(range(64), key=lambda i: (d := i // 8 + i % 8, i // 8 if d % 2 else i % 8))

Segments = Iterable[tuple[int, int, int]]  # Each marker, with its data's offset and length.
_Coding = tuple[tuple[int, bytes], ...]  # The markers that bear on the pixels, with their data.


class _Unusual(Exception):
    pass


def _need(condition: object) -> None:
    if not condition:
        raise _Unusual


def read_scan(
    source: Source,
    segments: Segments,
    orientation: int,
    has_previews: bool,
    allocate: Allocate,
) -> Encoded | None:
    """Read a JPEG's scan for the kernels to decode, or return None if the file is unusual."""
    try:
        header, size = _coding(source, segments)
        tables, plan = _describe_scan(header, orientation)
        plan = _with_size(plan, size)
    except _Unusual:
        return None
    data = allocate((SCAN_OFFSET + plan.scan_bytes + _SPARE_BYTES,), UINT8)
    view = data.data
    start = _STATUS.pack(False, 0xFFFFFFFF, has_previews) + tables
    view[: len(start)] = start
    source.read_into(source.size - plan.scan_bytes, view[SCAN_OFFSET:-_SPARE_BYTES])
    view[-_SPARE_BYTES:] = bytes(_SPARE_BYTES)
    shape = (plan.width, plan.height) if orientation > 4 else (plan.height, plan.width)
    return Encoded("jpeg", data, shape, UINT8, plan)


def block_means(source: Source, segments: Segments) -> np.ndarray | None:
    """Return the mean colour of each block of 8 x 8 pixels, or None if the file is unusual."""
    from gpuseg.system.compiled import loops

    try:
        header, size = _coding(source, segments)
        definitions, quanta, plan = _parse(header, 1)
        plan = _with_size(plan, size)
        _need(plan.mcu_blocks == plan.luma_across * plan.luma_down + plan.components - 1)
    except _Unusual:
        return None
    scan = np.frombuffer(source.read_all(), np.uint8)[-plan.scan_bytes :]
    tables = np.array(definitions, "S272")[:, None].view(np.uint8)
    firsts = np.array([int.from_bytes(own[: len(own) // 64]) for own in quanta], np.int32)
    across, down = plan.luma_across, plan.luma_down
    shape = plan.mcus // plan.mcus_across * down, plan.mcus_across * across
    means = np.empty(pixel_shape(*shape, plan.components), np.uint8)
    is_whole = loops.jpeg_means(scan, tables, firsts, across, down, plan.interval_mcus, means)
    return means[: -(-plan.height // 8), : -(-plan.width // 8)] if is_whole else None


def _coding(source: Source, segments: Segments) -> tuple[_Coding, int]:
    """Return the segments that say how the scan is coded, its own header last, and its size."""
    found, end = [], 2
    for marker, offset, length in segments:
        _need(offset == end + 4)
        end = offset + length
        if marker == _ADOBE or not (0xE0 <= marker <= 0xEF or marker == _COMMENT):
            found.append((marker, source.read(offset, length)))
    start = source.read_up_to(end, 4)
    _need(start[:3] == b"\xff\xda\0" and start[3:] in (b"\x08", b"\x0c"))
    header = source.read_up_to(end + 4, start[3] - 2)
    return (*found, (start[1], header)), source.size - end - 4 - len(header)


def _with_size(plan: JpegPlan, size: int) -> JpegPlan:
    _need(0 < size <= _MOST_SCAN_BYTES)
    _need(2 * plan.mcus * plan.mcu_blocks <= 8 * size)  # Each block has at least two codes.
    return JpegPlan(size, *plan[1:])


@functools.lru_cache(16)
def _describe_scan(coding: _Coding, orientation: int) -> tuple[bytes, JpegPlan]:
    """Return the tables of `Upload` in kernels/pixels/jpeg/scan.cuh, and the scan's plan."""
    definitions, quanta, plan = _parse(coding, orientation)
    tables = [_huffman_table(each, is_ac=i % 2 == 1) for i, each in enumerate(definitions)]
    blank = _blank_mcu(definitions, plan.phases, plan.phase_components)
    return b"".join([_zigzag_table(quanta[0]), blank, *tables]), plan


def _parse(coding: _Coding, orientation: int) -> tuple[tuple[bytes, ...], list[bytes], JpegPlan]:
    """Return each component's two Huffman definitions and its quanta, and a plan with no size."""
    frame, interval, is_ycbcr, header = b"", 0, True, coding[-1][1]
    quanta, huffman = dict[int, bytes](), dict[int, bytes]()
    for marker, data in coding[:-1]:
        if marker == _HUFFMAN:
            huffman.update(_huffman_definitions(data))
        elif marker == _QUANTA:
            quanta.update(_quantum_definitions(data))
        elif marker == _INTERVAL:
            _need(len(data) == 2)
            interval = int.from_bytes(data)
        elif marker == _ADOBE:
            is_ycbcr &= data[11:12] == b"\1" or not data.startswith(b"Adobe")
        else:
            _need(marker in _FRAMES and not frame and len(data) in (9, 15))
            frame = data
    names, count = frame[6::3], len(frame[6::3])
    _need(count and frame[0] == 8 and frame[5] == count == len(set(names)))
    _need(count == 1 or (is_ycbcr and names != b"RGB"))
    _need(all(number in quanta for number in frame[8::3]))

    _need(header[:1] + header[1:-3:2] == frame[5:6] + names and header[-3:] == b"\0\x3f\0")
    choices = header[2:-3:2]
    numbers = [number for choice in choices for number in (choice >> 4, 0x10 | choice & 15)]
    _need(len(choices) == count and all(number in huffman for number in numbers))
    definitions = tuple(huffman[number] for number in numbers)
    _need(max(choices) < 0x40 and all(map(_is_valid, definitions, [False, True] * count)))
    plan = _plan(frame, interval, definitions == definitions[:2] * count, orientation)
    return definitions, [quanta[number] for number in frame[8::3]], plan


def _plan(frame: bytes, interval: int, shares_tables: bool, orientation: int) -> JpegPlan:
    height, width = struct.unpack_from(">HH", frame, 1)
    _need(max(width, height) <= _LONGEST_SIDE and 0 < width * height <= _MOST_PIXELS)
    factors = [divmod(sampling, 16) for sampling in frame[7::3]]
    across, down = factors[0]
    for x, y in factors:  # The luma must have the full resolution.
        _need(1 <= x <= 4 and 1 <= y <= 4 and across % x == 0 and down % y == 0)
    if len(factors) == 1:
        factors = [(across := 1, down := 1)]  # A lone component is not interleaved.
    owners = [component for component, (x, y) in enumerate(factors) for _ in range(x * y)]
    _need(len(owners) <= _MOST_MCU_BLOCKS)
    mcus_across = -(-width // (8 * across))
    mcus = mcus_across * -(-height // (8 * down))
    interval = min(interval or mcus, mcus)
    return JpegPlan(
        scan_bytes=0,
        mcus=mcus,
        interval_mcus=interval,
        intervals=-(-mcus // interval),
        phase_components=sum(owner << 2 * phase for phase, owner in enumerate(owners)),
        pitch=-(-(height if orientation > 4 else width) // 16) * 16,
        width=width,
        height=height,
        mcus_across=mcus_across,
        luma_across=across,
        luma_down=down,
        mcu_blocks=len(owners),
        # With one pair of tables nothing in the bits tells the phase, and nothing needs it.
        phases=1 if shares_tables else len(owners),
        components=len(factors),
        orientation=orientation,
    )


def _huffman_definitions(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        end = start + 17 + sum(data[start + 1 : start + 17])
        _need(data[start] & ~0x13 == 0 and end <= min(len(data), start + 17 + 256))
        yield data[start], data[start + 1 : end]
        start = end


def _quantum_definitions(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        end = start + (129 if data[start] >> 4 else 65)
        _need(data[start] & ~0x13 == 0 and end <= len(data))
        yield data[start] & 3, data[start + 1 : end]
        start = end


@functools.lru_cache(16)
def _zigzag_table(quanta: bytes) -> bytes:
    values = np.frombuffer(quanta, f">u{len(quanta) // 64}")
    return np.column_stack([values, _ZIGZAG]).astype(np.uint16).tobytes()


def _code_of_zero(definition: bytes) -> str:
    """Return the Huffman code of 0 (no change for DC, end of block for AC), or "" if absent."""
    place, code = definition.find(0, 16) - 16, 0
    for length, count in enumerate(definition[:16], 1):
        if 0 <= place < count:
            return f"{code + place:0{length}b}"
        place, code = place - count, 2 * (code + count)
    return ""


@functools.lru_cache(16)
def _blank_mcu(definitions: tuple[bytes, ...], phases: int, phase_components: int) -> bytes:
    """Pack `BlankMcu` of kernels/pixels/jpeg/scan.cuh: the bits of an MCU that changes nothing."""
    zeros, bits, states = list(map(_code_of_zero, definitions)), "", []
    for phase in range(phases):
        dc, end = zeros[2 * (phase_components >> 2 * phase & 3) :][:2]
        # Within a code, the state is that after it, with the bits that are still to go.
        at_dc, at_end, after = phase << 5, phase << 5 | 1 << 9, (phase + 1) % phases << 5
        states += [at_dc, *(at_end | left for left in range(len(dc) - 1, 0, -1))]
        states += [at_end, *(after | left for left in range(len(end) - 1, 0, -1))]
        bits += dc + end
    if not all(zeros) or len(bits) > MOST_BLANK_BITS:
        bits, states = "", []
    repeated = bits * 17
    windows = np.array([int(repeated[start : start + 32], 2) for start in range(len(bits))], "u4")
    layout = f"{4 * MOST_BLANK_BITS}s{2 * MOST_BLANK_BITS}sI12x"
    return struct.pack(layout, windows.tobytes(), np.array(states, "u2").tobytes(), len(bits))


def _code_ends(definition: bytes) -> list[int]:
    """Return for each length one more than its last code."""
    return list(accumulate(definition[:16], lambda end, count: 2 * end + count))


@functools.lru_cache(32)
def _is_valid(definition: bytes, is_ac: bool) -> bool:
    """Tell whether no code is all ones, and no DC value has over 15 bits."""
    return _code_ends(definition)[-1] < 1 << 16 and (is_ac or max(definition[16:], default=0) < 16)


@functools.lru_cache(32)
def _huffman_table(definition: bytes, *, is_ac: bool) -> bytes:
    """Pack `HuffmanTable` of kernels/pixels/jpeg/scan.cuh from 16 code counts and their symbols."""
    counts, ends = list(definition[:16]), _code_ends(definition)
    lengths = np.repeat(np.arange(1, 17), counts)
    zeros, value_bits = np.divmod(np.frombuffer(definition, np.uint8)[16:].astype(int), 16)
    advances = np.where((value_bits == 0) & (zeros < 15), 64, zeros + 1) if is_ac else 1
    symbols = (lengths + value_bits | value_bits << 5 | advances << 9).astype(np.uint16)

    totals = list(accumulate(counts))
    short = totals[SHORT_CODE_BITS - 1]
    short_codes = np.repeat(symbols[:short], 1 << SHORT_CODE_BITS - lengths[:short])
    longer = range(SHORT_CODE_BITS, 16)
    return struct.pack(
        f"{2 << SHORT_CODE_BITS}s512s6I8x6I8x",
        short_codes.tobytes(),
        symbols.tobytes(),
        *(ends[index] << 15 - index for index in longer),
        *(ends[index] - totals[index] for index in longer),
    )
