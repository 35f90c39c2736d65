"""`compact_pipeline`: quantize a fitted linear model to a `CompactClassifier`.

skops files of release 0.3.0 look up `CompactClassifier` in this module.
"""

from sklearn.base import BaseEstimator

from termweight._inference.classifier import CompactClassifier
from termweight._models.extract_features import extract_linear_model
from termweight._models.size_search import quantize_to_size
from termweight._models.text_sample import count_text_sample
from termweight._persistence import set_public_module
from termweight._utils.parameters import check_parameter, is_number
from termweight._utils.types import RawDocuments


@set_public_module
def compact_pipeline(
    fitted_model: BaseEstimator,
    *,
    max_bytes: int | None = None,
    texts: RawDocuments | None = None,
) -> CompactClassifier:
    """Quantize a linear text model, to reduce its size and prediction latency.

    This needs no labels, and does not refit the model.

    Parameters
    ----------
    fitted_model : estimator
        A fitted linear model of text, as :func:`explain` accepts. If it starts with a
        ``ColumnTransformer``, every branch must be text, and the result takes a data
        frame or a dict of lists.
    max_bytes : int, default=None
        The maximum size of the saved file. To meet it, the quantization step is
        increased, and terms with small weights are dropped. With None, the step is so
        small that under 1% of the predictions change, as estimated on synthetic
        documents.
    texts : iterable of str, bytes, file names or files, or a table, default=None
        Unlabelled example documents, such as the training texts, as ``predict`` takes
        them. Under `max_bytes`, the terms and weights are chosen to reproduce the
        model's scores on them, which is more accurate at the same size. Without
        `max_bytes`, they only check the step. No text is stored. They are ignored, with
        a warning, if fewer than 500 are distinct, or if they lack classes or terms of
        the training documents.

    Returns
    -------
    model : CompactClassifier

    See Also
    --------
    prune_pipeline : Shrink any model exactly, and keep it in scikit-learn.
    to_onnx : Export the model to run without Python.

    Notes
    -----
    All `texts` are validated, and a fixed sample of at most 20,000 is used, so the same
    input gives the same file. They are also ignored if their term frequencies differ
    from the idf. Without an idf, the frequencies must correlate with the weights, and
    even the training texts can fail that check. Scores far from a decision boundary get
    the least precision, so check the low probabilities if you use them.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import LinearSVC
    >>> from termweight import TermWeightVectorizer, compact_pipeline
    >>> texts = ["goal match the", "goal team the", "vote law the", "vote tax the"]
    >>> model = make_pipeline(TermWeightVectorizer(k=2), LinearSVC())
    >>> compact = compact_pipeline(model.fit(texts, ["sport"] * 2 + ["news"] * 2))
    >>> print(compact.predict(["What a goal"]))
    ['sport']
    """
    is_valid = max_bytes is None or (is_number(max_bytes) and max_bytes > 0)
    check_parameter(
        is_valid, "max_bytes", max_bytes, "a number of bytes above 0, or None"
    )
    if isinstance(fitted_model, CompactClassifier):
        raise ValueError(
            "fitted_model is already a CompactClassifier. For another size, call "
            "compact_pipeline on the original model."
        )
    linear_model = extract_linear_model(fitted_model)
    if any(source.analyzer is None for source in linear_model.sources):
        raise ValueError(
            "compact_pipeline requires a model of text alone, with a vectorizer in "
            "every branch of a union or ColumnTransformer. Fit it without the other "
            "features, or save it unchanged with pickle."
        )
    text_counts = None if texts is None else count_text_sample(linear_model, texts)
    serialized = quantize_to_size(linear_model, max_bytes, text_counts)
    try:
        return CompactClassifier._from_serialized(serialized)
    except ValueError as error:  # its message is about a damaged file
        raise ValueError(
            f"fitted_model is inconsistent ({error.__cause__}). If its parameters "
            "changed after the fit, fit it again."
        ) from error.__cause__
