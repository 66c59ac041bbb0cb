"""JPEG and LZW files that no ordinary writer would make, and the kernels' verdict on them."""

import struct

import numpy as np

from gpuseg import backend
from gpuseg.batch.file.pages import FilePage, InputFile
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.reader import open_image
from gpuseg.images.source import Source
from gpuseg.method.planes import CODECS, Encoded
from tests.images.pictures import assert_same, by_pillow, by_tifffile, noise

CLEAR, END = 256, 257


def separate_allocations(queue):
    """An arena whose every array ends where a sanitizer can see it."""
    import pycuda.driver as cuda

    from gpuseg.compute.queue import Arena

    class Separate(Arena):
        reset = Arena.free

        def take(self, size):
            self._blocks.append(cuda.mem_alloc(size))
            return int(self._blocks[-1])

    return Separate(queue)


def plane_of(data, codecs=CODECS):
    """Returns the first page of a file's bytes as the command would read it."""
    source = InputFile(Task("-", "-", False, content=(data,)), Settings(), None, 1)
    return FilePage(source, 0).read(codecs=codecs)


def encoded(data, page=0):
    """What the reader leaves to the kernels, if anything."""
    try:
        with open_image(data, max_pixels=1 << 24) as image:
            pixels = image.read_encoded(page)
    except InputError:
        return None
    return pixels if isinstance(pixels, Encoded) else None


def compare(files, page=0):
    """Whatever the kernels decode must equal the library's pixels. Says which files they did."""
    from gpuseg.cuda.pixels.timed_decoder import TimedDecoder

    planes = {i: plane for i, data in enumerate(files) if (plane := encoded(data, page))}
    numbers, decoded = list(planes), [False] * len(files)
    device = backend.choose("cuda", 3).device
    with device:
        decoder = TimedDecoder(device)
        decoder.launch.arena = separate_allocations(decoder.launch)
        for first in range(0, len(numbers), 8):
            batch = numbers[first : first + 8]
            for number, found in zip(
                batch, decoder.decode([planes[n] for n in batch]), strict=True
            ):
                if found is not None:
                    with open_image(files[number]) as image:
                        assert_same(found, image.read(page))
                    decoded[number] = True
        decoder.launch.recycle()
    return decoded


def scene(shape, dtype="u1", seed=0):
    """Flat, smooth and noisy parts."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)[:2]
    ramp = (3 * rows + columns + random.integers(0, 6, shape)) % 120
    picture = np.where(np.sin(rows / 9 + columns / 23) > 0.5, noise(shape, dtype, seed), ramp)
    return np.where(np.cos(rows / 13) > 0.6, 100, picture).astype(dtype)


def lzw_tiff(picture, **options):
    return by_tifffile(picture, compression="lzw", **options)


def _bytes_of(bits, padding):
    bits += padding * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def tiff_of_codes(codes, size):
    """One row of `size` bytes, in a strip of just these codes."""
    bits, index = [], 0
    for code in codes:
        bits.append(f"{code:0{9 + (index >= 254) + (index >= 766) + (index >= 1790)}b}")
        index = 0 if code == CLEAR else index + 1
    strip = _bytes_of("".join(bits), "0")
    return lzw_tiff(iter([strip]), shape=(1, size), dtype="u1")


def _segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + bytes(data)


def _huffman_codes(random, symbols):
    """A random code for each symbol, and the table's definition."""
    lengths = np.full(len(symbols), 16)
    room = (1 << 16) - 1 - len(symbols)
    for index in random.integers(0, len(symbols), random.integers(1, 14) * len(symbols)):
        if lengths[index] > 1 and (cost := 1 << 16 - lengths[index]) <= room:
            lengths[index] -= 1
            room -= cost
    ordered = sorted(zip(lengths.tolist(), symbols, strict=True))
    codes, start = {}, 0
    for length, symbol in ordered:
        codes[symbol] = f"{start >> 16 - length:0{length}b}"
        start += 1 << 16 - length
    return codes, [*np.bincount(lengths, minlength=17)[1:], *(symbol for _, symbol in ordered)]


def _coded(codes, zeros, value):
    size = abs(value).bit_length()
    return codes[zeros << 4 | size] + (
        f"{value - (value < 0) & (1 << size) - 1:0{size}b}" if size else ""
    )


def own_jpeg(size, samplings, *, interval=0, tables=(0, 1, 1), spread=20, quantum=5, seed=0):
    """Random coefficients of up to `spread`, under random Huffman tables."""
    random, count = np.random.default_rng(seed), len(samplings)
    ac_symbols = [0, 0xF0, *(zeros << 4 | size for zeros in range(16) for size in range(1, 16))]
    quanta = random.integers(1, quantum + 1, 64).astype(">u2" if quantum > 255 else "u1")
    parts = [b"\xff\xd8", _segment(0xDB, bytes([16 * (quantum > 255)]) + quanta.tobytes())]
    dc_codes, ac_codes = {}, {}
    for number in sorted(set(tables)):
        dc_codes[number], dc = _huffman_codes(random, range(16))
        ac_codes[number], ac = _huffman_codes(random, ac_symbols)
        parts.append(_segment(0xC4, [number, *dc, 16 + number, *ac]))
    frame = [n for i, (x, y) in enumerate(samplings) for n in (i + 1, 16 * x + y, 0)]
    parts.append(_segment(0xC1, [*struct.pack(">BHHB", 8, *size, count), *frame]))
    parts.append(_segment(0xDD, interval.to_bytes(2)))
    choices = [n for i in range(count) for n in (i + 1, 17 * tables[i])]
    parts.append(_segment(0xDA, [count, *choices, 0, 63, 0]))

    samplings = samplings if count > 1 else [(1, 1)]
    across, down = np.max(samplings, axis=0).tolist()
    mcus = -(-size[1] // (8 * across)) * -(-size[0] // (8 * down))
    owners = [i for i, (x, y) in enumerate(samplings) for _ in range(x * y)]
    for number, first in enumerate(range(0, mcus, interval or mcus)):
        bits, last_dc = [], [0] * count
        for owner in owners * min(interval or mcus, mcus - first):
            values = random.integers(-spread, spread + 1, 64)
            values[1:] *= random.random(63) < random.random() ** 4
            dc, ac, previous = dc_codes[tables[owner]], ac_codes[tables[owner]], 0
            bits.append(_coded(dc, 0, int(values[0]) - last_dc[owner]))
            last_dc[owner] = int(values[0])
            for place in (np.flatnonzero(values[1:]) + 1).tolist():
                sixteens, zeros = divmod(place - previous - 1, 16)
                bits.append(ac[0xF0] * sixteens + _coded(ac, zeros, int(values[place])))
                previous = place
            bits.append(ac[0] * (previous < 63))
        parts.append(bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b"")
        parts.append(_bytes_of("".join(bits), "1").replace(b"\xff", b"\xff\0"))
    return b"".join([*parts, b"\xff\xd9"])


def jpeg_of_zeros(mcus_down, bits=16):
    """Each table has one code, of zeros alone, so no bit shows a decoder where it is."""
    parts = [b"\xff\xd8", _segment(0xDB, [0] + [1] * 64)]
    for number, length in [(0x00, bits), (0x10, bits), (0x01, bits - 1), (0x11, bits)]:
        parts.append(_segment(0xC4, [number, *(n == length for n in range(1, 17)), 0]))
    size = struct.pack(">HH", 8 * mcus_down, 800)
    parts.append(_segment(0xC0, [8, *size, 3, 1, 17, 0, 2, 17, 0, 3, 17, 0]))
    parts.append(_segment(0xDA, [3, 1, 0, 2, 17, 3, 17, 0, 63, 0]))
    return b"".join([*parts, bytes((6 * bits - 2) * 100 * mcus_down // 8), b"\xff\xd9"])


SAMPLINGS = [
    [(1, 1)],
    [(2, 2)],
    *([luma, (1, 1), (1, 1)] for luma in [(1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (3, 2), (2, 4)]),
    [(2, 2), (2, 1), (1, 2)],
]


def random_jpeg(seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 450 if seed % 8 == 7 else 70, 2).tolist()
    interval = int(random.choice([0, 0, 1, 2, 7]))
    if seed % 2:
        return by_pillow(
            scene((*size, 3) if random.random() < 0.7 else size, seed=seed),
            "jpeg",
            quality=int(random.integers(1, 101)),
            subsampling=int(random.integers(3)),
            optimize=random.random() < 0.5,
            restart_marker_blocks=interval,
        )
    return own_jpeg(
        size,
        SAMPLINGS[random.integers(len(SAMPLINGS))],
        interval=interval,
        tables=random.integers(0, 4, 3).tolist(),
        spread=int(random.choice([1, 10, 30, 100, 2000])),
        quantum=int(random.choice([1, 1, 4, 300])),
        seed=seed,
    )


def random_tiff(seed):
    random = np.random.default_rng(seed)
    longest = 300 if seed % 8 == 7 else 90
    height, width = random.integers(1, longest, 2).tolist()
    samples, dtype = (
        random.choice([1, 1, 3, 4]),
        random.choice(["u1", "u2", "u2", "i2", "i4", "f4"]),
    )
    options = (
        {"tile": (16, 32)} if seed % 4 == 0 else {"rowsperstrip": int(random.integers(1, longest))}
    )
    return lzw_tiff(
        scene((height, width, samples)[: 2 + (samples > 1)], dtype, seed),
        photometric="rgb" if samples > 1 else random.choice(["minisblack", "miniswhite"]),
        predictor=bool(dtype != "f4" and random.random() < 0.6),
        byteorder=str(random.choice(["<", ">"])),
        **options,
    )


def with_odd_tags(data, seed):
    """A classic TIFF with the code, type, count or value of a few entries changed."""
    random, data = np.random.default_rng(seed), bytearray(data)
    directory = Directory(Source(bytes(data)))
    codes = [
        *directory.entries,
        254,
        266,
        274,
        278,
        284,
        317,
        322,
        323,
        324,
        338,
        339,
        32997,
        32998,
    ]
    for _ in range(random.integers(1, 3)):
        place = directory.offset + 2 + 12 * random.integers(len(directory.entries))
        layout = directory.dialect.order + "HHIH"
        entry = list(struct.unpack_from(layout, data, place))
        small = random.choice([0, 1, 2, 3, 4, 5, 8, 16, 32])
        if (field := random.integers(5)) == 4:
            entry = [random.choice(codes), 3, 1, small]
        else:
            entry[field] = small if field else random.choice(codes)
        struct.pack_into(layout, data, place, *entry)
    return bytes(data)


def damaged(data, seed):
    """With a few bytes changed, added or taken out, anywhere or in the header."""
    random, data = np.random.default_rng(seed), bytearray(data)
    for _ in range(random.integers(1, 4)):
        place = random.integers(4, len(data) if random.random() < 0.6 else min(len(data), 260))
        kind, count = random.integers(8), random.integers(1, 40)
        if kind < 3:
            data[place] ^= 1 << random.integers(8)
        elif kind == 3:
            data[place] = random.choice([0, 1, 2, 3, 0x80, 0xFF])
        elif kind == 4:
            data[place : place + 2] = bytes([0xFF, random.choice([0, 0xD0, 0xD1, 0xD9, 0xFF])])
        elif kind == 5:
            data[place : place + count] = random.bytes(count)
        elif kind == 6:
            data[place:place] = random.bytes(count % 3 + 1)
        else:
            del data[place : place + count % 3 + 1]
    return bytes(data)
