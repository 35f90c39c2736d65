"""List the top terms of each class of a fitted model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from termweight._estimators.vectorizer import TermWeightVectorizer
from termweight._inference.classifier import CompactClassifier
from termweight._inference.linear_model import LinearModel
from termweight._inference.text.vocabulary import get_vocabulary_terms
from termweight._persistence import set_public_module
from termweight._report.linear import FeatureKey, get_step_name, to_linear_model
from termweight._report.names import NamesLike, resolve_class_names, resolve_term_names
from termweight._report.report import TableColumns, TermReport
from termweight._report.steps import ScoredStep, find_scored_steps
from termweight._score.contingency import is_overrepresented
from termweight._score.registry import BUILT_IN_METRICS
from termweight._selection.top_k import argsort_top_k
from termweight._utils.labels import find_label, to_label_list
from termweight._utils.parameters import check_choice, check_parameter, is_integer
from termweight._utils.types import Label, Term

#: The names of the numeric columns, for each value of ``by``.
_NUMERIC_COLUMNS = {
    "score": ["score", "docs_in_class", "docs_elsewhere", "ratio"],
    "weight": ["weight"],
}


class _Row(NamedTuple):
    """One term of one class."""

    step_name: str
    label: Label
    term: Term
    #: The values of the `_NUMERIC_COLUMNS`.
    values: tuple[float, ...]


@set_public_module
def top_terms(
    fitted_selector_or_pipeline: BaseEstimator,
    n: int | str = 10,
    *,
    by: str | None = None,
    feature_names: NamesLike = None,
    class_names: NamesLike = None,
    labels: Iterable[Label] | Label = None,
) -> TermReport:
    """List each class's top terms, by selection score or by classifier weight.

    Parameters
    ----------
    fitted_selector_or_pipeline : estimator
        A fitted termweight estimator, or a model that contains some, nested to any
        depth in the meta-estimators that :func:`prune_pipeline` accepts.
    n : int or "all", default=10
        The maximum number of terms per class.
    by : {"score", "weight"}, default=None
        ``"score"`` describes the selection: it ranks by the metric the selected terms
        that are more common in the class than outside it. ``"weight"`` describes the
        classifier, and accepts any model that :func:`explain` does: it ranks the terms
        by their weight, minus their mean weight over the classes in a multiclass
        model. None is ``"score"``, or ``"weight"`` for a :class:`CompactClassifier`,
        which has no scores.
    feature_names : sequence or mapping, default=None
        A name for each column of the selector's input or, for hashed input,
        ``{column: name}``. None takes them from the model, or uses x0, x1, ...
    class_names : sequence or mapping, default=None
        A name for each of the sorted classes, or ``{label: name}``.
    labels : sequence, default=None
        The classes to list, in order, by label or by name. None is all of them, or
        ``pos_label`` if that is set.

    Returns
    -------
    report : TermReport

    See Also
    --------
    explain : Explain why one document got its label.
    keyness : Compare two classes over all their terms, with p-values.

    Examples
    --------
    >>> from termweight import TermWeightSelector, top_terms
    >>> X = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> y = ["sport", "sport", "news", "news"]
    >>> top_terms(TermWeightSelector().fit(X, y), feature_names=["goal", "vote"])
    label  term  score  docs_in_class  docs_elsewhere    ratio
    news   vote      1              2               0  5.0 : 1
    sport  goal      1              2               0  5.0 : 1
    """
    model = fitted_selector_or_pipeline
    is_valid_n = n == "all" or (is_integer(n) and int(n) >= 1)
    check_parameter(is_valid_n, "n", n, "a positive integer or 'all'")
    check_choice("by", by, ("score", "weight", None))
    max_terms = None if n == "all" else int(n)
    if by is None:
        by = "weight" if isinstance(model, CompactClassifier) else "score"

    if by == "weight":
        check_parameter(
            feature_names is None, "feature_names", feature_names, "None if by='weight'"
        )
        linear_model = to_linear_model(model)
        classes = to_label_list(linear_model.output_layer.classes)
        default_names = to_label_list(linear_model.output_layer.get_class_names())
        step_names = [get_step_name(source) for source in linear_model.sources]
        rows = _rank_terms_by_weight(linear_model, max_terms)
    else:
        scored_steps = find_scored_steps(model)
        classes, default_names = _merge_classes(scored_steps)
        step_names = [scored.step.name for scored in scored_steps]
        rows = []
        for scored in scored_steps:
            rows += _rank_terms_by_score(scored, max_terms, feature_names)

    display_names = resolve_class_names(class_names, classes, default_names)
    requested_labels = _resolve_labels(labels, classes, display_names)
    label_order = {label: i for i, label in enumerate(dict.fromkeys(requested_labels))}
    rows = [row for row in rows if row.label in label_order]
    rows.sort(key=lambda row: label_order[row.label])
    if by == "score":
        # Each step ranks its own scores, whereas weights have one ranking for all.
        rows.sort(key=lambda row: step_names.index(row.step_name))

    name_by_label = dict(zip(classes, display_names, strict=True))
    label_column: TableColumns = {"label": [name_by_label[row.label] for row in rows]}
    step_column: TableColumns = {}
    if len(set(step_names)) > 1:
        step_column["step"] = [row.step_name for row in rows]
    # The report groups its rows by the columns up to "label".
    columns = (
        step_column | label_column if by == "score" else label_column | step_column
    )
    columns["term"] = [row.term for row in rows]
    for i, name in enumerate(_NUMERIC_COLUMNS[by]):
        columns[name] = [row.values[i] for row in rows]
    return TermReport(columns)


def _resolve_labels(
    labels: Any, classes: Sequence[Label], display_names: Sequence[Label]
) -> Sequence[Label]:
    """Look up `labels`, a scalar or an array-like, in `classes` or `display_names`."""
    if labels is None:
        return classes
    requested_labels = []
    for label in labels if np.ndim(labels) else [labels]:
        candidates = classes if label in classes else display_names
        requested_labels.append(classes[find_label(candidates, label, "labels")])
    return requested_labels


def _merge_classes(scored_steps: list[ScoredStep]) -> tuple[list[Label], list[Label]]:
    """Return the sorted classes of all `scored_steps`, and their default names."""
    name_by_label: dict[Any, Label] = {}
    for scored in scored_steps:
        counts = scored.fitted_metric.evaluator.table.counts
        step_classes = scored.step.outer_classes or to_label_list(counts.classes)
        default_names = counts.label_names or step_classes
        name_by_label.update(zip(step_classes, default_names, strict=True))
    classes = sorted(name_by_label)
    return classes, [name_by_label[label] for label in classes]


def _rank_terms_by_weight(
    linear_model: LinearModel, max_terms: int | None
) -> list[_Row]:
    """List up to `max_terms` terms per class, by descending positive weight."""
    output_layer = linear_model.output_layer
    n_folds, n_outputs = output_layer.intercept.shape
    # Blocks share a row of `weights` for the same term. A new key gets the next row.
    index_by_key: dict[FeatureKey, int] = defaultdict(count().__next__)
    indices_by_block = {}
    for block in linear_model.blocks:
        terms = get_vocabulary_terms(block.source.vocabulary)[block.columns]
        step_name = get_step_name(block.source)
        indices_by_block[block] = [index_by_key[step_name, term] for term in terms]

    weights = np.zeros((len(index_by_key), n_outputs))
    for block, feature_indices in indices_by_block.items():
        # The outputs of a block may span several folds.
        outputs = (block.output_offset + np.arange(block.weights.shape[1])) % n_outputs
        np.add.at(weights, np.ix_(feature_indices, outputs), block.weights / n_folds)
    if output_layer.is_multiclass:
        weights -= weights.mean(axis=1, keepdims=True)

    feature_keys = list(index_by_key)
    classes = to_label_list(output_layer.classes)
    weights_by_class = output_layer.expand_to_classes(weights).T
    k = len(feature_keys) if max_terms is None else max_terms
    rows = []
    for label, class_weights in zip(classes, weights_by_class, strict=True):
        for i in argsort_top_k(class_weights, k, class_weights > 0):
            step_name, term = feature_keys[i]
            rows.append(_Row(step_name, label, term, values=(float(class_weights[i]),)))
    return rows


def _rank_terms_by_score(
    scored: ScoredStep, max_terms: int | None, feature_names: NamesLike
) -> list[_Row]:
    """List up to `max_terms` selected terms per class, in descending order of score.

    A class lists only the terms that are overrepresented in it.
    """
    step = scored.step
    evaluator = scored.fitted_metric.evaluator
    table = evaluator.table
    cells = table.cells
    cell_indices = np.flatnonzero(scored.fitted_metric.support_mask.take(cells.term))
    overrepresented_mask = evaluator.score_cells(is_overrepresented, cell_indices) > 0
    cell_indices = cell_indices[overrepresented_mask]
    scores = evaluator.score_cells(evaluator.metric, cell_indices)

    class_indices = cells.class_index[cell_indices]
    order = np.lexsort((scores, class_indices))
    if max_terms is not None:
        sorted_classes = class_indices[order]
        class_ends = sorted_classes.searchsorted(sorted_classes, side="right")
        ranks = class_ends - np.arange(len(order))  # 1 for the top score of a class
        order = order[ranks <= max_terms]
    order = order[::-1]
    cell_indices = cell_indices[order]

    label_indices = table.target_classes[class_indices[order]]
    labels = to_label_list(table.counts.classes[label_indices])
    if step.outer_class_by_label is not None:
        labels = list(map(step.outer_class_by_label.get, labels))
    if feature_names is None or isinstance(step.estimator, TermWeightVectorizer):
        feature_names = table.counts.terms or step.input_names
    terms = resolve_term_names(feature_names, table.n_terms, cells.term[cell_indices])

    t = table.build_nonzero_tables(cell_indices)
    pseudocount = table.counts._unit_weight / 2
    ratios = BUILT_IN_METRICS["probability_ratio"].formula(t, smoothing=pseudocount)
    row_values = zip(
        scores[order].tolist(),
        t.tp.astype(cells.tp.dtype).tolist(),
        t.fp.astype(cells.tp.dtype).tolist(),
        ratios.tolist(),
        strict=True,
    )
    step_name = step.name
    return [
        _Row(step_name, label, term, values)
        for label, term, values in zip(labels, terms, row_values, strict=True)
    ]
