"""The built-in metrics. Each scores a term for one class against the rest.

0/0 is defined as 0. Unless a metric sets `aggregate`, the score of a term is its
maximum over the classes.
"""

import numpy as np
from numpy import log, maximum, sqrt, where
from scipy.special import ndtri

from termweight._score.contingency import ContingencyTable
from termweight._score.decorator import register_metric
from termweight._score.pvalues import (
    compute_chi2_pvalues,
    compute_count_chi2_pvalues,
    compute_fisher_pvalues,
    compute_hypergeom_logsf,
    compute_log_likelihood_pvalues,
)
from termweight._utils.arrays import Array
from termweight._utils.parameters import check_number

# Counts and rates


@register_metric("df")
def document_frequency(t: ContingencyTable) -> Array:
    """Compute the document frequency, which ignores the class: ``df``."""
    return t.df


@register_metric("acc")
def accuracy(t: ContingencyTable) -> Array:
    """Compute the term's accuracy as a classifier (Forman 2003): ``tp - fp``."""
    return t.tp - t.fp


@register_metric("accr")
def accuracy_ratio(t: ContingencyTable) -> Array:
    """Compute the term's balanced accuracy (Forman 2003): ``|tpr - fpr|``."""
    return abs(t.tpr - t.fpr)


@register_metric()
def f1(t: ContingencyTable) -> Array:
    """Compute the term's F1 as a classifier (Forman 2003): ``2 tp / (pos + df)``."""
    return 2 * t.tp / (t.pos + t.df)


@register_metric("oddn")
def odds_numerator(t: ContingencyTable) -> Array:
    """Compute the numerator of the odds ratio (Forman 2003): ``tp tn``."""
    return t.tp * t.tn


@register_metric()
def bns(t: ContingencyTable, *, clip: float = 0.0005) -> Array:
    """Compute bi-normal separation (Forman 2003): ``|ndtri(tpr) - ndtri(fpr)|``.

    ``ndtri`` is the inverse of the standard normal distribution function.

    Parameters
    ----------
    clip : float, default=0.0005
        Rates are clipped to ``[clip, 1 - clip]``, so a term scores 0 if both are
        below `clip`. Decrease it for large corpora.
    """
    check_number("clip", clip, above=0, below=0.5)
    return abs(ndtri(t.tpr.clip(clip, 1 - clip)) - ndtri(t.fpr.clip(clip, 1 - clip)))


@register_metric(aggregate="sum")
def gini(t: ContingencyTable) -> Array:
    """Compute the Gini index for text (Shang et al. 2007).

    ``tpr^2 (tp / df)^2``, summed over the classes.
    """
    return (t.tpr * t.tp / t.df) ** 2


@register_metric(aggregate="sum")
def dfs(t: ContingencyTable) -> Array:
    """Compute the distinguishing feature selector (Uysal and Gunal 2012).

    ``(tp / df) / (1 + fn / pos + fpr)``, summed over the classes.
    """
    return t.tp / t.df / (1 + t.fn / t.pos + t.fpr)


# Ratios


def _clip_absent_scores(
    t: ContingencyTable, scores: Array, neutral_score: float = 0
) -> Array:
    """Clip `scores` to at most `neutral_score` where the term is absent from the class.

    Otherwise smoothing would give a small class a high score for such a term.
    """
    return where(t.tp > 0, scores, np.minimum(scores, neutral_score))


@register_metric("pr")
def probability_ratio(t: ContingencyTable, *, smoothing: float = 0.0) -> Array:
    """Compute the probability ratio (Forman 2003): ``tpr / fpr``.

    An ``fpr`` of 0 is replaced with 1e-8. The ratio is at most 1 where ``tp`` is 0.

    Parameters
    ----------
    smoothing : float, default=0.0
        Each rate becomes ``(count + smoothing) / (total + 2 smoothing)``.
    """
    check_number("smoothing", smoothing, at_least=0)
    tpr = (t.tp + smoothing) / (t.pos + 2 * smoothing)
    fpr = (t.fp + smoothing) / (t.neg + 2 * smoothing)
    return _clip_absent_scores(t, tpr / where(fpr > 0, fpr, 1e-8), neutral_score=1)


@register_metric("oddr")
def odds_ratio(t: ContingencyTable) -> Array:
    """Compute the odds ratio (Forman 2003): ``tp tn / (fp fn)``.

    An ``fp`` or ``fn`` of 0 is replaced with 1.
    """
    return t.tp * t.tn / (where(t.fp > 0, t.fp, 1) * where(t.fn > 0, t.fn, 1))


@register_metric()
def log_odds_ratio(t: ContingencyTable, *, smoothing: float = 0.5) -> Array:
    """Compute the smoothed log odds ratio: ``log(tp tn / (fp fn))``.

    It is at most 0 where ``tp`` is 0.

    Parameters
    ----------
    smoothing : float, default=0.5
        Pseudocount added to each of ``tp``, ``fp``, ``fn`` and ``tn``.
    """
    check_number("smoothing", smoothing, above=0)
    s = smoothing
    ratio = (t.tp + s) * (t.tn + s) / ((t.fp + s) * (t.fn + s))
    return _clip_absent_scores(t, log(ratio))


@register_metric()
def log_count_ratio(t: ContingencyTable, *, alpha: float = 1.0) -> Array:
    """Compute the naive Bayes weight of NBSVM (Wang and Manning 2012).

    ``log((p / sum(p)) / (q / sum(q)))``, with ``p = tp + alpha``, ``q = fp + alpha``
    and sums over the terms. It is at most 0 where ``tp`` is 0.

    Parameters
    ----------
    alpha : float, default=1.0
        Pseudocount added to ``tp`` and ``fp``.
    """
    check_number("alpha", alpha, above=0)
    p = (t.tp + alpha) / (t.class_df + alpha * t.n_terms)
    q = (t.fp + alpha) / (t.total_df - t.class_df + alpha * t.n_terms)
    return _clip_absent_scores(t, log(p / q))


@register_metric()
def pmi(t: ContingencyTable, *, smoothing: float = 0.5) -> Array:
    """Compute pointwise mutual information (Yang and Pedersen 1997).

    ``log(tp n / (df pos))``, of smoothed counts. It is at most 0 where ``tp`` is 0.

    Parameters
    ----------
    smoothing : float, default=0.5
        Pseudocount added to each of ``tp``, ``fp``, ``fn`` and ``tn``.
    """
    check_number("smoothing", smoothing, above=0)
    s = smoothing
    ratio = (t.tp + s) * (t.n + 4 * s) / ((t.df + 2 * s) * (t.pos + 2 * s))
    return _clip_absent_scores(t, log(ratio))


@register_metric("rf")
def relevance_frequency(t: ContingencyTable) -> Array:
    """Compute relevance frequency (Lan et al. 2009): ``log2(2 + tp / max(1, fp))``."""
    return np.log2(2 + t.tp / maximum(1, t.fp))


# Information theory


def _compute_xlogy(x: Array, y: Array) -> Array:
    """Compute ``x log(y)``, or 0 where `x` is 0.

    scipy's ``xlogy`` makes weighted fits 20% slower.
    """
    return x * log(where(x > 0, y, 1))


def _compute_row_mi(
    t: ContingencyTable, n_present: Array, n_absent: Array, row_total: Array
) -> Array:
    """Compute one table row's contribution to the mutual information, in nats.

    The row has `row_total` documents: `n_present` with the term, `n_absent` without.
    """
    present_mi = _compute_xlogy(n_present, n_present * t.n / (row_total * t.df))
    absent_mi = _compute_xlogy(n_absent, n_absent * t.n / (row_total * (t.fn + t.tn)))
    return maximum(present_mi + absent_mi, 0) / t.n


def _compute_class_mi(t: ContingencyTable) -> Array:
    """Compute the class's contribution to the multiclass mutual information."""
    return _compute_row_mi(t, n_present=t.tp, n_absent=t.fn, row_total=t.pos)


def _compute_binary_mi(t: ContingencyTable) -> Array:
    """Compute the mutual information of the one-vs-rest 2 x 2 table."""
    class_mi = _compute_class_mi(t)
    return class_mi + _compute_row_mi(t, n_present=t.fp, n_absent=t.tn, row_total=t.neg)


def compute_g_statistic(t: ContingencyTable) -> Array:
    """Compute the G statistic of the one-vs-rest 2 x 2 table."""
    return 2 * t.n * _compute_binary_mi(t)


def _compute_presence_entropy(t: ContingencyTable) -> Array:
    """Compute the entropy of the term's presence, for use as a denominator.

    Return infinity for a term that is in every document, so that the ratio is 0.
    """
    p_present = t.df / t.n
    p_absent = (t.fn + t.tn) / t.n
    entropy = -_compute_xlogy(p_present, p_present) - _compute_xlogy(p_absent, p_absent)
    return where(p_absent > 0, entropy, np.inf)


@register_metric(
    "ig", aggregate="sum", summand=lambda t, base=2: _compute_class_mi(t) / log(base)
)
def information_gain(t: ContingencyTable, *, base: float = 2) -> Array:
    """Compute information gain over all classes: ``H(class) - H(class | term)``.

    This is the mutual information between the class and the term's presence.

    Parameters
    ----------
    base : float, default=2
        The base of the logarithm.
    """
    check_number("base", base, above=1)
    return _compute_binary_mi(t) / log(base)


@register_metric(
    aggregate="sum",
    summand=lambda t: _compute_class_mi(t) / _compute_presence_entropy(t),
)
def gain_ratio(t: ContingencyTable) -> Array:
    """Compute information gain divided by the entropy of the term's presence."""
    return _compute_binary_mi(t) / _compute_presence_entropy(t)


@register_metric("ece", aggregate="sum")
def expected_cross_entropy(t: ContingencyTable) -> Array:
    """Compute the expected cross entropy.

    ``(tp / n) log(tp n / (df pos))``, summed over the classes.
    """
    return _compute_xlogy(t.tp / t.n, t.tp * t.n / (t.df * t.pos))


# Tests of independence


def _compute_chi2(t: ContingencyTable) -> Array:
    margin_product = (t.pos * t.neg) * (t.df * (t.fn + t.tn))
    return t.n * (t.tp * t.tn - t.fp * t.fn) ** 2 / margin_product


@register_metric(pvalues=compute_chi2_pvalues)
def chi2(t: ContingencyTable) -> Array:
    """Compute Pearson's chi-square: ``n (tp tn - fp fn)^2 / (pos neg df (n - df))``.

    It counts documents, with and without the term, and has no continuity correction.
    scikit-learn's ``chi2`` is :func:`count_chi2`. The p-values are far too small for
    rare terms: to select by p-value, use :func:`fisher_exact`. A p-value is that of the
    best class, with one degree of freedom, multiplied by the number of classes unless
    the target is binary or `pos_label` is set.
    """
    return _compute_chi2(t)


@register_metric()
def ngl(t: ContingencyTable) -> Array:
    """Compute the one-sided chi-square (Ng, Goh and Low 1997).

    ``sqrt(chi2)``, with the sign of ``tp tn - fp fn``.
    """
    return np.sign(t.tp * t.tn - t.fp * t.fn) * sqrt(_compute_chi2(t))


@register_metric(
    "g2",
    aggregate="sum",
    summand=lambda t: 2 * t.n * _compute_class_mi(t),
    pvalues=compute_log_likelihood_pvalues,
)
def log_likelihood(t: ContingencyTable) -> Array:
    """Compute the G statistic (Dunning 1993).

    It equals ``2 n`` times the information gain in nats. The p-values have
    ``n_classes - 1`` degrees of freedom. For a multilabel target or with `pos_label`,
    they are computed as for :func:`chi2`.
    """
    return compute_g_statistic(t)


@register_metric(pvalues=compute_fisher_pvalues, requires_integer_weights=True)
def fisher_exact(t: ContingencyTable) -> Array:
    """Compute ``-log p`` for the one-sided Fisher's exact test.

    p is the probability of at least ``tp``, given the margins. The scores remain finite
    and ordered where p underflows, and the p-values are valid for rare terms and small
    classes. A p-value is that of the best class, multiplied by the number of classes
    unless `pos_label` is set. Sample weights must be integers.
    """
    # Unlike negation, subtraction from 0 does not produce -0.0.
    return 0 - compute_hypergeom_logsf(t.tp, t.fp, t.fn, t.tn)


# Term frequencies


@register_metric(
    aggregate="sum", sum_multilabel=True, pvalues=compute_count_chi2_pvalues
)
def count_chi2(t: ContingencyTable) -> Array:
    """Compute scikit-learn's ``chi2``, which is based on token counts.

    ``(tf - E)^2 / E`` with ``E = term_tf pos / n``, summed over the classes. Where
    scikit-learn returns NaN, the score is 0 and the p-value is 1.
    """
    expected = t.term_tf * t.pos / t.n
    return (t.tf - expected) ** 2 / expected


def _compute_cmfs(t: ContingencyTable) -> Array:
    return (t.tf + 1) ** 2 / ((t.term_tf + t.n_classes) * (t.class_tf + t.n_terms))


@register_metric()
def cmfs(t: ContingencyTable) -> Array:
    """Compute comprehensively measured feature selection (Yang et al. 2012).

    ``(tf + 1)^2 / ((term_tf + n_classes) (class_tf + n_terms))``, of raw counts.
    """
    return _compute_cmfs(t)


@register_metric()
def cmfs_chi(t: ContingencyTable) -> Array:
    """Compute ``chi2 cmfs``: equation 4 of Liu et al., reconstructed from the prose."""
    return _compute_chi2(t) * _compute_cmfs(t)


@register_metric(is_zero_if_absent=True)
def ichi(t: ContingencyTable) -> Array:
    """Compute the improved chi-square of Liu et al., reconstructed from the prose.

    This is their equation 6: ``chi2 cmfs`` where the entropy of the term's tokens over
    the class's documents exceeds its mean over the classes by more than 1e-9, and 0
    elsewhere. That entropy grows with the size of a class, so on imbalanced data the
    condition favors large classes.
    """
    return where(t.excess_entropy > 1e-9, _compute_chi2(t) * _compute_cmfs(t), 0)


@register_metric()
def wchi(t: ContingencyTable) -> Array:
    """Compute ``chi2 term_tf log(n / df)``.

    This is a baseline of Liu et al., reconstructed from a one-sentence description.
    """
    return _compute_chi2(t) * t.term_tf * log(t.n / t.df)


@register_metric()
def weighted_log_odds(t: ContingencyTable, *, prior: float = 0.01) -> Array:
    """Compute the z-score of the log odds ratio of tokens (Monroe et al. 2008).

    ``(log(a / (A - a)) - log(b / (B - b))) / sqrt(1 / a + 1 / b)``, with
    ``a = tf + prior``, ``A = class_tf + n_terms prior``, and ``b`` and ``B`` the same
    for the other documents.

    Parameters
    ----------
    prior : float, default=0.01
        Pseudocount added to each term frequency.
    """
    check_number("prior", prior, above=0)

    def compute_odds(tf: Array, n_tokens: Array) -> Array:
        return (tf + prior) / (maximum(n_tokens - tf, 0) + (t.n_terms - 1) * prior)

    rest_tf = maximum(t.term_tf - t.tf, 0)
    class_odds = compute_odds(t.tf, t.class_tf)
    rest_odds = compute_odds(rest_tf, t.total_tf - t.class_tf)
    variance = 1 / (t.tf + prior) + 1 / (rest_tf + prior)
    z_score = log(class_odds / rest_odds) / sqrt(variance)
    return where(t.n_terms > 1, z_score, 0)
