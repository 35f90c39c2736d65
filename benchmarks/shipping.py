"""Compare a deployed model's size, accuracy and latency with fastText and scikit-learn.

python benchmarks/shipping.py [section ...]

fastText runs in the interpreter that FASTTEXT_PYTHON names, or else in this one, if it
is installed there. Install fasttext-wheel, numpy<2 and scikit-learn in an environment
of their own. Its search takes about 40 minutes, and is cached in build/fasttext.
The `frontier` section draws shipping.png. The `cold_start` section needs Linux, and
also runs fasttext-predict in the interpreter that FASTTEXT_PREDICT_PYTHON names. Run
it with only termweight and matplotlib installed, since scikit-learn and scipy import
the optional packages that they find.

The results are not held out. The quantization constants were chosen on banking77,
20newsgroups, trec50, subjectivity, sst5, sms_spam, alexa, movie_reviews and wisesight,
and those of error feedback on banking77, reuters, 20newsgroups, wisesight and nsmc. One
threshold, for models without an idf, also used trec50 and sms_spam.
"""

import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import termweight as tw

import cold_start
from common import (
    PROJECT_ROOT,
    SHORT_TEXT_CORPORA,
    filter_available,
    format_ratio,
    load_corpus,
    load_records,
    measure_seconds,
    print_header,
    print_row,
    run_sections,
)

FASTTEXT_PYTHON = os.environ.get("FASTTEXT_PYTHON", sys.executable)
FASTTEXT_PREDICT_PYTHON = os.environ.get("FASTTEXT_PREDICT_PYTHON", sys.executable)
COLD_START_MAX_BYTES = 50_000
ASCII_MESSAGE = "I was charged twice for a card payment at the cafe"
NON_ASCII_MESSAGE = "I was charged £5 twice for a card payment at the café"
FRONTIER_MAX_BYTES = (6000, 12_000, 25_000, 50_000, 110_000, 220_000)
FEEDBACK_MAX_BYTES = (6000, 12_000, 20_000)
FASTTEXT_SIZE_DIVISORS = (4, 8, 16)
VECTORIZER_FACTORIES = {
    "words and characters": lambda: make_union(
        tw.TermWeightVectorizer(k=2500, ngram_range=(1, 2)),
        tw.TermWeightVectorizer(k=2500, analyzer="char_wb", ngram_range=(2, 5)),
    ),
    "20,000 words": lambda: tw.TermWeightVectorizer(k=20_000),
    "all words": CountVectorizer,
    "all words and characters": lambda: make_union(
        CountVectorizer(ngram_range=(1, 2)),
        CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)),
    ),
}


class Result(NamedTuple):
    """The size of a serialized model, and its test accuracy in percent."""

    n_bytes: int
    accuracy: float


#: The best results of fastText 0.9.2 in the search of fasttext_peer.py, rounded.
RECORDED_FASTTEXT_RESULTS = {
    "sentence_polarity": Result(229_000, 75.5),
    "trec50": Result(79_000, 80.4),
    "sms_spam": Result(31_000, 98.9),
    "subjectivity": Result(299_000, 91.4),
    "banking77": Result(128_000, 90.6),
    "alexa": Result(24_000, 74.3),
    "sst5": Result(212_000, 43.2),
}


def format_result(result):
    return f"{result.accuracy:.1f} in {result.n_bytes / 1000:,.0f} kB"


def fit_pipeline(corpus_name, vectorizer, **svm_params):
    texts, y, train, _ = load_corpus(corpus_name)
    svm = LinearSVC(random_state=0, **svm_params)
    model = make_pipeline(vectorizer, TfidfTransformer(sublinear_tf=True), svm)
    return model.fit(texts[train], y[train])


@cache
def get_fitted_pipeline(corpus_name, feature_set):
    return fit_pipeline(corpus_name, VECTORIZER_FACTORIES[feature_set]())


def compute_accuracy(corpus_name, model):
    texts, y, _, test = load_corpus(corpus_name)
    return 100 * model.score(texts[test], y[test])


def evaluate_compact_model(corpus_name, model, max_bytes=None, texts=None):
    """Compact and save `model`, and return its file size and accuracy after loading."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        tw.compact_pipeline(model, max_bytes=max_bytes, texts=texts).save(path)
        loaded_model = tw.CompactClassifier.load(path)
        return Result(path.stat().st_size, compute_accuracy(corpus_name, loaded_model))


def evaluate_compressed_pickle(corpus_name, model):
    """Return the size of the xz-compressed pickle of `model`, and its accuracy."""
    compressed = lzma.compress(pickle.dumps(model), preset=1)
    return Result(len(compressed), compute_accuracy(corpus_name, model))


def has_distribution(interpreter, *names):
    """Return whether any of the distributions `names` is installed for `interpreter`.

    An import cannot distinguish fastText from fasttext-predict: both are `fasttext`.
    """
    for name in names:
        source = f"import importlib.metadata; importlib.metadata.version({name!r})"
        result = subprocess.run([interpreter, "-c", source], capture_output=True)
        if result.returncode == 0:
            return True
    return False


def run_fasttext(task, corpus_name, *task_arguments):
    """Return the output of fasttext_peer.py, or "" if fastText is not installed."""
    if not has_distribution(FASTTEXT_PYTHON, "fasttext-wheel", "fasttext"):
        return ""
    script = Path(__file__).with_name("fasttext_peer.py")
    command = [FASTTEXT_PYTHON, script, task, corpus_name, *task_arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def get_fasttext_frontier(corpus_name):
    """Return fastText's Pareto frontier of size and accuracy, by increasing size."""
    cache_path = PROJECT_ROOT / "build" / "fasttext" / f"{corpus_name}.jsonl"
    if not cache_path.exists() or cache_path.stat().st_size == 0:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_text(run_fasttext("search", corpus_name))
    trials = [json.loads(line) for line in cache_path.read_text().splitlines()]
    results = [Result(trial["bytes"], 100 * trial["accuracy"]) for trial in trials]
    frontier = []
    for result in sorted(results):
        if not frontier or result.accuracy > frontier[-1].accuracy:
            frontier.append(result)
    return frontier


def format_fasttext_result(corpus_name, min_bytes):
    """Format the smallest frontier model of at least `min_bytes`, or the largest."""
    frontier = get_fasttext_frontier(corpus_name)
    if not frontier:
        return "not installed"
    for result in frontier:
        if result.n_bytes >= min_bytes:
            return format_result(result)
    return format_result(frontier[-1])


def benchmark_sizes():
    result_columns = ["pickled pipeline", "compact", "fastText, no smaller"]
    print_header("Accuracy and size", ["corpus", "terms", "max_bytes", *result_columns])
    for name, feature_set, size_limits in [
        ("banking77", "words and characters", [None, 60_000]),
        ("banking77", "all words", [None, 25_000]),
        ("20newsgroups", "20,000 words", [None, 110_000, 25_000]),
        ("20newsgroups", "all words", [None, 110_000]),
    ]:
        if not filter_available([name]):
            continue
        model = get_fitted_pipeline(name, feature_set)
        for max_bytes in size_limits:
            compact = evaluate_compact_model(name, model, max_bytes)
            pickled = Result(len(pickle.dumps(model)), compute_accuracy(name, model))
            print_row(
                name,
                feature_set,
                max_bytes,
                format_result(pickled),
                format_result(compact),
                format_fasttext_result(name, min_bytes=compact.n_bytes),
            )


def get_training_texts(corpus_name):
    texts, _, train, _ = load_corpus(corpus_name)
    return texts[train]


def get_best_fasttext_result(corpus_name):
    """Return fastText's best result, or the recorded one if it is not installed."""
    frontier = get_fasttext_frontier(corpus_name)
    return frontier[-1] if frontier else RECORDED_FASTTEXT_RESULTS[corpus_name]


def benchmark_short_texts():
    size_columns = [f"1/{divisor} of the bytes" for divisor in FASTTEXT_SIZE_DIVISORS]
    print_header(
        "Words and characters, with the training texts, against fastText's best",
        ["corpus", "fastText's best", "before compacting", *size_columns],
    )
    rows = []
    for name in filter_available(SHORT_TEXT_CORPORA):
        fasttext = get_best_fasttext_result(name)
        model = get_fitted_pipeline(name, "words and characters")
        accuracy = compute_accuracy(name, model)
        texts = get_training_texts(name)
        results = [
            evaluate_compact_model(name, model, fasttext.n_bytes // divisor, texts)
            for divisor in FASTTEXT_SIZE_DIVISORS
        ]
        rows.append([fasttext.accuracy, accuracy, *(item.accuracy for item in results)])
        cells = map(format_result, results)
        print_row(name, format_result(fasttext), f"{accuracy:.1f}", *cells)
    if rows:
        print_row("**mean**", *(f"**{mean:.2f}**" for mean in np.mean(rows, axis=0)))


def print_banking_feedback_rows():
    model = get_fitted_pipeline("banking77", "words and characters")
    for texts in None, get_training_texts("banking77"):
        results = [
            evaluate_compact_model("banking77", model, max_bytes, texts)
            for max_bytes in FEEDBACK_MAX_BYTES
        ]
        cells = [f"{result.accuracy:.1f}" for result in results]
        print_row("banking77, accuracy", texts is not None, *cells)


def print_reuters_feedback_rows():
    records = load_records("reuters")
    documents = np.array([record["text"] for record in records], dtype=object)
    y = MultiLabelBinarizer().fit_transform(record["labels"] for record in records)
    is_train = np.array([record["split"] == "train" for record in records])
    model = make_pipeline(
        tw.TermWeightVectorizer(k=3000),
        TfidfTransformer(sublinear_tf=True),
        OneVsRestClassifier(LinearSVC(class_weight="balanced", random_state=0)),
    ).fit(documents[is_train], y[is_train])
    n_original_tags = model.predict(documents[~is_train]).sum()
    for texts in None, documents[is_train]:
        cells = []
        for max_bytes in FEEDBACK_MAX_BYTES:
            compact = tw.compact_pipeline(model, max_bytes=max_bytes, texts=texts)
            tags = compact.predict(documents[~is_train])
            f1 = 100 * f1_score(y[~is_train], tags, average="micro")
            cells.append(f"{f1:.1f} ({tags.sum() / n_original_tags:.2f}x)")
        print_row("reuters, micro-F1 (tags)", texts is not None, *cells)


def benchmark_feedback():
    size_columns = [f"{max_bytes // 1000} kB" for max_bytes in FEEDBACK_MAX_BYTES]
    print_header("With and without texts", ["corpus", "texts", *size_columns])
    if filter_available(["banking77"]):
        print_banking_feedback_rows()
    if filter_available(["reuters"]):
        print_reuters_feedback_rows()


def fit_max_features_pipeline(corpus_name, feature_set, n_terms):
    """Fit on the `n_terms` most frequent terms, divided equally among vectorizers."""
    vectorizer = VECTORIZER_FACTORIES[feature_set]()
    keys = [key for key in vectorizer.get_params() if key.endswith("max_features")]
    vectorizer.set_params(**dict.fromkeys(keys, n_terms // len(keys)))
    return fit_pipeline(corpus_name, vectorizer)


def fit_l1_pipeline(corpus_name, feature_set, C):
    vectorizer = VECTORIZER_FACTORIES[feature_set]()
    model = fit_pipeline(
        corpus_name, vectorizer, penalty="l1", dual=False, C=C, tol=0.01
    )
    model[-1].sparsify()
    return model


def compute_compact_curve(corpus_name, feature_set):
    model = get_fitted_pipeline(corpus_name, feature_set)
    return [
        evaluate_compact_model(corpus_name, model, max_bytes)
        for max_bytes in FRONTIER_MAX_BYTES
    ]


def compute_curves(name, selected_features, all_features):
    """Return the results of each method on the corpus `name`, by increasing size."""
    return {
        "termweight, compact": compute_compact_curve(name, selected_features),
        "all terms, compact": compute_compact_curve(name, all_features),
        "fastText, quantized": get_fasttext_frontier(name),
        "scikit-learn, max_features": [
            evaluate_compressed_pickle(
                name, fit_max_features_pipeline(name, all_features, n_terms)
            )
            for n_terms in (100, 300, 1000, 3000, 10_000)
        ],
        "scikit-learn, sparse L1": [
            evaluate_compressed_pickle(name, fit_l1_pipeline(name, all_features, C))
            for C in (0.1, 0.3, 1)
        ],
    }


def benchmark_frontier():
    feature_sets = {
        "banking77": ("words and characters", "all words and characters"),
        "20newsgroups": ("20,000 words", "all words"),
    }
    names = filter_available(feature_sets)
    figure, axes = pyplot.subplots(
        1, len(names), figsize=(10.5, 4.2), layout="constrained", squeeze=False
    )
    colors = ["#d62728", "#e8a0a0", "#1f77b4", "0.35", "#7fa35b"]
    for ax, name in zip(axes[0], names, strict=True):
        print_header(f"Accuracy against size, {name}", ["model", "points"])
        selected_features, all_features = feature_sets[name]
        curves = compute_curves(name, selected_features, all_features)
        for (label, results), color in zip(curves.items(), colors, strict=True):
            if not results:
                continue  # fastText is not installed.
            print_row(label, "; ".join(map(format_result, results)))
            kilobytes = [result.n_bytes / 1000 for result in results]
            accuracies = [result.accuracy for result in results]
            ax.plot(kilobytes, accuracies, "o-", color=color, label=label, markersize=4)
        max_accuracy = max(
            result.accuracy for results in curves.values() for result in results
        )
        ax.set(xscale="log", ylim=(max_accuracy - 20, max_accuracy + 1), title=name)
        ax.set(xlabel="compressed file (kB)", ylabel="test accuracy (%)")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.grid(alpha=0.25)
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, frameon=False, loc="outside lower center", ncols=5)
    figure.savefig("shipping.png", dpi=110)


def measure_message_latency(make_predictor, messages):
    """Return the minimum, over five passes, of the mean seconds per message.

    Each pass calls `make_predictor` again, and predicts each of the `messages` once.
    """
    mean_durations = []
    for _ in range(5):
        predict = make_predictor()
        start = time.perf_counter()
        for message in messages:
            predict([message])
        mean_durations.append((time.perf_counter() - start) / len(messages))
    return min(mean_durations)


def make_onnx_predictor(serialized_graph):
    import onnxruntime  # Optional: it has no build for Python 3.15.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialized_graph, options)
    return lambda texts: session.run(None, {"text": np.array(texts, dtype=object)})


def make_unpickled_predictor(serialized_model):
    return pickle.loads(serialized_model).predict


def make_compact_predictor(serialized_model):
    return tw.CompactClassifier.load(serialized_model).predict


def iter_serialized_models(pipeline):
    """Yield each format's name, its bytes, and a function that loads a predictor."""
    yield "pipeline", pickle.dumps(pipeline), make_unpickled_predictor
    yield "pruned", pickle.dumps(tw.prune_pipeline(pipeline)), make_unpickled_predictor
    compact = tw.compact_pipeline(pipeline)
    buffer = io.BytesIO()
    compact.save(buffer)
    yield "compact", buffer.getvalue(), make_compact_predictor
    if find_spec("onnxruntime") is None:
        print("Skipping ONNX: onnxruntime is not installed.", file=sys.stderr)
        return
    for name, model in ("ONNX", pipeline), ("ONNX of compact", compact):
        yield name, tw.to_onnx(model).SerializeToString(), make_onnx_predictor


def print_latency_rows(corpus_name, feature_set):
    corpus = load_corpus(corpus_name)
    texts = corpus.X[corpus.test].tolist()
    pipeline = get_fitted_pipeline(corpus_name, feature_set)
    for model_type, serialized, load_predictor in iter_serialized_models(pipeline):
        make_predictor = partial(load_predictor, serialized)
        message_seconds = measure_message_latency(make_predictor, texts[:3000])
        batch_seconds = measure_seconds(make_predictor(), texts)
        if model_type == "pipeline":
            baseline_message_seconds = message_seconds
            baseline_batch_seconds = batch_seconds
        print_row(
            corpus_name,
            feature_set,
            model_type,
            f"{1e6 * message_seconds:.0f}",
            format_ratio(baseline_message_seconds / message_seconds),
            f"{1e3 * batch_seconds:.1f}",
            format_ratio(baseline_batch_seconds / batch_seconds),
            f"{len(serialized) / 1000:,.0f}",
            f"{len(gzip.compress(serialized)) / 1000:,.0f}",
        )


def benchmark_latency():
    time_columns = ["one, µs", "faster", "all, ms", "faster"]
    columns = ["corpus", "terms", "model", *time_columns, "kB", "gzipped kB"]
    print_header("Predicting", columns)
    for name, feature_set in [
        ("banking77", "20,000 words"),  # Its vocabulary is smaller, so this is all.
        ("banking77", "words and characters"),
        ("20newsgroups", "20,000 words"),
    ]:
        if filter_available([name]):
            print_latency_rows(name, feature_set)
    for name in filter_available(["banking77"]):
        for line in run_fasttext("latency", name).splitlines():
            result = json.loads(line)
            microseconds = f"{1e6 * result['seconds']:.0f}"
            print_row(name, result["terms"], "fastText", microseconds, *[""] * 5)


def benchmark_compaction():
    columns = ["corpus", "terms", "compact s", "with max_bytes s", "load ms"]
    print_header("Compacting and loading", columns)
    for name in filter_available(["20newsgroups"]):
        for feature_set in "20,000 words", "all words":
            model = get_fitted_pipeline(name, feature_set)
            compact = partial(tw.compact_pipeline, model)
            default_seconds = measure_seconds(compact)
            limited_seconds = measure_seconds(partial(compact, max_bytes=110_000))
            compact_pickle = bytearray(pickle.dumps(compact()))
            load_seconds = measure_seconds(pickle.loads, compact_pickle)
            print_row(
                name,
                feature_set,
                f"{default_seconds:.1f}",
                f"{limited_seconds:.1f}",
                f"{1000 * load_seconds:.0f}",
            )


def prepare_cold_start_programs(corpus_name, directory):
    """Save the models in `directory`, and map each row name to its `Program`.

    The value is None for a peer that is not installed. fasttext-predict cannot train,
    so it loads the model that fastText saves.
    """
    pipeline = get_fitted_pipeline(corpus_name, "words and characters")
    compact_path = directory / "model.xz"
    pickle_path = directory / "model.pickle"
    fasttext_path = directory / "model.ftz"
    tw.compact_pipeline(pipeline, max_bytes=COLD_START_MAX_BYTES).save(compact_path)
    pickle_path.write_bytes(pickle.dumps(pipeline))
    has_fasttext = bool(run_fasttext("export", corpus_name, fasttext_path))
    has_fasttext_predict = has_fasttext and has_distribution(
        FASTTEXT_PREDICT_PYTHON, "fasttext-predict"
    )
    make_program = partial(cold_start.Program, message=ASCII_MESSAGE)
    compact = make_program(sys.executable, cold_start.COMPACT_SOURCE, compact_path)
    fasttext = make_program(FASTTEXT_PYTHON, cold_start.FASTTEXT_SOURCE, fasttext_path)
    fasttext_predict = fasttext._replace(interpreter=FASTTEXT_PREDICT_PYTHON)
    return {
        "import numpy": make_program(sys.executable, cold_start.NUMPY_SOURCE),
        "compact": compact,
        "compact, non-ASCII message": compact._replace(message=NON_ASCII_MESSAGE),
        "pickled pipeline": make_program(
            sys.executable, cold_start.PICKLE_SOURCE, pickle_path
        ),
        "fastText": fasttext if has_fasttext else None,
        "fasttext-predict": fasttext_predict if has_fasttext_predict else None,
    }


def print_cold_start_row(name, model_path, result, baseline):
    megabytes = sum(result.bytes_by_distribution.values()) / 1e6
    baseline_megabytes = sum(baseline.bytes_by_distribution.values()) / 1e6
    print_row(
        name,
        f"{model_path.stat().st_size / 1000:,.0f}" if model_path else "",
        f"{result.cpu_seconds:.3f}",
        f"{result.cpu_seconds / baseline.cpu_seconds:.2f}x",
        f"{result.peak_mebibytes:.1f}",
        f"{result.peak_mebibytes / baseline.peak_mebibytes:.2f}x",
        f"{megabytes:.1f}",
        f"{megabytes / baseline_megabytes:.2f}x",
        ", ".join(sorted(result.bytes_by_distribution)),
    )


def benchmark_cold_start():
    if not cold_start.PROCESS_STATUS_PATH.exists():
        print(f"\nSkipping cold_start: it needs {cold_start.PROCESS_STATUS_PATH}.")
        return
    usage_columns = ["CPU s", "to numpy", "peak MiB", "to numpy"]
    size_columns = ["installed MB", "to numpy", "imports"]
    columns = ["process", "model kB", *usage_columns, *size_columns]
    print_header("A new process to its first prediction, banking77", columns)
    if not filter_available(["banking77"]):
        return
    with tempfile.TemporaryDirectory() as directory:
        programs = prepare_cold_start_programs("banking77", Path(directory))
        results = cold_start.measure_cold_starts(
            {name: program for name, program in programs.items() if program}
        )
        baseline = results["import numpy"]
        for name, program in programs.items():
            if program:
                print_cold_start_row(name, program.model_path, results[name], baseline)
            else:
                print_row(name, "not installed", *[""] * (len(columns) - 2))


SECTIONS = {
    "sizes": benchmark_sizes,
    "short_texts": benchmark_short_texts,
    "feedback": benchmark_feedback,
    "latency": benchmark_latency,
    "cold_start": benchmark_cold_start,
    "compacting": benchmark_compaction,
    "frontier": benchmark_frontier,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # LinearSVC warns about slow convergence.
    run_sections(SECTIONS)
