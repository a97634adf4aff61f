"""An estimator's parameters are settings of the job, and are checked by the same rules."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from htvw_dask.errors import InputError
from htvw_dask.runtime.settings.loading import load_settings
from htvw_dask.runtime.settings.schema import Settings


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)


def as_settings(parameters: Mapping[str, Any], section: str, shared: tuple[str, ...] = ()) -> Settings:
    """Settings with the parameters under `section`, but for the `shared` ones, which stand at the top."""
    given = dict(parameters)
    state = given.pop("random_state")
    seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31)
    overrides = {name if name in shared else f"{section}.{name}": value for name, value in given.items()}
    # A grid hands over NumPy's numbers, which the settings' strict integers would refuse.
    overrides = json.loads(json.dumps(overrides | {"seed": seed}, default=_plain))
    try:
        return load_settings({"features": {"words": {}}}, overrides)
    except InputError as error:
        raise InputError(str(error).replace(f"{section}.", "")) from None
