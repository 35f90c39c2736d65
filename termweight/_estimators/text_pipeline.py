"""`make_text_pipeline`: build a text classifier from word and character n-grams."""

from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.svm import LinearSVC

from termweight._estimators.vectorizer import TermWeightVectorizer
from termweight._utils.types import TermBudget


def make_text_pipeline(
    estimator: BaseEstimator | None = None, *, k: TermBudget = 10_000
) -> Pipeline:
    """Build a text classifier from selected word and character n-grams.

    The result is a plain, unfitted scikit-learn ``Pipeline`` with these steps:

    ``"terms"``
        A ``FeatureUnion`` of two :class:`TermWeightVectorizer`: ``"words"``, of word
        1-2-grams, and ``"characters"``, of ``char_wb`` 2-5-grams. Both select by
        information gain, in round robin.
    ``"tfidf"``
        ``TfidfTransformer(sublinear_tf=True)``.
    ``"estimator"``
        The classifier.

    Parameters
    ----------
    estimator : classifier, default=None
        The last step. It is cloned, so pipelines never share it. None means
        ``LinearSVC()``, which raises "y should be a 1d array" for a multilabel y. In
        that case, pass ``OneVsRestClassifier(LinearSVC())``.
        For probabilities, pass ``CalibratedClassifierCV(LinearSVC(), ensemble=False)``.
    k : int, float or "all", default=10000
        The number of terms that each of the two vectorizers selects, or a fraction of
        its terms in (0, 1]. Long documents and large corpora are often more accurate
        with 50,000. To tune it, search over ``terms__words__k`` and
        ``terms__characters__k``.

    Returns
    -------
    pipeline : Pipeline

    See Also
    --------
    compact_pipeline : Export the fitted pipeline to a small file.
    explain : Attribute a document's predicted label to its terms.

    Notes
    -----
    ``"words"`` has ``analyzer="word"`` in every language, so in text without spaces its
    terms are whole phrases. ``set_params(terms__words__analyzer="auto")`` replaces them
    with character 1-5-grams, which can be more accurate on short Chinese texts.

    Examples
    --------
    >>> from termweight import make_text_pipeline
    >>> texts = ["refund my order", "wrong invoice", "forgot password", "cannot log in"]
    >>> model = make_text_pipeline().fit(texts, ["pay", "pay", "login", "login"])
    >>> model.predict(["forgoten pasword"]).tolist()
    ['login']
    """
    # At the default k, round robin is as accurate as coverage, and faster.
    words = TermWeightVectorizer(
        k=k, strategy="round_robin", analyzer="word", ngram_range=(1, 2)
    )
    characters = TermWeightVectorizer(
        k=k, strategy="round_robin", analyzer="char_wb", ngram_range=(2, 5)
    )
    return Pipeline(
        [
            ("terms", FeatureUnion([("words", words), ("characters", characters)])),
            ("tfidf", TfidfTransformer(sublinear_tf=True)),
            ("estimator", LinearSVC() if estimator is None else clone(estimator)),
        ]
    )
