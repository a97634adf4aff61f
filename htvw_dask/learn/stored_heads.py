"""A head as a stored object, which is also its form in a saved model."""

from dataclasses import asdict

from htvw_dask.methods.learning.inputs import Term
from htvw_dask.methods.learning.scorer import HeldOutValues, LinearClassifiers, SameClassClassifiers, Scorer
from htvw_dask.methods.solvers.same_class import SameClassSpec
from htvw_dask.runtime.storage import store

_CALIBRATION = "mixing", "sigmoids", "thresholds", "precision_cuts"
_CHOICES = "c", "stacked", "methods", "feature_weights", "graph_choices"


def write_head(url: str, head: Scorer) -> None:
    arrays = {name: array for name in _CALIBRATION if (array := getattr(head, name)) is not None}
    meta = {**head.chosen, "terms": (classifiers := head.classifiers).terms}
    if isinstance(classifiers, LinearClassifiers):
        arrays |= {"weights": classifiers.weights, "intercepts": classifiers.intercepts}
        arrays |= classifiers.held_out._asdict() if classifiers.held_out else {}
        meta |= {"kind": "svm", "scaling": classifiers.scaling}
    else:
        parts = {f"part{number}_": group for number, group in enumerate(classifiers.groups)}
        arrays |= {prefix + name: array for prefix, group in parts.items() for name, array in group.items()}
        meta |= {"kind": "same-class", "same_class": asdict(classifiers.spec), "parts": list(parts)}
    store.write(url, arrays, meta)


def read_head(url: str) -> Scorer:
    arrays, meta = store.read(url), store.read_meta(url)
    terms = [Term(*term) for term in meta["terms"]]
    classifiers: LinearClassifiers | SameClassClassifiers
    if meta["kind"] == "svm":
        held_out = (
            HeldOutValues(*(arrays[name] for name in HeldOutValues._fields)) if "probes" in arrays else None
        )
        classifiers = LinearClassifiers(
            terms, meta["scaling"], arrays["weights"], arrays["intercepts"], held_out
        )
    else:
        groups = [
            {n.removeprefix(part): a for n, a in arrays.items() if n.startswith(part)}
            for part in meta["parts"]
        ]
        classifiers = SameClassClassifiers(terms, SameClassSpec(**meta["same_class"]), groups)
    chosen = {key: meta[key] for key in _CHOICES if key in meta}
    return Scorer(
        classifiers, **{name: arrays[name] for name in _CALIBRATION if name in arrays}, chosen=chosen
    )
