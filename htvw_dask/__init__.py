"""htvw learns your own concepts from labelled photos and annotates the rest.

The names in `__all__` are the public interface. Every module below this one is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from htvw_dask.errors import HtvwError, InputError

if TYPE_CHECKING:
    from htvw_dask.api.counting import count
    from htvw_dask.api.estimators.classifier import ConceptClassifier
    from htvw_dask.api.estimators.eigenmaps import GraphEigenmaps
    from htvw_dask.api.estimators.visual_words import VisualWords
    from htvw_dask.api.evaluation import evaluate
    from htvw_dask.api.exporting import export
    from htvw_dask.api.prediction import predict
    from htvw_dask.api.reviewing import open_run
    from htvw_dask.api.running import run
    from htvw_dask.api.searching import search
    from htvw_dask.api.serving import load_model
    from htvw_dask.api.similarity import similar
    from htvw_dask.publish.result import Result

__version__ = "0.3.0"
__all__ = [
    "ConceptClassifier",
    "GraphEigenmaps",
    "HtvwError",
    "InputError",
    "Result",
    "VisualWords",
    "__version__",
    "count",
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
    "ConceptClassifier": "api.estimators.classifier",
    "GraphEigenmaps": "api.estimators.eigenmaps",
    "VisualWords": "api.estimators.visual_words",
    "Result": "publish.result",
    "count": "api.counting",
    "evaluate": "api.evaluation",
    "predict": "api.prediction",
    "open_run": "api.reviewing",
    "load_model": "api.serving",
    "run": "api.running",
    "export": "api.exporting",
    "search": "api.searching",
    "similar": "api.similarity",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy or Dask."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
