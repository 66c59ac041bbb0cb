"""Which formats gpuseg reads and writes, by name and by content. Imports no NumPy."""

import functools
import os
import re
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from gpuseg.errors import InputError, UsageError
from gpuseg.system.interpreter import python


class Format(NamedTuple):
    """A file format. Its reader, a "module:Class" in this package, is loaded on first use."""

    name: str
    magic: bytes
    """A pattern for the start of a file; empty if only the suffix tells."""
    suffixes: str
    reader: str | None = None
    writers: dict[str, str] = {}  # noqa: RUF012
    """By the names that `--format` takes."""
    lossy: bool = False
    markers: tuple[str, ...] = ()
    """For a format that is a folder: it holds a file of one of these names."""
    library: str = ""
    """What its reader needs from the extra `formats`."""

    @property
    def refusal(self) -> str:
        """Return why this format cannot be read here, or "" if it can."""
        if not self.reader:
            return f"{self.name} files are not supported; convert it to TIFF or PNG"
        return _lack_of(self.library, f"{self.name} files need")


_CAMERA_RAW = Format(
    "camera raw",
    rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|....ftypcrx |FOVb",
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mos mrw nef nrw orf pef raf rw2 sr2 srf srw x3f",
)
_ND2 = Format("ND2", rb"\xda\xce\xbe\x0a", "nd2", "nd2:Nd2Decoder", library="nd2")
_ZIP = Format("ZIP or .npz", rb"PK\x03\x04", "npz")

# The first that fits wins. Pictures without a reader are listed so that they can be named.
FORMATS = (
    # Its preamble may start as a TIFF does.
    Format("DICOM", rb".{128}DICM", "dcm dicom ima", "dicom.read:DicomDecoder", library="pydicom"),
    _CAMERA_RAW,
    Format("PNG", rb"\x89PNG\r\n\x1a\n", "png apng",
           "png.read:PngDecoder", {"png": "png.write:PngEncoder"}),
    Format("TIFF", rb"II[*+]\0|MM\0[*+]", "tif tiff btf tf8",
           "tiff.read:TiffDecoder", {"tif": "tiff.write:TiffEncoder"}),
    Format("JPEG", rb"\xff\xd8\xff", "jpg jpeg jpe jfif", "jpeg:JpegDecoder", lossy=True),
    Format("JPEG 2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", "jp2 j2k j2c jpc jpf jpx",
           "jpeg2000:Jpeg2000Decoder", lossy=True),
    Format("BMP", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp dib", "bmp:BmpDecoder"),
    Format("WebP", rb"RIFF....WEBP", "webp", "webp:WebpDecoder", lossy=True),
    Format("GIF", rb"GIF8[79]a", "gif", "gif:GifDecoder"),
    Format("Netpbm", rb"P[1-6fF]\s*[\s#](?:(?<=#)|\d|\Z)|P7\s+[#A-Z]", "pbm pgm ppm pnm pam pfm",
           "netpbm.read:NetpbmDecoder", {"pbm": "raw:PbmEncoder", "pgm": "raw:PgmEncoder"}),
    Format(".npy", rb"\x93NUMPY", "npy", "npy:NpyDecoder", {"npy": "raw:NpyEncoder"}),
    Format("PDF", rb"%PDF", "pdf", "pdf.read:PdfDecoder", {"pdf": "pdf.write:PdfEncoder"},
           library="pypdfium2"),
    Format("AVIF", rb"....ftyp(?:avi[fs]|mif1.{4,20}avif)", "avif", "avif:AvifDecoder",
           lossy=True),
    Format("CZI", rb"ZISRAWFILE", "czi", "czi.read:CziDecoder"),
    Format("LIF", rb"\x70\0\0\0....\x2a", "lif lof", "lif:LifDecoder", library="liffile"),
    _ND2,
    Format("NIfTI", rb".{344}n[+i]1\0|....n[+i]2\0", "nii nii.gz", "nifti.read:NiftiDecoder",
           {"nifti": "nifti.write:NiftiEncoder"}, library="nibabel"),
    Format("MRC", rb".{208}MAP[ \0][\x44\x11]", "mrc mrcs ccp4 mrc.gz map.gz", "mrc:MrcDecoder",
           library="mrcfile"),
    Format("Zarr", b"", "zarr ome.zarr", "zarr.read:ZarrDecoder",
           {"zarr": "zarr.write:ZarrEncoder"}, markers=(".zgroup", ".zarray", "zarr.json"),
           library="zarr"),
    Format("HEIC", rb"....ftyp(?:he[iv]|m[is]f1)", "heic heif hif", lossy=True),
    Format("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", "jxl", lossy=True),
    Format("JPEG XR", rb"II\xbc\x01", "jxr wdp", lossy=True),
    Format("JPEG-LS", b"", "jls"),
    Format("JBIG2", rb"\x97JB2", "jb2 jbig2"),
    Format("DjVu", rb"AT&TFORM", "djvu djv"),
    Format("PostScript", rb"%!PS", "eps ps"),
    Format("SVG", b"", "svg svgz"),
    Format("Photoshop", rb"8BPS", "psd psb"),
    Format("GIMP", rb"gimp xcf", "xcf"),
    Format("OpenEXR", rb"v/1\x01", "exr"),
    Format("Radiance HDR", rb"#\?(?:RADIANCE|RGBE)", ""),
    Format("QOI", rb"qoif", "qoi"),
    Format("Targa", b"", "tga"),
    Format("PCX", b"", "pcx"),
    Format("DPX", rb"SDPX|XPDS", "dpx"),
    Format("DDS", rb"DDS \|", "dds"),
    Format("SGI", b"", "sgi"),
    Format("Sun raster", rb"\x59\xa6\x6a\x95", "ras"),
    Format("icon", b"", "ico icns"),
    Format("FITS", rb"SIMPLE  =", "fits fit fts"),
    Format("ZVI", b"", "zvi"),
    Format("XLEF", b"", "xlef"),
    Format("Olympus", rb"OLYMPUSRAWFORMAT", "oib oif oir vsi ets"),
    Format("DeltaVision", b"", "dv r3d"),
    Format("MIRAX", b"", "mrxs"),
    Format("DigitalMicrograph", b"", "dm3 dm4"),
    Format("NRRD", rb"NRRD000", "nrrd nhdr"),
    Format("MetaImage", b"", "mha mhd"),
    Format("Xradia", b"", "txm txrm"),
    Format("HDF5", rb"\x89HDF", "h5 hdf5 ims emd"),
    Format("zipped Zarr", b"", "zarr.zip ozx"),
    Format("headerless raw", b"", "raw"),
    Format("video", rb"....ftyp(?:iso|mp4|qt )|RIFF....AVI |\x1aE\xdf\xa3", "avi mkv mov mp4 webm"),
    _ZIP,
)  # fmt: skip

_BUILT_IN = [format for format in FORMATS if format.reader and not format.library]
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}
WRITERS = {name: writer for format in FORMATS for name, writer in format.writers.items()}
WRITERS["geojson"] = "geojson:GeoJsonEncoder"  # It is no picture, so it is never an input.
OUTPUT_FORMATS = tuple(WRITERS)
_WRITERS_LIBRARIES = {"pdf": "pikepdf", "zarr": "zarr", "nifti": "nibabel"}
_SUFFIXES = {"zarr": "ome.zarr", "nifti": "nii.gz"}  # Of the names that gpuseg chooses.
_ALIASES = {"tiff": "tif", "nii": "nifti", "nii.gz": "nifti"}
_PDF_LIBRARIES = ("pikepdf", "pypdfium2")  # Who writes PDF mostly reads it too, and the reverse.
TIFF_COMPRESSIONS = ("deflate", "group4", "none")
IMAGE_SUFFIXES = frozenset(f".{suffix}" for one in _BUILT_IN for suffix in one.suffixes.split())
# Whoever gives `-o` one of these suffixes, or any picture's, wants a file and not a folder.
_NOT_WRITTEN = {
    *_BY_SUFFIX, "csv", "gz", "hdr", "html", "img", "json", "jsonl", "lsm", "map", "mat",
    "ndpi", "rec", "roi", "shp", "stk", "stl", "svs", "tsv", "txt", "vtk", "xlsx", "xml", "zip",
}  # fmt: skip
PADDING, PADDED_BYTES = b"\0 \t\r\n", 4096
_MAGIC_BYTES = 348


def modules_for(path: str, output: str) -> list[str]:
    """Name the modules that will probably read this file, going by its name, and write `output`."""
    format, names = _named(path), [WRITERS[output]]
    if format and format.reader and not format.refusal:
        names.insert(0, format.reader)
    return [f"{__name__}.{name.partition(':')[0]}" for name in names]


@functools.cache
def load(name: str) -> Any:
    """Import and return the reader or writer that is named as "module:Class"."""
    module, _, attribute = name.partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


@functools.cache
def _lack_of(library: str, subject: str) -> str:
    needed = to_install(library).split()
    if not (library := next((each for each in needed if not find_spec(each)), "")):
        return ""
    return f"{subject} {library}: {python()} -m pip install {to_install(library)}"


def to_install(library: str) -> str:
    return " ".join(_PDF_LIBRARIES) if library in _PDF_LIBRARIES else library


def without_suffix(path: str) -> str:
    """Return the path without its suffix. `.nii.gz` and `.ome.zarr` are one suffix each."""
    stem, suffix = os.path.splitext(path)
    shorter, inner = os.path.splitext(stem)
    return shorter if inner and (inner + suffix)[1:].lower() in _BY_SUFFIX else stem


def suffix_for(format: str) -> str:
    return _SUFFIXES.get(format, format)


def output_format(name_or_suffix: str) -> str | None:
    """Return the output format that a name or suffix means, or None if it is not an image's."""
    name = name_or_suffix.lower().removeprefix(".")
    if (name := _ALIASES.get(name, name)) in OUTPUT_FORMATS:
        if lack := _lack_of(_WRITERS_LIBRARIES.get(name, ""), f"{name} output needs"):
            raise UsageError(lack)
        return name
    choices = f"use one of {', '.join(OUTPUT_FORMATS)}"
    if name in _BY_SUFFIX and _BY_SUFFIX[name].lossy:
        raise UsageError(f"{name} is a lossy format, which would alter the mask; {choices}")
    if name in _NOT_WRITTEN:
        raise UsageError(f"gpuseg does not write {name}; {choices}")
    return None


def input_format(head: bytes, path: str = "") -> Format:
    """Identify a folder, or a file that starts with `head`. Raise if no reader can read it."""
    format = _identify(head, path)
    if not head and not os.path.isdir(path):
        raise InputError("the file is empty")
    if format and format.refusal:
        raise InputError(format.refusal)
    if format:
        return format
    if not head:
        raise InputError("it is a folder, not an image")
    names = ", ".join(one.name for one in FORMATS if one.reader)
    raise InputError(f"not an image in a known format ({names})")


def picture_format(path: str | os.PathLike[str]) -> Format | None:
    """Return the format, readable or not, of a regular file or folder that seems a picture."""
    head, name = b"", os.fspath(path)
    if os.path.isfile(name):
        with suppress(OSError), open(name, "rb", buffering=0) as file:
            head = file.read(_MAGIC_BYTES)
    format = _identify(head, name)
    return None if format is _ZIP and not name.lower().endswith(".npz") else format


def is_folder(path: str) -> bool:
    """Tell whether this is a folder of files, and not one picture such as a Zarr."""
    return os.path.isdir(path) and not picture_format(path)


def is_dicom(path: str) -> bool:
    """Tell whether this is a DICOM file. One with another format's suffix is not opened."""
    suffix = path.rpartition(".")[2].lower()
    return _BY_SUFFIX.get(suffix, FORMATS[0]) is FORMATS[0] is picture_format(path)


def starts_an_image(data: bytes) -> bool:
    """Tell whether `data`, after any padding, starts like an image in a built-in format."""
    data = data.lstrip(PADDING)
    return bool(data) and any(_pattern(format.magic).match(data) for format in _BUILT_IN)


@functools.cache
def _pattern(magic: bytes) -> re.Pattern[bytes]:
    return re.compile(magic, re.DOTALL)


def _named(path: str) -> Format | None:
    parts = os.path.basename(path).lower().split(".")[1:]
    return _BY_SUFFIX.get(".".join(parts[-2:])) or _BY_SUFFIX.get("".join(parts[-1:]))


def _identify(head: bytes, path: str) -> Format | None:
    """Find the format from the content, or else from the suffix of one that is not built in."""
    if not head and os.path.isdir(path):
        for format in FORMATS:
            if any(os.path.isfile(os.path.join(path, name)) for name in format.markers):
                return format
        return None
    named = _named(path)
    if named is _CAMERA_RAW:
        return named  # Most are TIFFs, whose first page is only a preview.
    if named is _ND2 and head[4:8] == b"jP  ":
        return named  # The first version starts as JPEG 2000 does.
    for format in FORMATS:
        if format.magic and _pattern(format.magic).match(head):
            return named if format is _ZIP and named and not named.reader else format
    return named if named and (named.library or not named.reader) else None
