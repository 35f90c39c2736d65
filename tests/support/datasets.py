"""Small inputs that many tests share."""

import numpy as np
from scipy import sparse

import termweight

METRICS = termweight.get_metric_names()
TOKEN_METRICS = ["cmfs", "cmfs_chi", "count_chi2", "ichi", "wchi", "weighted_log_odds"]
DOCUMENT_METRICS = [name for name in METRICS if name not in TOKEN_METRICS]
STRATEGIES = ["round_robin", "coverage", "top_k", "max", "weighted"]


def parse_columns(*digits):
    """Build a matrix from one string of digits for each term."""
    return np.array([[int(digit) for digit in column] for column in digits]).T


X_BINARY = parse_columns(
    "11110000", "11101000", "10101010", "11111111", "00000000", "00001100"
)
Y_BINARY = np.array([1, 1, 1, 1, 0, 0, 0, 0])
CHI2_BINARY = [8, 2, 0, 0, 0, 8 / 3]
X_MULTICLASS = parse_columns("1111000000", "1111000000", "0000111100", "0000000010")
Y_MULTICLASS = np.array(list("aaaabbbbcc"))
TEXTS = ["goal match the", "goal team the", "vote law the", "vote tax the"]
TOPICS = ["sport", "sport", "news", "news"]


def compute_scores(name, *args, **options):
    """Call the metric of this `name`, and drop any p-values."""
    result = getattr(termweight, name)(*args, **options)
    return result[0] if isinstance(result, tuple) else result


def make_count_matrix(seed=0, rows=60, terms=40, classes=4, multilabel=False, rate=4):
    """Generate dense counts of rare and common terms, in unbalanced classes."""
    rng = np.random.default_rng(seed)
    share = rng.dirichlet(np.full(classes, 2.0))
    y = np.concatenate(
        [np.arange(classes), rng.choice(classes, rows - classes, p=share)]
    )
    rate = rng.gamma(0.7, size=(classes, terms)) * rate / np.arange(1, terms + 1)
    X = rng.poisson(rate[y])
    if multilabel:
        y = (np.eye(classes)[y] + (rng.random((rows, classes)) < 0.2)).clip(0, 1)
        y[-2:] = 0
    return X, y.astype(int)


_COUNTS, LONG_Y = make_count_matrix(rows=120, terms=200, rate=12)
LONG_TEXTS = [
    " the ".join(f"Wörd{j}" for j in np.repeat(np.arange(200), row)) for row in _COUNTS
]


def make_noncanonical_csr(X, seed=0):
    """Convert `X` to CSR with explicit zeros and duplicate, unsorted entries."""
    rng = np.random.default_rng(seed)
    data, indices, indptr = [], [], [0]
    for values in X:
        entries = [(j, 0) for j in rng.choice(len(values), 2)]
        for j in np.flatnonzero(values):
            entries += [(j, 1), (j, values[j] - 1)] if values[j] > 1 else [(j, 1)]
        for i in rng.permutation(len(entries)):
            indices.append(entries[i][0])
            data.append(entries[i][1])
        indptr.append(len(data))
    return sparse.csr_matrix((data, indices, indptr), shape=X.shape)


def get_storage_arrays(X):
    """Return the arrays in which `X` is stored."""
    if not sparse.issparse(X):
        return [np.asarray(X)]
    return (
        [X.data, X.row, X.col] if X.format == "coo" else [X.data, X.indices, X.indptr]
    )


@termweight.metric
def lift(t, *, prior=1.0):
    """Compute a custom metric. Saved files refer to it by this name."""
    return t.tp / (t.fp + prior)
