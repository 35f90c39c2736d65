"""Build fitted scikit-learn equivalents of termweight steps and of pruned vectorizers.

The selection is stored as fitted state, never as a parameter, so that `clone` discards
it. Otherwise cross-validating a pruned model would leak the labels.
"""

from collections import Counter
from copy import copy

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, SelectorMixin, chi2
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, normalize
from sklearn.utils.validation import check_is_fitted, column_or_1d

from termweight._estimators.transformer import TermWeightTransformer
from termweight._estimators.vectorizer import TermWeightVectorizer, get_fitted_analyzer
from termweight._inference.text.normalization import can_skip_normalization
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._models.pruning.errors import PruningError
from termweight._models.traversal import ANALYSIS_METHODS
from termweight._text.options import create_equivalent_vectorizer
from termweight._utils.arrays import Array
from termweight._utils.overrides import find_overridden_method
from termweight._utils.sparse import use_sparse_arrays

#: The number of terms on which an overridden analyzer is compared after pruning.
_N_PROBE_TERMS = 1000
#: The term frequencies of the document on which tf-idf weighting is checked.
_PROBE_COUNTS = 3, 1, 2


def to_count_vectorizer(
    vectorizer: TermWeightVectorizer, *, accept_2d: bool
) -> CountVectorizer | Pipeline:
    """Convert a fitted `vectorizer` to a `CountVectorizer` of the same vocabulary.

    With `accept_2d`, return a pipeline that also accepts input of shape (n, 1).
    """
    analyzer = get_fitted_analyzer(vectorizer)
    count_vectorizer = create_equivalent_vectorizer(analyzer)
    if analyzer.options["normalize"] and can_skip_normalization(
        analyzer.options, vectorizer.vocabulary_
    ):
        # The normalizer is a functools.partial, which skops users would have to trust.
        count_vectorizer.strip_accents = None
    count_vectorizer.vocabulary_ = vectorizer.vocabulary_
    count_vectorizer.fixed_vocabulary_ = False
    _remove_unused_stop_words(count_vectorizer)
    if not accept_2d:
        return count_vectorizer
    column_extractor = FunctionTransformer(
        column_or_1d,  # Raises ValueError if X has several columns.
        kw_args={"dtype": "object", "input_name": "X"},
        feature_names_out="one-to-one",
    )
    column_extractor.n_features_in_ = 1
    return make_pipeline(column_extractor, count_vectorizer)


def is_column_extractor(step: BaseEstimator) -> bool:
    """Return whether `step` is what `to_count_vectorizer` prepends for 2-D input."""
    # Models pruned by termweight 0.3 have np.ravel.
    return type(step) is FunctionTransformer and step.func in (column_or_1d, np.ravel)


def to_select_k_best(selector: SelectorMixin, support_mask: Array) -> SelectKBest:
    """Build a replacement for `selector` that selects the columns of `support_mask`."""
    select_k_best = SelectKBest(chi2, k=int(support_mask.sum()))
    select_k_best.scores_ = support_mask.astype(np.float64)
    select_k_best.pvalues_ = None
    vars(select_k_best).update(get_output_config(selector))
    _set_input_features(select_k_best, selector, n_features=len(support_mask))
    return select_k_best


def get_output_config(selector: SelectorMixin) -> dict[str, object]:
    """Return the attributes in which ``set_output`` configured data frame output.

    The result is empty if `selector` has the default output. The attribute names are
    private to scikit-learn, so they are found by calling ``set_output``.
    """
    defaults = vars(SelectKBest().set_output(transform="default"))
    config_names = defaults.keys() - vars(SelectKBest()).keys()
    return {
        name: value
        for name, value in vars(selector).items()
        if name in config_names and value != defaults[name]
    }


def to_tfidf_transformer(
    transformer: TermWeightTransformer,
) -> TfidfTransformer | Pipeline:
    """Convert a fitted `transformer` to a `TfidfTransformer` with the same weights.

    For ``tf="log"``, the two are equivalent only on integer counts.
    """
    check_is_fitted(transformer)
    tfidf = TfidfTransformer(
        norm=transformer.norm, sublinear_tf=transformer.tf == "log"
    )
    tfidf.idf_ = transformer.weights_
    n_features = len(tfidf.idf_)
    if transformer.tf != "binary":
        _set_input_features(tfidf, transformer, n_features=n_features)
        return tfidf
    tfidf.n_features_in_ = n_features
    binarizer = Binarizer()
    _set_input_features(binarizer, transformer, n_features=n_features)
    return make_pipeline(binarizer, tfidf)


def _set_input_features(
    replacement: BaseEstimator, original: BaseEstimator, *, n_features: int
) -> None:
    """Set ``n_features_in_``, and the `original`'s feature names if they still fit."""
    replacement.n_features_in_ = n_features
    if len(getattr(original, "feature_names_in_", ())) == n_features:
        replacement.feature_names_in_ = original.feature_names_in_


def restrict_vectorizer(
    vectorizer: CountVectorizer, support_mask: Array, *, is_renormalized: bool
) -> CountVectorizer:
    """Return a copy of `vectorizer` that outputs only the columns of `support_mask`.

    `is_renormalized` is whether a later step scales the selected rows to unit norm,
    which cancels the ``norm`` of a `TfidfVectorizer`.
    """
    terms = get_vocabulary_terms(vectorizer.vocabulary_)[support_mask]
    pruned = copy(vectorizer)
    if isinstance(vectorizer, TfidfVectorizer):
        check_tfidf_weighting(vectorizer)
        if vectorizer.norm and not is_renormalized:
            raise PruningError(
                "TfidfVectorizer normalizes each row over all its terms (norm="
                f"{vectorizer.norm!r}), so dropping terms would change the "
                "predictions. Fit this instead: make_pipeline(CountVectorizer(), "
                "selector, TfidfTransformer(), classifier). Or put a Normalizer after "
                "the selector."
            )
        vars(pruned).update(_build_tfidf_state(vectorizer, support_mask))
        pruned.norm = None
    pruned.vocabulary_ = dict(zip(terms, range(len(terms)), strict=True))
    # Passing the selected terms as ``vocabulary`` would leak the labels into a refit.
    pruned.vocabulary = None
    pruned.fixed_vocabulary_ = False
    method_name = find_overridden_method(vectorizer, ANALYSIS_METHODS)
    if method_name:
        _check_same_analysis(vectorizer, pruned, method_name)
    else:
        _remove_unused_stop_words(pruned)
    return pruned


def _build_tfidf_state(
    vectorizer: TfidfVectorizer, support_mask: Array
) -> dict[str, object]:
    """Build the fitted attributes of `vectorizer` for `support_mask` and ``norm=None``.

    Some are private to scikit-learn, so they are taken from a fitted template.
    """
    template = TfidfVectorizer(
        analyzer=list,
        norm=None,
        use_idf=vectorizer.use_idf,
        smooth_idf=vectorizer.smooth_idf,
        sublinear_tf=vectorizer.sublinear_tf,
    )
    with use_sparse_arrays():
        template.fit([range(np.count_nonzero(support_mask))])
    if vectorizer.use_idf:
        template.idf_ = vectorizer.idf_[support_mask]
    params = template.get_params()
    return {name: value for name, value in vars(template).items() if name not in params}


def _remove_unused_stop_words(vectorizer: CountVectorizer) -> None:
    """Remove the words of a ``stop_words`` list that cannot change any count."""
    if vectorizer.stop_words is None or isinstance(vectorizer.stop_words, str):
        return
    if vectorizer.analyzer != "word":
        vectorizer.stop_words = None
        return
    terms = vectorizer.vocabulary_
    if vectorizer.ngram_range[1] > 1 and any(" " in term for term in terms):
        return  # An n-gram spans the stop words between its tokens.
    vectorizer.stop_words = sorted(terms.keys() & set(vectorizer.stop_words)) or None


def _check_same_analysis(
    original: CountVectorizer, pruned: CountVectorizer, method_name: str
) -> None:
    """Raise `PruningError` if the override `method_name` reads the vocabulary."""
    if original.input != "content":
        return
    dropped_terms = [
        term for term in original.vocabulary_ if term not in pruned.vocabulary_
    ]
    stride = len(dropped_terms) // _N_PROBE_TERMS + 1
    document = " ".join(map(str, dropped_terms[::stride]))
    try:
        expected_terms = list(original.build_analyzer()(document))
    except Exception:  # The subclass takes documents of another type or format.
        return
    try:
        is_same = list(pruned.build_analyzer()(document)) == expected_terms
    except Exception:
        is_same = False
    if not is_same:
        raise PruningError(
            f"{type(original).__name__} overrides {method_name}, and its result "
            "depends on the dropped terms. Save the unpruned model with pickle."
        )


def check_tfidf_weighting(vectorizer: TfidfVectorizer) -> None:
    """Raise `PruningError` unless the output of `vectorizer` matches its parameters.

    `TfidfVectorizer` applies the weighting parameters that it had in `fit`, and ignores
    later changes. Transforming a probe document detects such a change.
    """
    term_counts = dict(zip(vectorizer.vocabulary_, _PROBE_COUNTS, strict=False))
    columns = [vectorizer.vocabulary_[term] for term in term_counts]
    expected: Array = np.array([list(term_counts.values())])
    if vectorizer.binary:
        expected = expected.clip(max=1)
    if vectorizer.sublinear_tf:
        expected = 1 + np.log(expected)
    if vectorizer.use_idf:
        expected = expected * vectorizer.idf_[columns]
    if vectorizer.norm:
        expected = normalize(expected, vectorizer.norm)

    probe = copy(vectorizer)
    probe.build_analyzer = lambda: list  # The document is already a sequence of terms.
    document = Counter(term_counts).elements()
    with use_sparse_arrays():
        actual = probe.transform([document])[:, columns].toarray()
    if not np.allclose(expected, actual):
        raise PruningError(
            "TfidfVectorizer's norm, use_idf or sublinear_tf has changed since fit, "
            "and it still applies the earlier value. Refit the model."
        )
