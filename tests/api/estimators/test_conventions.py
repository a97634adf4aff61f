"""scikit-learn's own checks."""

import subprocess
import sys

import pytest
from sklearn.utils import estimator_checks

from htvw_dask import ConceptClassifier, GraphEigenmaps, VisualWords


@pytest.mark.filterwarnings("ignore:a graph of")
@estimator_checks.parametrize_with_checks([GraphEigenmaps(), ConceptClassifier()])
def test_vector_estimators_pass_every_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_transformers_unfitted,
    ],
)
def test_the_encoder_passes_the_checks_that_need_no_table_of_numbers(check):
    check("VisualWords", VisualWords())


def test_the_package_imports_them_only_when_asked():
    code = "import sys, htvw_dask; assert not {'sklearn', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
