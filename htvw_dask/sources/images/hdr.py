"""Show a picture in PQ or HLG as sRGB, after ITU-R BT.2100 and BT.2408."""

import re

import numpy as np
from PIL import Image

from htvw_dask.methods.arrays import Array

#: Their numbers in ITU-T H.273.
PQ, HLG, BT_2020, P3 = 16, 18, 9, 12
#: Of diffuse white, in cd/m². Highlights are compressed from the knee on, which is a share of it.
WHITE, KNEE = 203, 0.75
_TO_SRGB = {
    BT_2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}


def coding_of(image: Image.Image, data: bytes) -> tuple[int, int]:
    """Give a HEIF or AVIF file's primaries and transfer function, or zeros."""
    if image.format == "AVIF" and len(boxes := re.findall(rb"(?s)colr(nclx\0.\0.|prof)", data[:4096])) == 1:
        return (boxes[0][5], boxes[0][7]) if boxes[0] != b"prof" else (0, 0)
    coding = image.info.get("nclx_profile") or {}
    return coding.get("color_primaries", 0), coding.get("transfer_characteristics", 0)


def _luminance(signal: Array, transfer: int) -> Array:
    """In cd/m². HLG is shown on a display of 1000."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return np.asarray(
            10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        )
    scene = np.where(
        signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return np.asarray(1000 * scene * (scene @ [0.2627, 0.6780, 0.0593])[..., None] ** 0.2)


def tone_mapped(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    if transfer not in (PQ, HLG):
        return image
    linear = _luminance(np.asarray(image.convert("RGB"), np.float32) / 255, transfer) / WHITE
    linear = (linear @ np.transpose(_TO_SRGB.get(primaries, np.eye(3)))).clip(0)
    if (peak := np.quantile(linear, 0.999)) > 1:  # Reinhard's curve, which takes the peak to 1
        over, top = (linear - KNEE).clip(0) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
        linear = linear.clip(max=KNEE) + (1 - KNEE) * over * (1 + over / top**2) / (1 + over)
    coded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.rint(255 * coded.clip(0, 1)).astype(np.uint8))
