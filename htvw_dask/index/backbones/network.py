"""One exact pretrained model, and the runtime that loads it, once a process."""

import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from htvw_dask.errors import HtvwError, InputError
from htvw_dask.index.backbones import model_files
from htvw_dask.index.backbones.architectures import built_in
from htvw_dask.methods.arrays import Array
from htvw_dask.runtime.execution.tasks import LackingError, Runner
from htvw_dask.runtime.settings.pretrained import Pretrained

_LOADING = threading.Lock()


class Backend(Hashable, Protocol):
    """What onnx_model.py and torch_model.py provide."""

    @property
    def computed_with(self) -> str:
        """The device, the arithmetic and the runtime."""

    def prepare(self, rgb: Array, **options: Any) -> Array: ...

    def forward(self, pixels: Sequence[Array]) -> tuple[Array, Array | None]: ...

    def read(self, texts: Sequence[str]) -> Array: ...


class Network(Pretrained):
    """One exact model: `model` is a name with its commit as `revision`, or an absolute path."""

    checksum: str
    #: What it makes of a photo. These are 0 until a worker has tried it.
    n_dims: int = 0
    n_patches: int = 0
    side: int = 0

    @property
    def identity_of_tokens(self) -> tuple[object, ...]:
        """For fingerprints. The same files give the same tokens, wherever they lie."""
        return self.checksum, self.precision, *([self.grid] if self.grid else [])

    def __str__(self) -> str:
        revision = f"revision {self.revision[:12]}, " if self.revision else ""
        return f"{self.model} ({revision}checksum {self.checksum[:12]})"


#: The shape of the default model, for estimates.
TYPICAL = Network(checksum="", n_dims=384, n_patches=256, side=224)
#: The model of each feature that reads one, by the feature's name.
Networks = Mapping[str, Network]


def folder_of(network: Pretrained) -> Path:
    return model_files.find(network.model, network.revision)[0]


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def check_runnable(folder: Path, wanted: Pretrained) -> None:
    if not _has_torch() and (wanted.precision == "bfloat16" or not built_in(folder, wanted.grid)):
        what = "bfloat16" if wanted.precision == "bfloat16" else "a model that is neither DINOv2 nor SigLIP"
        raise InputError(
            f"{wanted.model}: {what} needs torch and transformers; in the checkout, run: make install-deep"
        )


def pin(wanted: Pretrained) -> Network:
    """Download the model if need be, without loading it. Raises InputError."""
    folder, name, revision = model_files.find(wanted.model, wanted.revision)
    check_runnable(folder, wanted)
    found = {"model": name, "revision": revision, "checksum": model_files.checksum_of(folder)}
    return Network(**wanted.model_dump(include={"precision", "grid"}), **found)


def find_again(networks: Networks, moved: Sequence[str]) -> Networks:
    """Find each model where it was, or among the names and folders that some have `moved` to."""
    places = {found.checksum: found for found in (pin(Pretrained(model=model)) for model in moved)}
    wanted = {network.checksum: network for network in networks.values()}
    unused = [found for checksum, found in places.items() if checksum not in wanted]
    for checksum, network in wanted.items():
        found = unused[0] if unused else places.get(checksum) or pin(network)
        if found.checksum != checksum:
            raise InputError(
                f"the run was made with {network}, and cannot use another model, {found}; "
                "name the run's model with --pretrained, or run `htvw run` again"
            )
        places[checksum] = found
    return {
        name: network.model_copy(update=places[network.checksum].model_dump(include={"model", "revision"}))
        for name, network in networks.items()
    }


def _has_accelerator() -> bool:
    """torch takes seconds to import, which its builds for the processor alone are spared."""
    if not _has_torch() or version("torch").endswith("+cpu"):
        return False
    from htvw_dask.index.backbones.torch_model import best_device

    return best_device().type != "cpu"


def open_backend(folder: Path, wanted: Pretrained) -> Backend:
    kind = built_in(folder, wanted.grid)
    if kind and wanted.precision != "bfloat16" and not _has_accelerator():
        from htvw_dask.index.backbones.onnx_model import OnnxModel

        return OnnxModel(folder, kind, int8=wanted.precision == "int8")
    from htvw_dask.index.backbones.torch_model import TorchModel

    return TorchModel(str(folder), wanted.precision, kind if wanted.grid else None)


def _local_folder(network: Network) -> Path:
    """A worker that has no other way to a model asks the client for it."""
    delivered = model_files.cache_folder("models", network.checksum)
    if model_files.checksum_of(delivered) == network.checksum:
        return delivered
    try:
        folder = folder_of(network)
    except model_files.UnavailableError as error:
        raise LackingError(str(error), network.checksum, str(delivered)) from error
    if model_files.checksum_of(folder) != network.checksum:
        raise InputError(f"the job uses {network}, and this worker finds another model, {pin(network)}")
    return folder


@contextmanager
def blaming(network: Network, what: str) -> Iterator[None]:
    """The runtimes raise many types."""
    try:
        yield
    except (MemoryError, HtvwError):
        raise
    except Exception as error:
        cause = model_files.first_line(error)
        if "trust_remote_code" in str(error):
            cause = "it brings code of its own, which htvw never runs"
        raise InputError(f"the model {network.model} {what}: {cause}") from error


@lru_cache(maxsize=4)
def _load(network: Network) -> Backend:
    check_runnable(folder := _local_folder(network), network)
    with blaming(network, "cannot be loaded"):
        return open_backend(folder, network)


def load(network: Network) -> Backend:
    with _LOADING:
        return _load(network.model_copy(update={"n_dims": 0, "n_patches": 0, "side": 0}))


def offer(runner: Runner, networks: Iterable[Network]) -> None:
    """Let the workers have the models' files from this process."""
    for network in networks:
        runner.offered[network.checksum] = model_files.files_in(folder_of(network))
