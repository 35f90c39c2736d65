"""Test `keyness` against scipy and a published table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency, false_discovery_control

import termweight as tw

from support.datasets import make_count_matrix

X, Y = make_count_matrix(terms=80)


@pytest.mark.parametrize("sample_weight", [None, np.linspace(0.5, 2, 60)])
@pytest.mark.parametrize("reference", [None, 0])
@pytest.mark.parametrize("test", ["log_likelihood", "chi2"])
@pytest.mark.parametrize("unit", ["tokens", "documents"])
def test_keyness_all_options_match_scipy(unit, test, reference, sample_weight):
    options = {
        "reference": reference,
        "unit": unit,
        "test": test,
        "sample_weight": sample_weight,
    }
    frame = pd.DataFrame(
        tw.keyness(X, Y, 2, feature_names=range(80), **options).to_dict()
    )
    memberships = np.array([Y == 2, Y != 2 if reference is None else Y == 0])
    memberships = memberships * (1 if sample_weight is None else sample_weight)
    counts = memberships @ (X if unit == "tokens" else X > 0)
    sizes = (counts if unit == "tokens" else memberships).sum(axis=1)
    assert sorted(map(int, frame.term)) == np.flatnonzero(counts.any(axis=0)).tolist()
    for row in frame.itertuples():
        term_counts = counts[:, int(row.term)]
        table = np.array([term_counts, sizes - term_counts]).round(9)
        statistic = 0
        p_value = 1
        if table[1].any():
            power = "pearson" if test == "chi2" else "log-likelihood"
            result = chi2_contingency(table, correction=False, lambda_=power)
            statistic = result.statistic
            p_value = result.pvalue
        sign = np.sign(term_counts[0] / sizes[0] - term_counts[1] / sizes[1])
        expected_counts = (term_counts / sizes)[::-1] * sizes
        rates = (
            np.where(term_counts, term_counts, np.minimum(0.5, expected_counts / 2))
            / sizes
        )
        expected = sign * statistic, *term_counts, np.log2(rates[0] / rates[1]), p_value
        assert_allclose(row[2:7], expected, atol=1e-6)
    assert frame.score.is_monotonic_decreasing
    assert_allclose(frame.q_value, false_discovery_control(frame.p_value))


def test_keyness_dunning_example_matches_published_score():
    """The bigram "the swiss" of Dunning (1993): 110, 2442, 111 and 29114 give 270.72.

    Rayson and Garside's formula sums only the two cells in which the word occurs.
    """
    report = tw.keyness([[110, 2442], [111, 29114]], ["the", "other"], "the").to_dict()
    assert round(report["score"][0], 2) == 270.72


def test_keyness_aggregated_counts_match_documents():
    counts = tw.count_terms(X, Y)
    expected = tw.keyness(X, Y, 0).to_dict()
    assert tw.keyness(counts, 0).to_dict() == expected
    assert tw.keyness(counts, target=0).to_dict() == expected
    class_totals = [X[label == Y].sum(axis=0) for label in range(4)]
    assert tw.keyness(class_totals, range(4), 0).to_dict() == expected


def test_keyness_dataframes_use_column_names():
    frame = pd.DataFrame(X).add_prefix("w")
    labels = pd.get_dummies(Y, prefix="is")
    expected = tw.keyness(X, Y, 1, feature_names=frame.columns).to_dict()
    assert tw.keyness(frame, labels, "is_1").to_dict() == expected


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (X, Y, {"target": 9}, "target=9 is not a class"),
        (X, Y, {}, "target=None is not a class"),
        (X, Y, {"target": 0, "reference": "x"}, "reference='x' is not a class"),
        (X, Y, {"target": 0, "reference": 0}, "both the target and the reference"),
        (X, Y * 0, {"target": 0}, "reference is empty"),
        (X * (Y > 0)[:, None], Y, {"target": 0}, "target is empty"),
        (X, np.eye(5)[Y], {"target": 4, "unit": "documents"}, "target is empty"),
        (X, np.eye(4)[Y], {"target": 0, "reference": 1}, "share documents"),
        (X, Y, {"target": 0, "unit": "words"}, "Unknown unit"),
        (X, Y, {"target": 0, "test": "fisher"}, "Unknown test"),
        (tw.TermWeightSelector().fit(X, Y).counts_, 0, {}, "count_terms"),
    ],
)
def test_keyness_invalid_arguments_raise(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        tw.keyness(X, y, **options)


def test_keyness_term_absent_from_target_has_negative_log_ratio():
    report = tw.keyness([[0, 100], [20, 100_000]], [0, 1], 0).to_dict()
    assert (report["term"][1], report["log_ratio"][1]) == ("x0", -1)


def test_keyness_pseudocount_scales_with_sample_weight():
    report = tw.keyness([[0, 9], [8, 1]], [0, 1], 0, sample_weight=0.1).to_dict()
    assert_allclose(report["log_ratio"][1], np.log2(0.5 / 8))


def test_keyness_vectorizer_counts_use_its_terms():
    texts = ["goal goal the", "vote the"]
    counts = tw.TermWeightVectorizer("count_chi2").fit(texts, [0, 1]).counts_
    assert tw.keyness(counts, 0).to_dict()["term"] == ["goal", "the", "vote"]


@pytest.mark.parametrize(
    "classes",
    [np.arange(4, dtype=np.uint64) + 2**63, np.arange(4).astype("M8[ns]")],
    ids=["uint64", "datetime64"],
)
def test_keyness_uint64_and_datetime_labels_match_integer_labels(classes):
    expected = tw.keyness(X, Y, 2, reference=1).to_dict()
    for labels in classes, pd.Series(classes).tolist():
        report = tw.keyness(X, classes[Y], labels[2], reference=labels[1])
        assert report.to_dict() == expected
