"""What a reader tells the kernels about a JPEG's scan or a TIFF's LZW segments.

The fields are the kernels' own, in their order. `scratch` gives the bytes of each array that they
work in, again in their order, and `strides` the arrangement of the pixels in the last.
"""

from typing import NamedTuple

# The kernels' constants and the sizes of their structs. The launchers have them checked.
CHUNK_BYTES, PIECE_BYTES, GROUP_PIECES = 4096, 128, 128
SHORT_CODE_BITS, MOST_BLANK_BITS, SCAN_OFFSET = 10, 64, 16416
SIZES = {"Status": 16, "Piece": 8, "Group": 16, "LumaBlock": 8, "Segment": 12, "Run": 16}


class JpegPlan(NamedTuple):
    """`Scan` in kernels/pixels/jpeg/scan.cuh. The size is the stored one, before `orientation`."""

    scan_bytes: int
    mcus: int
    interval_mcus: int
    intervals: int
    phase_components: int
    pitch: int
    width: int
    height: int
    mcus_across: int
    luma_across: int
    luma_down: int
    mcu_blocks: int
    phases: int
    components: int
    orientation: int

    @property
    def chunks(self) -> int:
        return -(-self.scan_bytes // CHUNK_BYTES)

    @property
    def groups(self) -> int:
        return -(-self.scan_bytes // (PIECE_BYTES * GROUP_PIECES))

    @property
    def luma_blocks(self) -> int:
        return self.mcus * self.luma_across * self.luma_down

    @property
    def scratch(self) -> tuple[int, ...]:
        pieces = -(-self.scan_bytes // PIECE_BYTES)
        return (
            8 * self.chunks,
            PIECE_BYTES * pieces + 16,
            4 * self.intervals,
            SIZES["Piece"] * pieces,
            SIZES["Group"] * self.groups,
            SIZES["LumaBlock"] * self.luma_blocks,
            self.pitch * (self.width if self.orientation > 4 else self.height),
        )

    @property
    def strides(self) -> tuple[int, ...]:
        return self.pitch, 1


class LzwPlan(NamedTuple):
    """`Image` in kernels/pixels/lzw.cu."""

    segments: int
    segment_bytes: int
    expanded_bytes: int
    most_runs: int
    width: int
    height: int
    segment_width: int
    segment_height: int
    samples: int
    sample_bytes: int
    is_big_endian: bool
    is_predicted: bool
    is_inverted: bool
    is_tiled: bool

    @property
    def scratch(self) -> tuple[int, ...]:
        tiles = self.expanded_bytes if self.is_tiled else 0  # Strips expand into the pixels.
        runs = self.most_runs
        return SIZES["Run"] * runs, 4 * runs, tiles, self.height * self.strides[0]

    @property
    def strides(self) -> tuple[int, ...]:
        pixel_bytes = self.samples * self.sample_bytes
        return self.width * pixel_bytes, pixel_bytes, self.sample_bytes
