"""Compute ten metrics on the 10 x 10 example of ratsgo's "Word Weighting (2)", 2017.

The example is from Pilsung Kang's Text Analytics lectures. Their slides print 4.00 for
Term4's odds ratio, where their own rule gives 6, and infinity for a `pr` of x / 0.
"""

import numpy as np

from termweight import TermWeightSelector, count_terms

TERM_OCCURRENCES = [  # One string for each term, with one digit for each document.
    "1111110000",
    "0000001111",
    "1111111111",
    "1111111100",
    "0001111111",
    "1110000000",
    "0000001100",
    "1010101010",
    "1110001000",
    "1000000011",
]
METRICS = ["df", "acc", "accr", "pr", "oddr", "oddn", "f1", "ig", "chi2", "bns"]

X = np.array([[int(digit) for digit in digits] for digits in TERM_OCCURRENCES]).T
y = ["Pos"] * 6 + ["Neg"] * 4
counts = count_terms(X, y)


def compute_scores(metric):
    score_params = {"base": 10} if metric == "ig" else None
    selector = TermWeightSelector(metric, pos_label="Pos", score_params=score_params)
    return selector.fit_counts(counts).scores_


def format_score(score):
    return f"{score:6.2f}" if score < 1000 else f"{score:6.0e}"


scores_by_term = np.column_stack([compute_scores(metric) for metric in METRICS])
print("term  ", *(f"{metric:>6}" for metric in METRICS))
for i, scores in enumerate(scores_by_term, start=1):
    print(f"Term{i:<2}", *map(format_score, scores))
