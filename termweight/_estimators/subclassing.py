"""Detect and call the methods that a user's subclass overrides."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from termweight._estimators.callbacks import remove_callback_state
from termweight._utils.types import (
    AnalyzerOptions,
    ArrayLike,
    MatrixLike,
    RawDocuments,
    SparseMatrix,
    Term,
)

if TYPE_CHECKING:
    from termweight._estimators.vectorizer import TermWeightVectorizer

#: The methods that `CountVectorizer.build_analyzer` calls, except ``decode``.
ANALYZER_STEPS = "build_preprocessor", "build_tokenizer", "get_stop_words"
#: All the methods that determine the terms of a `CountVectorizer`.
ANALYZER_METHODS = "build_analyzer", "decode", *ANALYZER_STEPS


def find_overrides(estimator: object, base: type, names: Iterable[str]) -> list[str]:
    """Return those method `names` of `base` that the class of `estimator` overrides."""
    cls = type(estimator)
    if cls is base:
        return []
    return [name for name in names if getattr(cls, name) is not getattr(base, name)]


def requires_separate_transform(estimator: object, base: type) -> bool:
    """Return whether the single pass of ``base.fit_transform`` would skip an override.

    A subclass that also overrides ``fit_transform`` applies its own logic to the result
    of ``super().fit_transform``, which must therefore not apply it too.
    """
    overrides = find_overrides(estimator, base, ("fit", "transform", "fit_transform"))
    return bool(overrides) and "fit_transform" not in overrides


def fit_then_transform(
    estimator: BaseEstimator,
    X: MatrixLike | RawDocuments,
    y: MatrixLike | None,
    sample_weight: ArrayLike | None,
) -> SparseMatrix:
    """Call ``fit`` and ``transform``. An override need not accept `sample_weight`."""
    if sample_weight is None:
        estimator.fit(X, y)
    else:
        estimator.fit(X, y, sample_weight=sample_weight)
    return estimator.transform(X)


def check_analyzer_overrides(
    class_name: str, overrides: list[str], analyzer: str | Callable
) -> None:
    """Raise ValueError if one of the `overrides` would have no effect."""
    if "decode" in overrides:
        raise ValueError(
            f"{class_name} overrides decode, which TermWeightVectorizer does not call. "
            "Decode the documents first, or override build_preprocessor instead."
        )
    if "build_analyzer" in overrides or analyzer == "word":
        return
    for name in overrides:
        if callable(analyzer) or name != "build_preprocessor":
            raise ValueError(
                f"{class_name} overrides {name}, which analyzer={analyzer!r} does not "
                "call. Use analyzer='word', or override build_analyzer instead."
            )


class SubclassAnalyzer:
    """A callable ``analyzer`` that runs the ``build_analyzer`` of a subclass.

    That method usually returns a closure, which cannot be pickled. It is therefore
    called on first use, and again after unpickling, as on a Dask worker.
    """

    def __init__(
        self, vectorizer: TermWeightVectorizer, options: AnalyzerOptions
    ) -> None:
        self._vectorizer = vectorizer
        self._options = options

    @cached_property
    def _analyze_document(self) -> Callable[[object], Iterable[Term]]:
        # Call build_analyzer on a copy whose inherited methods use these options.
        vectorizer = object.__new__(type(self._vectorizer))
        vectorizer.__dict__ = remove_callback_state(vars(self._vectorizer))
        vectorizer._fitted_state = None
        vectorizer._forced_options = self._options
        vectorizer.input = self._options["input"]
        return vectorizer.build_analyzer()

    def __call__(self, document: object) -> Iterable[Term]:
        return self._analyze_document(document)

    def __repr__(self) -> str:
        return f"{type(self._vectorizer).__name__}.build_analyzer()"

    def __reduce__(self) -> tuple[type, tuple]:
        return SubclassAnalyzer, (self._vectorizer, self._options)


def delegate_analysis(
    vectorizer: TermWeightVectorizer, options: AnalyzerOptions
) -> AnalyzerOptions:
    """Return `options` under which `vectorizer` analyzes each decoded document."""
    return options | {
        "analyzer": SubclassAnalyzer(vectorizer, options | {"input": "content"}),
        "ngram_range": (1, 1),
        "normalize": False,
        "preprocessor": None,
        "stop_words": None,
        "strip_accents": None,
        "token_pattern": None,
        "tokenizer": None,
    }
