"""Any Hugging Face vision model, on this process's best device. No other file imports torch."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
import transformers
from PIL import Image

from htvw_dask.index.backbones.architectures import BuiltIn
from htvw_dask.methods.arrays import Array

#: Nothing from the model's folder is run, be it Python or a pickle.
_DATA_ONLY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
#: transformers would fetch compiled kernels from the Hub, of its own accord or as config.json asks.
_NO_KERNELS: dict[str, Any] = {
    "use_kernels": False,
    "attn_implementation": None,
    "experts_implementation": None,
}
#: Quantisers fetch kernels too, and weights under another name would escape the checksum.
_REFUSED = "quantization_config", "transformers_weights"


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Where it is emulated, bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class TorchModel:
    def __init__(self, folder: str, precision: str, whole: BuiltIn | None) -> None:
        """`whole` prepares the photos in place of the model's processor. torch takes int8 for `auto`."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device, self._whole = best_device(), whole
        narrow = precision == "bfloat16" or (precision != "float32" and _has_fast_bfloat16(device))
        self.computed_with = f"{device.type}, {'bfloat16' if narrow else 'float32'}, torch"
        self._options = {"interpolate_pos_encoding": True} if whole and whole.name == "siglip" else {}
        config = transformers.AutoConfig.from_pretrained(folder, **_DATA_ONLY)
        if refused := [key for key in _REFUSED if getattr(config, key, None)]:
            raise ValueError(f"its config.json sets {refused[0]}, which htvw does not support")
        self._load = partial(
            transformers.AutoModel.from_pretrained,
            folder,
            config=config,
            dtype=torch.bfloat16 if narrow else torch.float32,
            use_safetensors=True,
            **_DATA_ONLY,
            **_NO_KERNELS,
        )
        self._folder, (model, loaded) = folder, self._load(output_loading_info=True)
        untrained = sorted(loaded["missing_keys"])
        if needed := [key for key in untrained if "pooler" not in key]:
            raise ValueError(f"its weights lack {needed[0]}")
        self._has_pooler = not untrained
        self._model = getattr(model, "vision_model", model).to(device).eval()
        self._placement = {"device": device, "dtype": model.dtype}
        # Pillow's resizing gives the same pixels whether or not torchvision is installed.
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **_DATA_ONLY)

    def prepare(self, rgb: Array, **options: Any) -> Array:
        """The model's own preprocessing: uint8 (height, width, 3) to (3, its height, its width)."""
        if self._whole:
            return self._whole.prepare(rgb, **options)
        prepared = self._processor(images=[Image.fromarray(rgb)], return_tensors="np", **options)
        pixels: Array = prepared["pixel_values"][0]
        return pixels

    def forward(self, pixels: Sequence[Array]) -> tuple[Array, Array | None]:
        """The last hidden state, and the model's own summary of each photo if it has one, as float32."""
        with torch.inference_mode():
            batch = torch.stack([torch.from_numpy(picture) for picture in pixels]).to(**self._placement)
            output = self._model(pixel_values=batch, **self._options)
            pooled = output.get("pooler_output") if self._has_pooler else None
            return _array(output.last_hidden_state), None if pooled is None else _array(pooled.flatten(1))

    @cached_property
    def _reader(self) -> tuple[Any, Any]:
        """Load the half that reads words, which most workers never need."""
        model = self._load()
        if not hasattr(model, "text_model") or hasattr(model, "visual_projection"):
            raise ValueError("htvw compares words with pictures only in models of SigLIP's kind")
        return transformers.AutoTokenizer.from_pretrained(self._folder, **_DATA_ONLY), model.text_model.eval()

    def read(self, texts: Sequence[str]) -> Array:
        """Give each text a vector that compares with a photo's summary. SigLIP learned padded lower case."""
        tokenizer, model = self._reader
        options = {"padding": "max_length", "max_length": model.config.max_position_embeddings}
        tokens = tokenizer([text.lower() for text in texts], truncation=True, return_tensors="pt", **options)
        with torch.inference_mode():
            return _array(model(input_ids=tokens["input_ids"]).pooler_output)


def _array(tensor: torch.Tensor) -> Array:
    values: Array = tensor.float().cpu().numpy()
    return values
