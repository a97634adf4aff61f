"""htvw learns your own concepts from labelled photos and annotates the rest.

The names in `__all__` are the public interface. Every module below this one is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from htvw_dask.errors import HtvwError, InputError

if TYPE_CHECKING:
    from htvw_dask.commands.evaluation import evaluate
    from htvw_dask.commands.exporting import export
    from htvw_dask.commands.pipeline import run
    from htvw_dask.commands.prediction import predict
    from htvw_dask.commands.reviewing import open_run
    from htvw_dask.commands.searching import search
    from htvw_dask.commands.serving import load_model
    from htvw_dask.commands.similarity import similar
    from htvw_dask.estimators.classifier import ConceptClassifier
    from htvw_dask.estimators.eigenmaps import GraphEigenmaps
    from htvw_dask.estimators.words import VisualWords
    from htvw_dask.model.result import Result

__version__ = "0.3.0"
__all__ = [
    "ConceptClassifier",
    "GraphEigenmaps",
    "HtvwError",
    "InputError",
    "Result",
    "VisualWords",
    "__version__",
    "evaluate",
    "export",
    "load_model",
    "open_run",
    "predict",
    "run",
    "search",
    "similar",
]

_MODULES = {
    "ConceptClassifier": "estimators.classifier",
    "GraphEigenmaps": "estimators.eigenmaps",
    "VisualWords": "estimators.words",
    "Result": "model.result",
    "evaluate": "commands.evaluation",
    "predict": "commands.prediction",
    "open_run": "commands.reviewing",
    "load_model": "commands.serving",
    "run": "commands.pipeline",
    "export": "commands.exporting",
    "search": "commands.searching",
    "similar": "commands.similarity",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy or Dask."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
