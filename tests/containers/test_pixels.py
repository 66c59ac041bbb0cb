"""Each adapter gives the pixels, axes and scale that its library does."""

import os
import struct
import warnings
from itertools import pairwise
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.images.metadata import MICROMETRE
from gpuseg.images.reader import open_image
from gpuseg.system.limits import LIMITS
from tests.containers import writing
from tests.containers.writing import blobs, read
from tests.data import DATA, needs_data

pytestmark = pytest.mark.usefixtures("folder")
REAL = DATA / "containers"
STACK = blobs(3, 2, 40, 56)


def same(pages, expected):
    return np.array_equal(np.reshape(pages, np.shape(expected)), expected)


@pytest.mark.parametrize(
    "compression",
    [None, "zstd0:ExplicitLevel=1", "zstd1:ExplicitLevel=1;PreProcess=HiLoByteUnpack"],
)
def test_czi_scenes_stay_apart(compression):
    scenes = [STACK, blobs(3, 2, 24, 30, seed=1)]
    tiles = [
        (pixels[z, c], scene, {"Z": z, "C": c}, (500 * scene, -70))
        for scene, pixels in enumerate(scenes)
        for c in range(2)
        for z in range(3)
    ]
    pages, image = read(writing.czi("a.czi", tiles, compression, {0: "DAPI", 1: "GFP"}))
    assert same(pages[:6], scenes[0]) and same(pages[6:], scenes[1])
    for series in image.metadata.series:
        assert (series.axes, series.shape, series.channel_names) == ("ZC", (3, 2), ("DAPI", "GFP"))
        assert (series.voxel_size, series.units) == ((0.2, 0.3, 1.5), (MICROMETRE,) * 3)
    assert same(read("a.czi", series=1)[0], scenes[1])


@pytest.mark.parametrize("corners", [[(0, 0), (50, 0)], [(0, 0), (50, 0), (3, 36)]])
def test_a_czi_mosaic_is_as_zeiss_composes_it_and_clear_where_it_has_no_tile(corners):
    colours = np.moveaxis(blobs(3, 3, 40, 56, dtype=np.uint8), 1, -1).copy()
    writing.czi("a.czi", [(colours[at], 0, {}, corner) for at, corner in enumerate(corners)])
    with pytest.importorskip("pylibCZIrw.czi").open_czi("a.czi") as file:
        expected = file.read()[..., ::-1]
    (page,), _ = read("a.czi")
    assert same(page[..., :3], expected)
    assert page.shape[2] == 3 if len(corners) == 2 else same(page[..., 3] > 0, expected.any(axis=2))
    with open_image("a.czi") as image:
        assert same(image.read_rows(0, range(7, 39)), page[7:39])


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize(
    ("compression", "codec", "rows"),
    [(2, "lzw", 40), (3, "ljpeg", 40), (4, "jpegxr", 40), (4, "jpegxr", 39), (7, "chunked", 40)],
)
def test_czi_codecs_that_its_library_does_not_write(compression, codec, rows, samples):
    if not (encode := getattr(imagecodecs, f"{codec}_encode", None)):
        pytest.skip("this imagecodecs lacks the codec")
    pixels = np.moveaxis(blobs(samples, 40, 56) // 100, 0, -1).copy()
    stored = pixels[..., ::-1].copy()
    data = bytearray(writing.czi(Path("a.czi"), [(stored, 0, {}, (0, 0))]).read_bytes())
    if codec == "ljpeg":
        coded = imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16)
    elif codec == "chunked":
        coded = encode(stored.tobytes(), itemsize=2)
    else:
        coded = encode(stored.tobytes() if codec == "lzw" else pixels[:rows].squeeze())
    start, segment = data.index(stored.tobytes()), data.index(b"ZISRAWSUBBLOCK") + 32
    data[start : start + len(coded)] = coded
    struct.pack_into("<q", data, segment + 8, len(coded))
    for entry in segment + 16, data.index(b"ZISRAWDIRECTORY") + 160:
        struct.pack_into("<i", data, entry + 18, compression)
    Path("a.czi").write_bytes(data)
    assert same(read("a.czi")[0][0][:rows], pixels[:rows])


@pytest.mark.parametrize(("room", "decodings"), [(1 << 20, 3), (0, 6)])
def test_strips_share_the_czi_tiles_that_they_cut(room, decodings, monkeypatch):
    from gpuseg.images.formats.czi import subblocks as module

    tiles, decoded, real = blobs(3, 40, 56), [], module.read_subblock
    writing.czi(
        "a.czi", [(own, 0, {}, (at, 36 * at + 7 * (at > 0))) for at, own in enumerate(tiles)]
    )
    (whole,), _ = read("a.czi")
    assert same(whole[:40, :56], np.dstack([tiles[0], np.full((40, 56), 65535)]))
    assert not whole[40:43].any()
    monkeypatch.setattr(LIMITS, "block_bytes", room)
    monkeypatch.setattr(module, "read_subblock", lambda *call: decoded.append(1) or real(*call))
    with open_image("a.czi") as image:
        strips = [image.read_rows(0, range(*own)) for own in pairwise([0, 20, 60, 100, 119])]
    assert same(np.concatenate(strips), whole) and len(decoded) == decodings


def test_a_czi_level_has_its_own_scale(monkeypatch):
    """No library writes a pyramid, so a second tile is presented as one."""
    writing.czi("a.czi", [(STACK[0, 0], 0, {}, (0, 0)), (STACK[0, 0, ::2, ::2], 0, {}, (0, 0))])
    from gpuseg.images.formats.czi import read as module

    def as_pyramid(file, listed=module.read_directory):
        xml, blocks = listed(file)
        full, small = sorted(blocks, key=lambda block: -block.size["X"])
        return xml, [full, small._replace(size=full.size)]

    monkeypatch.setattr(module, "read_directory", as_pyramid)
    assert same(read("a.czi")[0], STACK[0, 0])
    pages, image = read("a.czi", level=1)
    assert same(pages, STACK[0, 0, ::2, ::2])
    assert image.metadata.series[0].voxel_size == (0.4, 0.6, 1.5)


def test_lif():
    liffile = pytest.importorskip("liffile")
    path = writing.lif("a.lif", {"first": STACK, "second": blobs(4, 1, 20, 30, dtype=np.uint8)})
    with liffile.LifFile(path) as file:
        for number, stored in enumerate(file.images):
            assert same(read(path, series=number)[0], stored.asarray())
    first, second = read(path)[1].metadata.series
    assert (first.axes, first.channel_names, first.name) == ("ZC", ("Blue", "Green"), "first")
    assert (second.axes, second.voxel_size) == ("Z", (0.25, 0.5, 2))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(
    ("rescaling", "dtype"), [(None, "uint16"), ((1, -1024), "int32"), ((0.5, 3), "float32")]
)
def test_nifti_has_true_values(name, rescaling, dtype):
    pages, image = read(writing.nifti(name, STACK, rescaling))
    assert same(pages, pytest.importorskip("nibabel").load(name).get_fdata().T)
    assert pages[0].dtype == dtype
    (series,) = image.metadata.series
    assert (series.axes, series.voxel_size, series.units) == ("TZ", (0.25, 0.5, 2), ("mm",) * 3)


@pytest.mark.parametrize("name", ["a.mrc", "a.rec", "a.map.gz"])
@pytest.mark.parametrize("dtype", ["i1", ">i2", "u2", "f2", "f4"])
@pytest.mark.parametrize("axes", ["", "Z", "TZ"])
def test_mrc(name, dtype, axes):
    pixels = (STACK[(0,) * (2 - len(axes))] // 2).astype(dtype)
    pages, image = read(writing.mrc(name, pixels))
    assert same(pages, pixels)
    (series,) = image.metadata.series
    assert (series.axes, series.voxel_size, series.units[0]) == (axes, (1.25, 2.5, 4), "Å")


def test_imod_declares_its_bytes_unsigned():
    pixels = STACK[0].astype(np.uint8)
    with open(writing.mrc("a.mrc", pixels.view(np.int8)), "r+b") as file:
        file.seek(152)
        file.write(b"IMOD\0\0\0\0")
    assert same(read("a.mrc")[0], pixels)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("chunks", [(1, 1, 1, 16, 16), (2, 2, 2, 32, 9)])
@pytest.mark.parametrize("block_pages", [1, 3, 100])
def test_ome_zarr(version, chunks, block_pages, monkeypatch):
    pixels = blobs(3, 2, 5, 40, 56)
    path = writing.ome_zarr("a.zarr", pixels, "tczyx", version, chunks, levels=2)
    monkeypatch.setattr(LIMITS, "block_bytes", block_pages * 40 * 56 * 2)
    pages, image = read(path)
    assert same(pages, pixels)
    (series,) = image.metadata.series
    assert (series.axes, series.channel_names, series.frame_interval) == (
        "TCZ",
        ("DAPI", "GFP"),
        30,
    )
    pages, image = read(path, level=1)
    assert same(pages, pixels[..., ::2, ::2])
    assert image.metadata.series[0].voxel_size == (0.5, 1, 2)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_each_field_of_a_plate_is_a_series(version):
    writing.zarr_group("p.zarr", {"plate": {"wells": [{"path": "A/1"}, {"path": "B/2"}]}}, version)
    for well, fields in zip(["A/1", "B/2"], STACK, strict=False):
        writing.zarr_group(f"p.zarr/{well[0]}", {}, version)
        images = [{"path": "0"}, {"path": "1"}]
        writing.zarr_group(f"p.zarr/{well}", {"well": {"images": images}}, version)
        for number, pixels in enumerate(fields):
            writing.ome_zarr(f"p.zarr/{well}/{number}", pixels, "yx", version)
    pages, image = read("p.zarr")
    assert same(pages, STACK[:2])
    assert [each.name for each in image.metadata.series] == ["A/1/0", "A/1/1", "B/2/0", "B/2/1"]
    os.rename("p.zarr/B/2/1", "elsewhere")
    with pytest.raises(InputError, match="B/2/1 is missing"):
        read("p.zarr")


def test_a_bare_zarr_array_is_read_as_an_npy_file_is():
    zarr = pytest.importorskip("zarr")
    colours = np.moveaxis(blobs(2, 3, 40, 56), 1, -1)
    zarr.create_array("a", data=colours, chunks=(1, 8, 8, 3), shards=(1, 16, 32, 3))
    pages, image = read("a")
    assert same(pages, colours) and image.pages[0].samples == 3
    with open_image("a", axes="ZYXC") as image:
        assert same(image.read(4), colours[1, ..., 1])


@pytest.mark.parametrize("index_at", ["start", "end"])
@pytest.mark.parametrize("lost", [1, 10**6])
def test_a_shard_that_was_cut_is_refused(index_at, lost):
    zarr = pytest.importorskip("zarr")
    pixels = np.pad(STACK[0, 0], [(24, 0), (8, 0)])  # Chunks of only zeros are not stored.
    zarr.create_array(
        "a",
        data=pixels,
        chunks=(16, 16),
        shards={"shape": (32, 64), "index_location": index_at},
        compressors=zarr.codecs.BloscCodec(clevel=0),
    )
    assert same(read("a")[0], pixels)
    os.truncate("a/c/1/0", max(0, os.path.getsize("a/c/1/0") - lost))
    with pytest.raises(InputError, match=r"c/1/0 is truncated|checksum"):
        read("a")


def test_zarr_chunks_are_never_unpickled():
    zarr = pytest.importorskip("zarr")
    zarr.create_array("a", shape=(9, 9), dtype="u1", zarr_format=2, compressors={"id": "pickle"})
    with pytest.raises(InputError, match="pickle"):
        read("a")


def test_a_zarr_scale_with_no_unit_is_kept_unless_it_is_one():
    group = pytest.importorskip("zarr").open_group(writing.ome_zarr("a", STACK[0], "zyx", levels=2))
    (multiscale,) = group.attrs["multiscales"]
    multiscale["axes"] = list("zyx")
    group.attrs["multiscales"] = [multiscale]
    assert read("a")[1].metadata.series[0].voxel_size == (0.25, 0.5, 2)
    multiscale["datasets"][0]["coordinateTransformations"][0]["scale"] = [1, 1, 1]
    group.attrs["multiscales"] = [multiscale]
    assert read("a", level=1)[1].metadata.series[0].voxel_size == (None,) * 3


def test_avif_is_upright_and_as_deep_as_it_is_stored():
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(STACK[0, 0].astype(np.uint8)).save("a.avif", exif=exif)
    with Image.open("a.avif") as stored:
        assert same(read("a.avif")[0][0], np.rot90(np.asarray(stored), -1))
    deep = np.moveaxis(STACK[:, 0] * 5, 0, -1).copy()
    with open("b.avif", "wb") as file:
        file.write(imagecodecs.avif_encode(deep, 100, bitspersample=10))
    assert same(read("b.avif")[0], deep)


def test_dicom_samples_of_pydicom():
    """Every transfer syntax for which it has both a sample and a decoder."""
    pydicom = pytest.importorskip("pydicom")
    folder, compared = os.path.join(os.path.dirname(pydicom.__file__), "data", "test_files"), 0
    for name in sorted(os.listdir(folder)):
        if not name.startswith(("CT_", "MR_small", "SC_", "examples_", "image_dfl", "693")):
            continue
        with warnings.catch_warnings(action="ignore"):
            data = pydicom.dcmread(path := os.path.join(folder, name))
            pages, _ = read(path)
            try:
                expected = pydicom.pixels.pixel_array(data)
            except RuntimeError:
                continue
        palette = "PALETTE" in data.PhotometricInterpretation
        true_values = (
            pydicom.pixels.apply_color_lut if palette else pydicom.pixels.apply_modality_lut
        )
        assert same(pages, true_values(expected, data)), name
        compared += 1
    assert compared > 30


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("JPEGLosslessSV1", lambda page: imagecodecs.ljpeg_encode(page, bitspersample=16)),
        ("JPEGLSLossless", imagecodecs.jpegls_encode),
        ("HTJ2KLossless", lambda page: imagecodecs.htj2k_encode(page, reversible=True)),
    ],
)
def test_dicom_codecs_that_pydicom_lacks(syntax, encode):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.dcmread(writing.dicom("a", STACK[0], bits=16, RescaleIntercept=-1000))
    data.PixelData = pydicom.encaps.encapsulate([bytes(encode(page)) for page in STACK[0]])
    data.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    data.save_as("a")
    assert same(read("a")[0], STACK[0].astype(int) - 1000)


def test_enhanced_dicom_frames_have_their_own_places_and_rescalings():
    pydicom = pytest.importorskip("pydicom")

    def fields(**given):
        (data := pydicom.Dataset()).update(given)
        return data

    groups = [
        fields(
            PlanePositionSequence=[fields(ImagePositionPatient=[0, 0, depth])],
            PixelValueTransformationSequence=[fields(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for depth, slope in [(6, 1), (0, 0.5), (3, 2)]
    ]
    pages, image = read(writing.dicom("a", STACK[:, 0], PerFrameFunctionalGroupsSequence=groups))
    assert same(pages, [STACK[1, 0] / 2, STACK[2, 0] * 2, STACK[0, 0]])
    assert image.metadata.series[0].voxel_size == (0.25, 0.5, 3)


@pytest.mark.parametrize("layout", ["subdirectories", "chain", "ome", "svs"])
def test_a_tiff_level_has_its_own_scale(layout):
    full = blobs(2, 96, 128, dtype=np.uint8) if layout == "ome" else blobs(96, 128, dtype=np.uint8)
    first = {"resolution": (20000, 20000), "resolutionunit": "centimeter", "metadata": None}
    if layout == "ome":
        first = {"metadata": {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}
    elif layout == "svs":
        first = {"description": "Aperio Image Library|MPP = 0.5", "metadata": None}
    with tifffile.TiffWriter("a.tif", ome=layout == "ome") as file:
        file.write(full, tile=(32, 32), subifds=2 * (layout in ("subdirectories", "ome")), **first)
        if layout in ("chain", "svs"):  # A thumbnail.
            file.write(full[::3, ::3], subfiletype=int(layout == "chain"), metadata=None)
        for step in 2, 4:
            marked = {"subfiletype": int(layout != "svs"), "metadata": None}
            file.write(full[..., ::step, ::step], tile=(32, 32), **marked)
    for level in range(3):
        pages, image = read("a.tif", level=level)
        assert same(pages, full[..., :: 2**level, :: 2**level])
        found = image.metadata.voxel_resolution() or image.metadata.resolution
        assert found.per_metre() == pytest.approx((2e6 / 2**level,) * 2)
    with pytest.raises(InputError, match="no level 3: it has 3"):
        read("a.tif", level=3)
    with open_image("a.tif", max_pixels=1000, part=writing.Part(level=2)) as image:
        assert image.pages[0].width == 32


def test_a_map_keeps_its_place_at_a_lower_level():
    place = [(33550, 12, 3, (10, 20, 0)), (33922, 12, 6, (8, 4, 0, 500, 900, 0))]
    with tifffile.TiffWriter("a.tif") as file:
        file.write(STACK[0, 0], extratags=place, metadata=None)
        file.write(STACK[0, 0, ::2, ::2], subfiletype=1, metadata=None)
    found = [values for _, _, values in read("a.tif", level=1)[1].metadata.geo_tags]
    assert found == [(20, 40, 0), (4, 2, 0, 500, 900, 0)]


def test_a_map_of_pixels_centres_keeps_its_corner_at_a_lower_level():
    """The corner lies half a pixel from the first centre: at (495, 910) at either level."""
    keys = (34735, 3, 8, (1, 1, 0, 1, 1025, 0, 1, 2))
    tied = [(33550, 12, 3, (10, 20, 0)), (33922, 12, 6, (0, 0, 0, 500, 900, 0))]
    matrix = [(34264, 12, 16, (10, 0, 0, 500, 0, -20, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1))]
    found = {}
    for place in tied, matrix:
        with tifffile.TiffWriter("a.tif") as file:
            file.write(STACK[0, 0], extratags=[*place, keys], metadata=None)
            file.write(STACK[0, 0, ::2, ::2], subfiletype=1, metadata=None)
        found |= {code: values for code, _, values in read("a.tif", level=1)[1].metadata.geo_tags}
    assert (found[33550], found[33922]) == ((20, 40, 0), (-0.25, -0.25, 0, 500, 900, 0))
    assert found[34264][:8] == (20, 0, 0, 505, 0, -40, 0, 890)


@needs_data("containers")
def test_real_files_of_microscopes():
    nd2, liffile = pytest.importorskip("nd2"), pytest.importorskip("liffile")
    pages, image = read(path := REAL / "nd2/cluster.nd2")
    assert same(pages, nd2.imread(path))
    (series,) = image.metadata.series
    assert (series.axes, series.channel_names[0]) == ("TZC", "5-FAM/pH 9.0")
    assert series.voxel_size == pytest.approx((0.167809, 0.167809, 0.5))

    with liffile.LifFile(path := next(REAL.glob("lif/*"))) as file:
        assert same(read(path)[0], np.concatenate([each.asarray().ravel() for each in file.images]))
    sweep = read(path, series=2)[1].metadata.series[0]
    assert (sweep.axes, sweep.channel_names[:2]) == ("TCZ", ("550 nm", "555 nm"))

    with pytest.importorskip("pylibCZIrw.czi").open_czi(str(next(REAL.glob("czi/*")))) as file:
        expected = [file.read(plane={"Z": z}, scene=scene) for scene in (0, 1) for z in (0, 1)]
    assert same(read(next(REAL.glob("czi/*")))[0], expected)

    expected = tifffile.imread(path := next(REAL.glob("svs/*")), level=1)
    assert same(read(path, level=1)[0], expected)


@needs_data("containers")
def test_real_volumes():
    zarr, mrcfile = pytest.importorskip("zarr"), pytest.importorskip("mrcfile")
    assert same(read(path := REAL / "mrc/EMD-3197.map")[0], mrcfile.read(path))
    path = REAL / "nifti/anatomical.nii"
    assert same(read(path)[0], pytest.importorskip("nibabel").load(path).get_fdata().T)
    for version, array in ("0.4", "0/1"), ("0.5", "1"):
        (path,) = (REAL / f"ome-zarr-{version}").iterdir()
        assert same(read(path, level=1)[0], zarr.open_array(path / array, mode="r")[:])
