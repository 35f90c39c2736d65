"""P-values and survival functions for the metrics that are tests of independence."""

import numpy as np
from scipy import special

from termweight._score.table import ScoringTable
from termweight._utils.arrays import Array


def compute_chi2_pvalues(scores: Array, table: ScoringTable) -> Array:
    """Compute the p-values of per-class maximum `scores`, Bonferroni-corrected."""
    n_tests = 1 if table.is_binary else len(table.target_classes)
    return np.minimum(compute_chi2_sf(scores, dof=1) * n_tests, 1)


def compute_log_likelihood_pvalues(scores: Array, table: ScoringTable) -> Array:
    """Compute the p-values of a joint G-test, or of per-label tests if multilabel."""
    if table.counts.multilabel:
        return compute_chi2_pvalues(scores, table)
    return compute_chi2_sf(scores, dof=max(1, len(table.target_classes) - 1))


def compute_fisher_pvalues(scores: Array, table: ScoringTable) -> Array:
    """Convert `scores`, which are ``-log p``, to Bonferroni-corrected p-values."""
    # The test is one-sided, so a binary target also counts as two tests.
    n_tests = len(table.target_classes)
    return np.minimum(np.exp(-scores) * n_tests, 1)


def compute_count_chi2_pvalues(scores: Array, table: ScoringTable) -> Array:
    """Compute the p-values of scikit-learn's `chi2`, one-vs-rest for a single class."""
    if len(table.target_classes) == 1:
        one_vs_rest_scale = table.n / (table.n - table.pos)
        return compute_chi2_sf(scores * one_vs_rest_scale, dof=1)
    return compute_chi2_sf(scores, dof=len(table.target_classes) - 1)


def compute_chi2_sf(statistic: Array, dof: int) -> Array:
    """Compute the chi-square survival function of `statistic`.

    `dof` is the number of degrees of freedom.
    """
    # chdtrc is slow, especially for dof=1, and most terms have tied statistics.
    if dof == 1:
        return special.erfc(np.sqrt(statistic / 2))
    unique_statistics = np.unique(statistic)
    unique_pvalues = special.chdtrc(dof, unique_statistics)
    return unique_pvalues.take(unique_statistics.searchsorted(statistic))


def compute_hypergeom_logsf(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    """Compute the log probability of at least `tp`, given the margins of the table.

    scipy's ``hypergeom.sf`` underflows for strongly associated terms, and its
    ``logsf`` loops over the tables in Python.
    """
    tp, fp, fn, tn = np.rint(np.broadcast_arrays(tp, fp, fn, tn))
    log_pvalues = np.zeros(tp.shape)
    above_mean = tp * tn > fp * fn
    log_pvalues[above_mean] = _compute_log_upper_tail(
        tp=tp[above_mean], fp=fp[above_mean], fn=fn[above_mean], tn=tn[above_mean]
    )
    # At or below the mean, p is 1 minus the probability of at least fp + 1, which is
    # an upper tail of the table with its classes swapped.
    below_mean = ~above_mean & (tp > 0) & (tn > 0)
    log_complement = _compute_log_upper_tail(
        tp=fp[below_mean] + 1,
        fp=tp[below_mean] - 1,
        fn=tn[below_mean] - 1,
        tn=fn[below_mean] + 1,
    )
    log_pvalues[below_mean] = np.log1p(-np.exp(log_complement))
    return np.minimum(log_pvalues, 0)


def _compute_log_upper_tail(tp: Array, fp: Array, fn: Array, tn: Array) -> Array:
    """Compute the log probability of at least `tp`, for `tp` above its mean.

    There the probability decreases with each increment of `tp`, so the series is summed
    until it converges. Its terms are relative to the probability of the observed table.
    """
    series_sum = np.ones(len(tp))
    last_probability = np.ones(len(tp))
    active = np.flatnonzero(fp * fn)
    n_steps = 0
    while len(active):
        batch_size = min(n_steps + 4, 256)
        steps = np.arange(n_steps, n_steps + batch_size)[:, None]
        ratios = np.maximum(fp[active] - steps, 0) * np.maximum(fn[active] - steps, 0)
        ratios /= (tp[active] + steps + 1) * (tn[active] + steps + 1)
        probabilities = last_probability[active] * ratios.cumprod(axis=0)
        # Unlike sum, cumsum adds in the same order for any shape, so equal tables tie.
        series_sum[active] += probabilities.cumsum(axis=0)[-1]
        last_probability[active] = probabilities[-1]
        active = active[probabilities[-1] > 1e-18]
        n_steps += batch_size
    log_pmf = (
        _compute_log_binomial(tp, fn)
        + _compute_log_binomial(fp, tn)
        - _compute_log_binomial(tp + fp, fn + tn)
    )
    return log_pmf + np.log(series_sum)


def _compute_log_binomial(n_chosen: Array, n_remaining: Array) -> Array:
    """Compute ``log(comb(n_chosen + n_remaining, n_chosen))``."""
    n_total = n_chosen + n_remaining
    return -np.log1p(n_total) - special.betaln(n_chosen + 1, n_remaining + 1)
