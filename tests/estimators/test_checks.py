"""Run scikit-learn's estimator checks on every estimator."""

import pytest
from sklearn.feature_selection import f_classif
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import termweight as tw

from support.datasets import METRICS, STRATEGIES

# The checks use dense data without zeros, and some of it is constant.
pytestmark = pytest.mark.filterwarnings(
    "ignore:X has no zeros",
    "ignore:The least populated class",
    "ignore:The number of unique classes",
    "ignore:Can't check dok sparse matrix",
)

CORE_ESTIMATORS = [
    *(tw.TermWeightSelector(k=2, strategy=strategy) for strategy in STRATEGIES),
    tw.TermWeightSelectorCV(param_grid={"k": [1, 2]}, cv=2),
    tw.TermWeightTransformer(),
]
METRIC_SELECTORS = [tw.TermWeightSelector(name, k=2) for name in METRICS]


@parametrize_with_checks([*CORE_ESTIMATORS, *METRIC_SELECTORS, tw.TermWeightSelector()])
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")  # f_classif warns of constant features
def test_selector_generic_score_func_passes_unweighted_sklearn_checks():
    results = estimator_checks.check_estimator(
        tw.TermWeightSelector(f_classif, k=2), on_fail=None
    )
    failed_checks = [
        result["check_name"] for result in results if result["status"] == "failed"
    ]
    # f_classif takes no weights, so the selector raises on sample_weight.
    assert [name for name in failed_checks if "sample_weight" not in name] == []


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", CORE_ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_estimator_passes_feature_name_and_set_output_check(estimator, check):
    if "_output_" in check and not hasattr(estimator, "set_output"):
        pytest.skip("its output is always sparse, as TfidfTransformer's is")
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
