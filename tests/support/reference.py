"""Reference implementations of the metrics and strategies, as loops over documents."""

from math import comb, log, log2, sqrt
from statistics import NormalDist

import numpy as np

SUMMED = {"gini", "expected_cross_entropy", "dfs", "count_chi2"}
ALL_CLASSES = {"information_gain", "gain_ratio", "log_likelihood"}


def divide_or_zero(a, b):
    return a / b if b else 0


def compute_entropy(counts):
    return -sum(c / sum(counts) * log(c / sum(counts)) for c in counts if c)


def compute_information(name, present, absent):
    """Score a term from each class's counts of documents with it and without it."""
    df, rest = sum(present), sum(absent)
    n = df + rest
    gain = compute_entropy([a + b for a, b in zip(present, absent, strict=True)])
    gain = max(
        0, gain - df / n * compute_entropy(present) - rest / n * compute_entropy(absent)
    )
    return {
        "information_gain": gain / log(2),
        "gain_ratio": divide_or_zero(gain, compute_entropy([df, rest])),
        "log_likelihood": 2 * n * gain,
    }[name]


def compute_fisher_score(tp, fp, fn, tn):
    pos, neg, df = tp + fn, fp + tn, tp + fp
    ways = sum(comb(pos, i) * comb(neg, df - i) for i in range(tp, df + 1))
    return log(comb(pos + neg, df)) - log(ways)


class Reference:
    def __init__(self, X, y, weight=None):
        X, y = np.asarray(X), np.asarray(y)
        self.multilabel = y.ndim == 2
        member = (y.T == 1 if self.multilabel else np.unique(y)[:, None] == y).tolist()
        weight = [1] * len(X) if weight is None else list(weight)
        self.X, self.member, self.weight = X, np.array(member), np.array(weight)
        self.V, self.C = X.shape[1], len(member)
        # By class and term, the (value, weight) of the documents inside and outside.
        self.inside, self.outside = (
            [
                [
                    [
                        (x, w)
                        for x, w, m in zip(col, weight, mask, strict=True)
                        if m == side
                    ]
                    for col in X.T.tolist()
                ]
                for mask in member
            ]
            for side in (True, False)
        )
        self.tp, self.fp = self._sum_documents(lambda x: x > 0)
        self.fn, self.tn = self._sum_documents(lambda x: x == 0)
        self.tf, self.tf_outside = self._sum_documents(lambda x: x)
        self.class_tf = [sum(tf) for tf in self.tf]

    def _sum_documents(self, f):
        return (
            [[sum(w * f(x) for x, w in docs) for docs in cls] for cls in side]
            for side in (self.inside, self.outside)
        )

    def compute_token_entropy(self, c, j):
        tf = self.tf[c][j]
        return max(0, -sum(w * x / tf * log(x / tf) for x, w in self.inside[c][j] if x))

    def cell(self, name, c, j):
        tp, fp, fn, tn = self.tp[c][j], self.fp[c][j], self.fn[c][j], self.tn[c][j]
        if name in ALL_CLASSES:
            return compute_information(name, [tp, fp], [fn, tn])
        pos, neg, df, n = tp + fn, fp + tn, tp + fp, tp + fp + fn + tn
        tpr, fpr, V = tp / pos, fp / neg, self.V
        tf, rest = self.tf[c][j], self.tf_outside[c][j]
        T, T_rest = self.class_tf[c], sum(self.tf_outside[c])
        chi2 = divide_or_zero(n * (tp * tn - fp * fn) ** 2, pos * neg * df * (fn + tn))
        cmfs = (tf + 1) ** 2 / ((tf + rest + self.C) * (T + V))
        expected = (tf + rest) * pos / n

        def clip_if_absent(value):
            return value if tp else min(value, 0)

        def compute_z_score(rate):
            return NormalDist().inv_cdf(min(max(rate, 0.0005), 0.9995))

        def compute_weighted_log_odds():
            a, A, b, B = tf + 0.01, T + V * 0.01, rest + 0.01, T_rest + V * 0.01
            return (log(a / (A - a)) - log(b / (B - b))) / sqrt(1 / a + 1 / b)

        def has_excess_entropy():
            mean = (
                sum(self.compute_token_entropy(other, j) for other in range(self.C))
                / self.C
            )
            return self.compute_token_entropy(c, j) > mean + 1e-9

        return {
            "document_frequency": lambda: df,
            "accuracy": lambda: tp - fp,
            "accuracy_ratio": lambda: abs(tpr - fpr),
            "probability_ratio": lambda: tpr / (fpr or 1e-8),
            "odds_ratio": lambda: tp * tn / ((fp or 1) * (fn or 1)),
            "odds_numerator": lambda: tp * tn,
            "f1": lambda: 2 * tp / (pos + df),
            "chi2": lambda: chi2,
            "bns": lambda: abs(compute_z_score(tpr) - compute_z_score(fpr)),
            "cmfs": lambda: cmfs,
            "cmfs_chi": lambda: chi2 * cmfs,
            "ichi": lambda: chi2 * cmfs * has_excess_entropy(),
            "wchi": lambda: df and chi2 * (tf + rest) * log(n / df),
            "gini": lambda: tpr**2 * divide_or_zero(tp, df) ** 2,
            "pmi": lambda: clip_if_absent(
                log((tp + 0.5) * (n + 2) / ((df + 1) * (pos + 1)))
            ),
            "expected_cross_entropy": lambda: tp and tp / n * log(tp * n / (df * pos)),
            "dfs": lambda: divide_or_zero(tp, df) / (1 + fn / pos + fpr),
            "ngl": lambda: sqrt(chi2) * (1 if tp * tn > fp * fn else -1),
            "fisher_exact": lambda: compute_fisher_score(tp, fp, fn, tn),
            "log_odds_ratio": lambda: clip_if_absent(
                log((tp + 0.5) * (tn + 0.5) / ((fp + 0.5) * (fn + 0.5)))
            ),
            "log_count_ratio": lambda: clip_if_absent(
                log((tp + 1) / (sum(self.tp[c]) + V) * (sum(self.fp[c]) + V) / (fp + 1))
            ),
            "relevance_frequency": lambda: log2(2 + tp / max(1, fp)),
            "weighted_log_odds": lambda: 0 if V == 1 else compute_weighted_log_odds(),
            "count_chi2": lambda: divide_or_zero((tf - expected) ** 2, expected),
        }[name]()

    def per_class(self, name):
        cells = [[self.cell(name, c, j) for j in range(self.V)] for c in range(self.C)]
        return np.array(cells, dtype=float)

    def aggregated(self, name, table, aggregate):
        """Aggregate the `per_class` table to one score for each term."""
        auto = aggregate == "auto" and (name == "count_chi2" or not self.multilabel)
        if aggregate == "weighted":
            pos = np.add(self.tp, self.fn)[:, 0]
            scores = pos @ table.clip(min=0) / pos.sum()
        elif auto and name in ALL_CLASSES:
            terms = zip(np.transpose(self.tp), np.transpose(self.fn), strict=True)
            scores = np.array(
                [compute_information(name, *term) for term in terms], dtype=float
            )
        else:
            scores = table.sum(axis=0) if auto and name in SUMMED else table.max(axis=0)
        return self.demote_unseen(scores)

    @property
    def seen(self):
        return np.add(self.tp[0], self.fp[0]) > 0

    def demote_unseen(self, scores):
        return np.where(self.seen, scores, scores[self.seen].min(initial=0))

    def by_score(self, scores):
        seen = self.seen
        return sorted(
            range(self.V), key=lambda j: (seen[j], scores[j], j), reverse=True
        )

    def candidates(self):
        """List, for each class, the terms that pass the significance filter."""
        n, unit_weight = self.weight.sum(), min(1, self.weight.mean())
        sizes = sorted(self.member @ self.weight)
        typical = next(
            size
            for i, size in enumerate(sizes)
            if 2 * sum(sizes[: i + 1]) >= sum(sizes)
        )
        perfect = compute_information("log_likelihood", [typical, 0], [0, n - typical])

        def is_significant(c, j):
            tp, fp, fn, tn = self.tp[c][j], self.fp[c][j], self.fn[c][j], self.tn[c][j]
            return tp * tn > fp * fn and (
                (self.C == 2 and not self.multilabel)
                or (
                    self.cell("log_likelihood", c, j)
                    >= min(15 * unit_weight, 0.01 * perfect)
                    and (tp >= 2 * unit_weight or typical <= 20 * unit_weight)
                )
            )

        return [
            [j for j in range(self.V) if is_significant(c, j)] for c in range(self.C)
        ]

    def round_robin(self, table, scores):
        """Order all the terms by round robin, and then by `scores`."""
        return self._append_by_score(
            scores, interleave_rankings(table, self.candidates(), self.V)
        )

    def _append_by_score(self, scores, selected):
        return selected + [j for j in self.by_score(scores) if j not in selected]

    def coverage(self, name, table, scores, pool_size):
        """Order all the terms by coverage, and then by `scores`."""
        candidates, selected = self.candidates(), []
        while True:
            pool = interleave_rankings(table, candidates, pool_size)
            first = {tuple(self.X[:, j] > 0): j for j in reversed(pool)}
            available = set(first.values()) - set(selected)
            rankings = [[j for j in terms if j in available] for terms in candidates]
            rescored = self._reweight_documents(selected).per_class(name)
            batch = interleave_rankings(rescored, rankings, max(1, len(selected) // 4))
            selected += batch
            if len(pool) >= pool_size and (4 * len(selected) > pool_size or not batch):
                pool_size *= 4
            elif not batch:
                return self._append_by_score(scores, selected)

    def _reweight_documents(self, selected):
        """Return a reference that downweights the documents `selected` explains."""
        candidates, unit_weight = self.candidates(), min(1, self.weight.mean())
        shares = [[] for _ in self.X]
        for c, member in enumerate(self.member):
            rows = np.flatnonzero(member)
            size = self.weight[rows].sum()
            prior, residual = size / self.weight.sum(), np.ones(len(rows))
            for j in set(selected) & set(candidates[c]):
                tp, df = self.tp[c][j], self.tp[c][j] + self.fp[c][j]
                gain = ((tp + unit_weight * prior) / (df + unit_weight) - prior) / (
                    1 - prior
                )
                residual[self.X[rows, j] > 0] *= 1 - gain
            share = np.sqrt(residual) + 0.05
            for i, x in zip(
                rows, share * size / (self.weight[rows] @ share), strict=True
            ):
                shares[i].append(x)
        weight = self.weight * [np.mean(share or 1) for share in shares]
        y = self.member.T if self.multilabel else self.member.argmax(axis=0)
        reweighted = Reference(self.X, y, weight.tolist())
        reweighted.class_tf = self.class_tf  # totals over the vocabulary are not redone
        return reweighted


def interleave_rankings(table, candidates, n):
    """Select each class's best remaining term, in complete rounds, up to `n`."""
    rankings = [
        sorted(((table[c, j], j) for j in terms), reverse=True)
        for c, terms in enumerate(candidates)
    ]
    rankings.sort(reverse=True)
    selected = []
    while len(selected) < min(n, len(set().union(*candidates))):
        for terms in rankings:
            selected += [j for _, j in terms if j not in selected][:1]
    return selected
