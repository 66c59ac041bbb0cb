"""Files of instruments and archives, written by their formats' own libraries where there is one."""

import struct
from pathlib import Path

import numpy as np
import pytest

from gpuseg.images.decoder import Part
from gpuseg.images.reader import open_image

PATIENT = "Roe^Wilhelmina"


def blobs(*shape, dtype=np.uint16, seed=0):
    """Bright squares on noise, placed differently in each page."""
    random = np.random.default_rng(seed)
    pixels = random.integers(10, 30, shape)
    for page in pixels.reshape(-1, *shape[-2:]):
        top, left = (random.integers(1, side // 2) for side in shape[-2:])
        page[top : top + shape[-2] // 3, left : left + shape[-1] // 3] += 150
    return pixels.astype(dtype)


def read(path, **part):
    """All pages, and the closed file."""
    with open_image(path, part=Part(**part)) as image:
        return [image.read(index) for index in range(len(image.pages))], image


def czi(path, tiles, compression=None, names=None):
    """`tiles` are pixels with their scene, their plane, and the place of their corner."""
    library = pytest.importorskip("pylibCZIrw.czi")
    with library.create_czi(str(path), compression_options=compression) as file:
        for pixels, scene, plane, corner in tiles:
            file.write(np.atleast_3d(pixels), location=corner, plane=plane, scene=scene)
        file.write_metadata(channel_names=names, scale_x=2e-7, scale_y=3e-7, scale_z=1.5e-6)
    return path


def lif(path, images):
    """No library writes LIF. Each image is ZCYX, with steps of 0.25, 0.5 and 2 micrometres."""
    pytest.importorskip("liffile")
    elements, blocks = [], []
    for number, (name, pixels) in enumerate(images.items()):
        z, c, y, x = zip(pixels.shape, pixels.strides, strict=True)
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="{8 * pixels.itemsize}" '
            f'NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="{colour}" '
            f'IsLUTInverted="0" BytesInc="{at * c[1]}" BitInc="0"/>'
            for at, colour in enumerate(["Blue", "Green", "Red"][: c[0]])
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" '
            f'Length="{(count - 1) * step}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for axis, (count, stride), step in [(1, x, 25e-8), (2, y, 5e-7), (3, z, 2e-6)]
        )
        elements.append(
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="Block{number}"/></Element>'
        )
        label = f"Block{number}".encode("utf-16-le")
        head = 0x70, 14 + len(label), 0x2A, pixels.nbytes, 0x2A, len(label) // 2
        blocks.append(struct.pack("<IIBQBI", *head) + label + pixels.tobytes())
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{''.join(elements)}</Children></Element></LMSDataContainerHeader>"
    ).encode("utf-16-le")
    start = struct.pack("<IIBI", 0x70, len(xml) + 5, 0x2A, len(xml) // 2)
    Path(path).write_bytes(start + xml + b"".join(blocks))
    return path


def dicom(path, pixels, depth=0.0, series=1, bits=12, colour="MONOCHROME2", **fields):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.CTImageStorage
    data.set_pixel_data(pixels, colour, bits)
    data.PatientName, data.PatientID, data.SeriesDescription = PATIENT, PATIENT, PATIENT
    data.SeriesNumber, data.SeriesInstanceUID = series, f"1.2.3.{series}"
    data.PixelSpacing, data.SliceThickness = [0.5, 0.25], 9
    data.ImageOrientationPatient, data.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, depth]
    data.update(fields)
    Path(path).parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def nifti(path, pixels, rescaling=None):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(pixels.T, np.diag([0.25, 0.5, 2, 1]))
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = PATIENT
    if rescaling:
        image.header.set_slope_inter(*rescaling)
    nibabel.save(image, path)
    return path


def mrc(path, pixels):
    mrcfile = pytest.importorskip("mrcfile")
    compression = "gzip" if str(path).endswith(".gz") else None
    with mrcfile.new(path, pixels, compression=compression) as file:
        file.voxel_size = 1.25, 2.5, 4
    return path


def ome_zarr(path, pixels, axes="czyx", version="0.4", chunks=None, levels=1):
    """Steps of 0.25, 0.5 and 2 micrometres, and two channels if any."""
    steps = {"t": 30, "c": 1, "z": 2, "y": 0.5, "x": 0.25}
    kinds = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    space = {"type": "space", "unit": "micrometer"}
    multiscale = {"axes": [{"name": a, **kinds.get(a, space)} for a in axes], "datasets": []}
    omero = {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}
    for level in range(levels):
        scale = [steps[axis] * (2**level if axis in "yx" else 1) for axis in axes]
        changes = [{"type": "scale", "scale": scale}]
        multiscale["datasets"].append({"path": f"s{level}", "coordinateTransformations": changes})
    fields = {"multiscales": [multiscale], **({"omero": omero} if "c" in axes else {})}
    group = zarr_group(path, fields, version)
    for level in range(levels):
        smaller = pixels[..., :: 2**level, :: 2**level]
        group.create_array(f"s{level}", data=smaller, chunks=chunks or "auto")
    return path


def zarr_group(path, fields, version="0.4"):
    zarr = pytest.importorskip("zarr")
    if version == "0.4":
        return zarr.create_group(path, zarr_format=2, attributes=fields)
    return zarr.create_group(path, attributes={"ome": {"version": version, **fields}})
