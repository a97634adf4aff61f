"""What earlier formats did otherwise: their settings, fingerprints and checksums.

| format | release | differences from the next |
|---|---|---|
| 1 | 0.1 | decoder 1; no index in the store; no checksum in model.json |
| 2 | 0.2 | the index of index/upgrade.py; other fingerprints; a CRC-32 for each array in its record |

Nothing is rewritten, so a read-only model opens too. A store keeps its fingerprints and decoder until
a refit.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from htvw_dask.methods.arrays import Array

#: Of the run folder and the model. A later release reads every earlier format.
FORMAT_VERSION = 3
#: So began the reasons that format 1 stored for some pictures that can now be read.
OUTDATED_REASON = "the picture is truncated or damaged ("
#: By their class, the settings that counted in a fingerprint even at their defaults.
_ALWAYS_COUNTED = {
    "Images": "size enlarge max_megapixels",
    "Sample": "photos descriptors",
    "Descriptor": "type sampling bins step root colour mirror",
    "TopologySettings": "order angle ratio cap edges",
    "Words": "kind descriptor encoder words pca position neighbours topology pooling pyramid power top",
}
_REMOVED_SETTINGS = {"images": "version", "resources": "descriptors"}


def counted_settings(section: BaseModel) -> dict[str, Any]:
    """Return what stands for a section in the fingerprints of formats 1 and 2."""
    counted = _ALWAYS_COUNTED.get(type(section).__name__, "").split()
    fields = type(section).model_fields
    return {name: value for name, value in section if name in counted or value != fields[name].default}


def current_settings(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the settings that no longer exist from stored ones."""
    return {
        name: {key: value for key, value in section.items() if key != _REMOVED_SETTINGS[name]}
        if name in _REMOVED_SETTINGS and isinstance(section, Mapping)
        else section
        for name, section in tree.items()
    }


def decoder_of(description: Mapping[str, Any]) -> int:
    """Read from run.json or model.json with which decoder its photos were described."""
    return int(description.get("decoder") or description["settings"]["images"].get("version", 1))


def has_checksum(array: Array, recorded: object) -> bool:
    """Verify an array of format 1 or 2."""
    if not isinstance(recorded, int):
        return False
    return recorded == zlib.crc32(
        array.reshape(-1).view(np.uint8).data if array.size else str(array.shape).encode()
    )
