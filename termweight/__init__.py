"""Term selection for small, fast text classifiers that explain themselves.

Each public name is imported on first use, so that `CompactClassifier` and `explain`
load neither scikit-learn nor scipy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from termweight._persistence import _restore as _restore

if TYPE_CHECKING:
    from termweight._count.counting import count_terms
    from termweight._count.counts import TermCounts
    from termweight._estimators.selector import TermWeightSelector
    from termweight._estimators.selector_cv import TermWeightSelectorCV
    from termweight._estimators.text_pipeline import make_text_pipeline
    from termweight._estimators.transformer import TermWeightTransformer
    from termweight._estimators.vectorizer import TermWeightVectorizer
    from termweight._inference.classifier import CompactClassifier
    from termweight._models.compact import compact_pipeline
    from termweight._models.onnx.export import to_onnx
    from termweight._models.pruning.prune import prune_pipeline
    from termweight._report.explain import Explanation, explain
    from termweight._report.keyness import keyness
    from termweight._report.report import KeynessReport, TermReport
    from termweight._report.top_terms import top_terms
    from termweight._score.contingency import ContingencyTable
    from termweight._score.decorator import metric
    from termweight._score.formulas import (
        accuracy,
        accuracy_ratio,
        bns,
        chi2,
        cmfs,
        cmfs_chi,
        count_chi2,
        dfs,
        document_frequency,
        expected_cross_entropy,
        f1,
        fisher_exact,
        gain_ratio,
        gini,
        ichi,
        information_gain,
        log_count_ratio,
        log_likelihood,
        log_odds_ratio,
        ngl,
        odds_numerator,
        odds_ratio,
        pmi,
        probability_ratio,
        relevance_frequency,
        wchi,
        weighted_log_odds,
    )
    from termweight._score.registry import get_metric_names

__version__ = "0.4.0"

__all__ = [
    "CompactClassifier",
    "ContingencyTable",
    "Explanation",
    "KeynessReport",
    "TermCounts",
    "TermReport",
    "TermWeightSelector",
    "TermWeightSelectorCV",
    "TermWeightTransformer",
    "TermWeightVectorizer",
    "accuracy",
    "accuracy_ratio",
    "bns",
    "chi2",
    "cmfs",
    "cmfs_chi",
    "compact_pipeline",
    "count_chi2",
    "count_terms",
    "dfs",
    "document_frequency",
    "expected_cross_entropy",
    "explain",
    "f1",
    "fisher_exact",
    "gain_ratio",
    "get_metric_names",
    "gini",
    "ichi",
    "information_gain",
    "keyness",
    "log_count_ratio",
    "log_likelihood",
    "log_odds_ratio",
    "make_text_pipeline",
    "metric",
    "ngl",
    "odds_numerator",
    "odds_ratio",
    "pmi",
    "probability_ratio",
    "prune_pipeline",
    "relevance_frequency",
    "to_onnx",
    "top_terms",
    "wchi",
    "weighted_log_odds",
]

#: The module of each public name that is not a metric.
_MODULE_BY_NAME = {
    "CompactClassifier": "_inference.classifier",
    "ContingencyTable": "_score.contingency",
    "Explanation": "_report.explain",
    "KeynessReport": "_report.report",
    "TermCounts": "_count.counts",
    "TermReport": "_report.report",
    "TermWeightSelector": "_estimators.selector",
    "TermWeightSelectorCV": "_estimators.selector_cv",
    "TermWeightTransformer": "_estimators.transformer",
    "TermWeightVectorizer": "_estimators.vectorizer",
    "compact_pipeline": "_models.compact",
    "count_terms": "_count.counting",
    "explain": "_report.explain",
    "get_metric_names": "_score.registry",
    "keyness": "_report.keyness",
    "make_text_pipeline": "_estimators.text_pipeline",
    "metric": "_score.decorator",
    "prune_pipeline": "_models.pruning.prune",
    "to_onnx": "_models.onnx.export",
    "top_terms": "_report.top_terms",
}
_METRICS_MODULE = "_score.formulas"
#: The dependencies that an installation for prediction alone omits.
_TRAINING_PACKAGES = ("sklearn", "scipy", "joblib", "narwhals")


if not TYPE_CHECKING:  # or a type checker would accept any attribute

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'termweight' has no attribute {name!r}")
        module_name = _MODULE_BY_NAME.get(name, _METRICS_MODULE)
        try:
            module = import_module(f"termweight.{module_name}")
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] not in _TRAINING_PACKAGES:
                raise
            raise ImportError(
                f"termweight.{name} needs scikit-learn and its dependencies ({error}). "
                "Run: pip install scikit-learn. CompactClassifier and explain need "
                "only numpy.",
                name=error.name,
            ) from error
        globals()[name] = getattr(module, name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
