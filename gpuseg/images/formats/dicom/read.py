"""One DICOM file's frames, in true values. Only geometry is taken from its header."""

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
from gpuseg.images.metadata import Metadata, PageInfo, Series, SlicePlace
from gpuseg.images.positions import arrange
from gpuseg.images.scenes import (
    Scene,
    SceneDecoder,
    calibration,
    check_page_count,
    length,
    rescaled_dtype,
)
from gpuseg.images.source import cut_off

# Its remarks quote the fields that they are about, which may be a patient's.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")

_PIXEL_KEYWORDS = "PixelData", "FloatPixelData", "DoubleFloatPixelData"
_DEFERRED_BYTES = 1 << 16
_INVERTED = "it is MONOCHROME1, so what is white in the mask is dark in a viewer: see --invert"


class DicomDecoder(SceneDecoder):
    format_name = "DICOM"

    def find_scenes(self) -> list[Scene]:
        self._open()
        data = self._data
        if data.get("TotalPixelMatrixColumns", 0) > data.Columns:
            raise InputError("a DICOM slide is not supported; convert it to a pyramidal TIFF")
        if data.PhotometricInterpretation == "MONOCHROME1":
            self.warnings.append(_INVERTED)
        count = int(data.get("NumberOfFrames") or 1)
        check_page_count(count)
        self._check_length(count)
        frames = range(count if "PerFrameFunctionalGroupsSequence" in data else 1)
        self._rescalings = [self._rescaling(frame) for frame in frames]
        page = self._page()
        measures = self._group("PixelMeasuresSequence", 0)
        down, across = measures.get("PixelSpacing") or data.get("ImagerPixelSpacing") or (0, 0)
        step = measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")
        series = Series(**calibration([across, down, step], "mm"))
        places = [self._place(frame) for frame in range(count)]
        if count == 1:
            self.metadata = Metadata(place=places[0])
        elif places[0].depth is None:
            interval = length(data.get("FrameTime"), 1e-3)
            is_timed = interval or "FrameTimeVector" in data
            axis = "T" if is_timed else "Z"
            series = replace(series, axes=axis, shape=(count,), frame_interval=interval)
            return [self._scene(series, page, list(range(count)))]
        stacks = arrange(places)
        self.warnings += [stack.doubt for stack in stacks if stack.doubt]
        return [self._scene(stack.laid_over(series), page, stack.order) for stack in stacks]

    def _open(self) -> None:
        self._file = self.source.stream()
        data = pydicom.dcmread(self._file, defer_size=_DEFERRED_BYTES, force=True)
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

    def _check_length(self, frames: int) -> None:
        element = self._data.get_item(self._keyword, keep_deferred=True)
        if not (self._syntax.is_encapsulated or self._syntax.is_deflated):
            self.source.require(element.value_tell + element.length)
        if frames > self.source.size:
            raise cut_off()
        self._element = element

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

    def _place(self, frame: int) -> SlicePlace:
        data, depth, facing = self._data, None, ()
        corner = self._group("PlanePositionSequence", frame).get("ImagePositionPatient")
        sides = self._group("PlaneOrientationSequence", frame).get("ImageOrientationPatient")
        is_alone = data.get("NumberOfFrames", 1) == 1
        offsets = None if is_alone else data.get("GridFrameOffsetVector")
        if corner and sides and (is_alone or offsets or "PerFrameFunctionalGroupsSequence" in data):
            normal = np.cross(*np.array(sides, float).reshape(2, 3))
            depth = float(normal @ np.array(corner, float)) + (offsets[frame] if offsets else 0)
            facing = tuple(normal.round(2).tolist())
        series = int(data.get("SeriesNumber") or 0), str(data.get("SeriesInstanceUID"))
        group = *series, facing, data.Rows, data.Columns, data.get("SamplesPerPixel", 1)
        return SlicePlace(group, depth, frame + int(data.get("InstanceNumber") or 0))

    def _page(self) -> PageInfo:
        data, samples = self._data, int(self._data.get("SamplesPerPixel", 1))
        if self._keyword != "PixelData":
            return PageInfo(data.Columns, data.Rows, np.dtype(f"f{data.BitsAllocated // 8}"))
        is_signed, bits = bool(data.PixelRepresentation), data.get("BitsStored", data.BitsAllocated)
        dtype = np.dtype(f"{'i' if is_signed else 'u'}{-(-data.BitsAllocated // 8)}")
        if data.PhotometricInterpretation == "PALETTE COLOR":
            samples, dtype = 3, self._true_values(np.zeros((1, 1), dtype), 0).dtype
        elif data.get("ModalityLUTSequence"):
            dtype = self._true_values(np.zeros((1, 1), dtype), 0).dtype
        elif data.BitsAllocated == 1:
            dtype = np.dtype(bool)
        elif set(self._rescalings) != {(1, 0)}:
            low = -(1 << bits - 1) if is_signed else 0
            dtype = rescaled_dtype(low, low + (1 << bits) - 1, self._rescalings)
        self._padding = self._padding_range() if samples == 1 else None
        no_data = None
        if self._padding and len(set(self._rescalings)) == 1:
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

    def _true_values(self, stored: np.ndarray, frame: int) -> np.ndarray:
        if self._data.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(stored, self._data)[..., :3]
        if self._data.get("ModalityLUTSequence"):
            return apply_modality_lut(stored, self._data)
        slope, intercept = self._rescalings[frame % len(self._rescalings)]
        return stored if (slope, intercept) == (1, 0) else stored * slope + intercept

    def _scene(self, series: Series, page: PageInfo, order: list[int]) -> Scene:
        frames = np.reshape(order, series.shape)

        def read(place: tuple[int, ...], rows: range) -> np.ndarray:
            frame = int(frames[place])
            stored = self._decode(frame)[rows.start : rows.stop]
            if page.no_data is not None and self._padding:
                low, high = self._padding
                stored = np.where((low <= stored) & (stored <= high), np.int64(low), stored)
            return self._true_values(stored, frame).astype(page.dtype, copy=False)

        return Scene(series, page, read)

    def _decode(self, frame: int) -> np.ndarray:
        options = as_pixel_options(self._data, pixel_keyword=self._keyword)
        if self._syntax.is_deflated:
            pixels = self._data
        else:
            pixels = self._file
            pixels.seek(self._element.value_tell)
            options["pixel_vr"] = self._element.VR or "OW"
        plugin = codecs.PLUGIN if codecs.is_available(self._syntax) else ""
        decoder = get_decoder(self._syntax)
        return decoder.as_array(pixels, index=frame, decoding_plugin=plugin, **options)[0]
