"""A pydicom plugin, by which imagecodecs decodes what pydicom leaves to GPL libraries."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

PLUGIN = "gpuseg"
_DECODERS = {
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes[:2], "jpeg2k_decode"),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], "jpeg2k_decode"),
}


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode_frame(data: bytes, runner: Any) -> bytes:
    name, keywords = _DECODERS[runner.transfer_syntax], {}
    if name == "jpeg8_decode":
        if data.rfind(b"\xff\xd9") < 0:
            raise ValueError("a frame is incomplete")  # libjpeg would fill it in
        if runner.samples_per_pixel == 3:  # pydicom converts the colours itself.
            keywords = {"colorspace": "RGB", "outcolorspace": "RGB"}
    pixels = getattr(imagecodecs, name)(data, **keywords)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


for _syntax in _DECODERS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
