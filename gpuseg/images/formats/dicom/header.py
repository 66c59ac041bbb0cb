"""What a DICOM header says of its frames: their place, their coding and their true values."""

import logging
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, as_pixel_options, get_decoder

from gpuseg.errors import InputError
from gpuseg.images.decoder import NoPicture
from gpuseg.images.formats.dicom import codecs
from gpuseg.images.formats.dicom.mosaic import Mosaic
from gpuseg.images.formats.dicom.skim import TAGS
from gpuseg.images.metadata import PageInfo, Series, SlicePlace
from gpuseg.images.scenes import calibration, check_page_count, length, rescaled_dtype
from gpuseg.images.source import Source, cut_off

# Its remarks quote the fields that they are about, which may be a patient's.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")

_PIXEL_KEYWORDS = "PixelData", "FloatPixelData", "DoubleFloatPixelData"
_RAW_SYNTAXES = uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian
_DEFERRED_BYTES = 1 << 16
_KINDS_OF_FRAME = (
    ("MREchoSequence", "EffectiveEchoTime"),
    ("MRImageFrameTypeSequence", "FrameType"),
    ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    ("CTImageFrameTypeSequence", "FrameType"),
)
_PICTURE_REGION = 1, 3, 3  # Of an ultrasound screen: two-dimensional, with both units cm.
_INVERTED = "it is MONOCHROME1, so what is white in the mask is dark in a viewer: see --invert"


class Header:
    def __init__(self, source: Source) -> None:
        self._open(source)
        data = self._data
        if data.get("TotalPixelMatrixColumns", 0) > data.Columns:
            raise InputError("a DICOM slide is not supported; convert it to a pyramidal TIFF")
        self.warnings = [_INVERTED] * (data.PhotometricInterpretation == "MONOCHROME1")
        self._look_up: Any = apply_modality_lut if data.get("ModalityLUTSequence") else None
        if data.PhotometricInterpretation == "PALETTE COLOR":
            self._look_up = _colours
        count = int(data.get("NumberOfFrames") or 1)
        check_page_count(count)
        self._locate(source, count)
        frames = range(count if "PerFrameFunctionalGroupsSequence" in data else 1)
        self._rescalings = [self._rescaling(frame) for frame in frames]
        self._padding: tuple[int, int] | None = None
        self.page = self._page()
        self._shape = self.page.height, self.page.width
        self.places = [self._place(frame) for frame in range(count)]
        self.series = [self._series(frame) for frame in frames]
        self._mosaic = None
        if count == 1 and "MOSAIC" in (data.get("ImageType") or ()):
            self._mosaic = mosaic = Mosaic(source)
            self.page = replace(self.page, width=mosaic.width, height=mosaic.height)
            self.places = mosaic.places(self.places[0], self.series[0].voxel_size[2])
        interval = length(data.get("FrameTime"), 1e-3)
        axis = "T" if interval or "FrameTimeVector" in data else "Z"
        self.unplaced_axis: dict[str, Any] = {"axes": axis, "frame_interval": interval}
        self._options: Any = as_pixel_options(data, pixel_keyword=self._keyword)
        self.is_light = not (self._look_up or self._syntax.is_deflated)
        self._is_raw = self._syntax in _RAW_SYNTAXES and self._keyword == "PixelData"
        self._is_raw &= self.page.samples == 1 and data.BitsAllocated in (8, 16, 32)
        self._is_raw &= 0 < data.get("BitsStored", 0) <= data.BitsAllocated
        is_placed = len(self.places) == 1 and bool(self.places[0].corner)
        is_grouped = any(f"{own}FunctionalGroupsSequence" in data for own in ("Shared", "PerFrame"))
        self.is_plain_slice = self._is_raw and self.is_light and is_placed and not is_grouped
        if self.is_light:
            del self._data

    def _open(self, source: Source) -> None:
        data = pydicom.dcmread(source.stream(), _DEFERRED_BYTES, force=True, specific_tags=TAGS)
        if "TransferSyntaxUID" not in data.file_meta:  # The oldest files start with their data.
            is_implicit, is_little = data.original_encoding
            explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
            data.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if is_implicit else explicit
            )
        self._data, self._syntax = data, data.file_meta.TransferSyntaxUID
        self._keyword = next((name for name in _PIXEL_KEYWORDS if name in data), "")
        if self._keyword:
            return
        kind = data.file_meta.get("MediaStorageSOPClassUID") or data.get("SOPClassUID")
        if not kind:
            raise ValueError("it has no pixels, and does not say what it is")
        if "Image Storage" in kind.name or not kind.is_valid:
            raise cut_off()
        raise NoPicture("it is a DICOM file with no picture")

    def _locate(self, source: Source, frames: int) -> None:
        element = self._data.get_item(self._keyword, keep_deferred=True)
        self.start, self.length, self._kind = element.value_tell, element.length, element.VR or "OW"
        if not (self._syntax.is_encapsulated or self._syntax.is_deflated):
            source.require(self.start + self.length)
        if frames > source.size:
            raise cut_off()

    def _group(self, name: str, frame: int) -> Any:
        """Find the dataset with a frame's fields. Enhanced files group them, per frame or once."""
        own = self._data.get("PerFrameFunctionalGroupsSequence") or ()
        shared = self._data.get("SharedFunctionalGroupsSequence", ())
        for groups in (*own[frame : frame + 1], *shared):
            if groups.get(name):
                return groups.get(name)[0]
        return self._data

    def _rescaling(self, frame: int) -> tuple[float, float]:
        fields = self._group("PixelValueTransformationSequence", frame)
        slope = fields.get("RescaleSlope") or self._data.get("DoseGridScaling") or 1
        return float(slope), float(fields.get("RescaleIntercept") or 0)

    def _series(self, frame: int) -> Series:
        measures = self._group("PixelMeasuresSequence", frame)
        step = measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")
        return Series(**calibration([*self.places[frame].spacing, step], "mm"))

    def _spacing(self, frame: int) -> tuple[float, float]:
        """Return a pixel's width and height in the patient, in mm, or zeros if they are unknown."""
        data, scale = self._data, 1.0
        spacing = self._group("PixelMeasuresSequence", frame).get("PixelSpacing")
        at_detector = data.get("ImagerPixelSpacing")
        is_corrected = spacing and (spacing != at_detector or "PixelSpacingCalibrationType" in data)
        if at_detector and not is_corrected:
            spacing, scale = at_detector, 1 / _magnification(data)
        if not spacing:
            spacing, scale = _ultrasound_spacing(data), 10
        down, across = (length(side, scale) or 0 for side in spacing)
        return across, down

    def _place(self, frame: int) -> SlicePlace:
        data = self._data
        corner = self._group("PlanePositionSequence", frame).get("ImagePositionPatient")
        sides = self._group("PlaneOrientationSequence", frame).get("ImageOrientationPatient")
        is_alone = data.get("NumberOfFrames", 1) == 1
        offsets = None if is_alone else data.get("GridFrameOffsetVector")
        if corner and sides and (is_alone or offsets or "PerFrameFunctionalGroupsSequence" in data):
            corner, sides = tuple(map(float, corner)), tuple(map(float, sides))
            if offsets:
                way = np.cross(sides[:3], sides[3:]) * (offsets[frame] - offsets[0])
                corner = tuple((corner + way).tolist())
        else:
            corner = sides = ()
        series = int(data.get("SeriesNumber") or 0), str(data.get("SeriesInstanceUID"))
        stack = str(self._group("FrameContentSequence", frame).get("StackID") or "").zfill(16)
        group = *series, stack, data.Rows, data.Columns, data.get("SamplesPerPixel", 1)
        kind = [data.get(keyword) for keyword in ("ImageType", "EchoNumbers", "EchoTime")]
        kind += [self._group(name, frame).get(keyword) for name, keyword in _KINDS_OF_FRAME]
        number, own = frame + int(data.get("InstanceNumber") or 0), data.get("SOPInstanceUID")
        spacing = self._spacing(frame)
        return SlicePlace(group, str(kind), spacing, sides, corner, number, str(own or ""))

    def _page(self) -> PageInfo:
        data, samples = self._data, int(self._data.get("SamplesPerPixel", 1))
        if self._keyword != "PixelData":
            return PageInfo(data.Columns, data.Rows, np.dtype(f"f{data.BitsAllocated // 8}"))
        is_signed, bits = bool(data.PixelRepresentation), data.get("BitsStored", data.BitsAllocated)
        dtype = np.dtype(f"{'i' if is_signed else 'u'}{-(-data.BitsAllocated // 8)}")
        if data.PhotometricInterpretation == "PALETTE COLOR":
            samples, dtype = 3, self._true_values(np.zeros((1, 1), dtype), 0).dtype
        elif self._look_up:
            dtype = self._true_values(np.zeros((1, 1), dtype), 0).dtype
        elif data.BitsAllocated == 1:
            dtype = np.dtype(bool)
        elif set(self._rescalings) != {(1, 0)}:
            low = -(1 << bits - 1) if is_signed else 0
            dtype = rescaled_dtype(low, low + (1 << bits) - 1, self._rescalings)
        self._padding = self._padding_range() if samples == 1 else None
        no_data = None
        if self._padding and len(set(self._rescalings)) > 1:
            # Its value differs by frame, so NaN marks it.
            dtype = np.result_type(dtype, np.float32)
        elif self._padding:
            value = self._true_values(np.array([[self._padding[0]]]), 0)
            no_data = value.astype(dtype)[0, 0]
        return PageInfo(data.Columns, data.Rows, dtype, samples, no_data=no_data)

    def _padding_range(self) -> tuple[int, int] | None:
        """Return the range of stored values that mark what is outside the scanner's field."""
        data = self._data
        if not isinstance(first := data.get("PixelPaddingValue"), int):
            return None
        ends = np.array([first, data.get("PixelPaddingRangeLimit", first)])
        if data.PixelRepresentation:  # Some makers store it as unsigned all the same.
            ends = ends.astype(np.int16)
        return int(ends.min()), int(ends.max())

    def _true_values(self, stored: np.ndarray, frame: int, out: Any = None) -> np.ndarray:
        """Return the values that stored ones stand for. Whole numbers may be put in `out`."""
        if self._look_up:
            return self._look_up(stored, self._data)
        slope, intercept = self._rescalings[frame % len(self._rescalings)]
        if (slope, intercept) == (1, 0):
            return stored
        if out is None or out.dtype.kind == "f":
            return stored * slope + intercept
        # Overflow on the way does no harm, since the type holds every result.
        factor, offset = np.array([slope, intercept]).astype(np.int64).astype(out.dtype)
        scaled = (
            stored if slope == 1 else np.multiply(stored, factor, dtype=out.dtype, casting="unsafe")
        )
        return np.add(scaled, offset, out=out, dtype=out.dtype, casting="unsafe")

    def frame(self, source: Source, start: int, number: int, room: np.ndarray) -> np.ndarray:
        """Return a frame's true values, perhaps in `room`. The file's pixels begin at `start`."""
        own = 0 if self._mosaic else number
        stored = (
            self._read(source, start, own, room)
            if self._is_raw
            else self._decode(source, start, own)
        )
        if self._mosaic:
            stored = self._mosaic.tile(stored, number)
        (low, high), mark = self._padding or (0, 0), self.page.no_data
        if not self._padding or (low == high and mark is not None):
            return self._true_values(stored, number, room)
        is_padding = (low <= stored) & (stored <= high)
        room[...] = self._true_values(stored, number, room)
        room[is_padding] = np.nan if mark is None else mark
        return room

    def _read(self, source: Source, start: int, number: int, room: np.ndarray) -> np.ndarray:
        """Read plain grey samples. pydicom's checks would take longer than that does."""
        shape, bits = self._shape, self._options["bits_allocated"]
        dtype = np.dtype(f"<{'i' if self._options['pixel_representation'] else 'u'}{bits // 8}")
        size = shape[0] * shape[1] * dtype.itemsize
        if (number + 1) * size > self.length:
            raise ValueError("it has fewer pixels than its header says")
        pixels = room if (room.shape, room.dtype) == (shape, dtype) else np.empty(shape, dtype)
        source.read_into(start + number * size, pixels)
        if unused := bits - self._options["bits_stored"]:
            pixels <<= unused
            pixels >>= unused
        return pixels

    def _decode(self, source: Source, start: int, number: int) -> np.ndarray:
        options = dict(self._options)
        if self._syntax.is_deflated:
            stored = self._data
        else:
            (stored := source.stream()).seek(start)
            options["pixel_vr"] = self._kind
        plugin = codecs.PLUGIN if codecs.is_available(self._syntax) else ""
        decoder = get_decoder(self._syntax)
        return decoder.as_array(stored, index=number, decoding_plugin=plugin, **options)[0]


def _colours(stored: np.ndarray, data: Any) -> np.ndarray:
    return apply_color_lut(stored, data)[..., :3]


def _magnification(data: Any) -> float:
    """Return how much larger a radiograph shows the patient, or 1 if it does not say."""
    far, near = (length(data.get(f"DistanceSourceTo{end}")) for end in ("Detector", "Patient"))
    stated = length(data.get("EstimatedRadiographicMagnificationFactor"))
    return stated or (far / near if far and near and near < far else 1)


def _ultrasound_spacing(data: Any) -> tuple[float, float]:
    """Return a pixel's height and width in cm, if all pictures on the screen agree on them."""
    fields = "RegionSpatialFormat", "PhysicalUnitsXDirection", "PhysicalUnitsYDirection"
    found = {
        (length(region.get("PhysicalDeltaY")) or 0, length(region.get("PhysicalDeltaX")) or 0)
        for region in data.get("SequenceOfUltrasoundRegions") or ()
        if tuple(map(region.get, fields)) == _PICTURE_REGION
    }
    return found.pop() if len(found) == 1 else (0, 0)
