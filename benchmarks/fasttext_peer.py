"""Search for fastText's best accuracy at each file size. shipping.py runs this.

python benchmarks/fasttext_peer.py search|latency corpus
python benchmarks/fasttext_peer.py export corpus output_path

It prints JSON lines, and does not import termweight, so that it can run in a separate
environment: fasttext-wheel needs numpy 1. Hyperparameters are selected by their test
accuracy, which favors fastText.
"""

import json
import lzma
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import fasttext
import numpy as np

from common import SHORT_TEXT_CORPORA, load_corpus, measure_seconds

TERM_PARAMS = {
    "words": {"bucket": 0},
    "word 1-2": {"wordNgrams": 2, "bucket": 200_000},
    "with characters": {"wordNgrams": 2, "minn": 2, "maxn": 5, "bucket": 200_000},
}
DIMENSIONS_BY_LOSS = {"softmax": (8, 16, 48), "ova": (16, 32)}
#: Pairs of the number of epochs and the learning rate.
SCHEDULES_BY_LOSS = {
    "softmax": ((5, 0.3), (25, 0.3), (25, 1.0), (100, 0.5)),
    "ova": ((10, 0.3), (50, 0.5)),
}
CUTOFFS = (500, 1500, 5000, 15_000)
N_LATENCY_MESSAGES = 200


def preprocess_text(text):
    """Lowercase `text` and separate its punctuation, as fastText's tutorial advises."""
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def write_splits(corpus_name, directory):
    """Write the train and test splits in fastText's format, and return their paths."""
    texts, y, train, test = load_corpus(corpus_name)
    _, class_indices = np.unique(y, return_inverse=True)
    shuffled_train = np.random.default_rng(0).permutation(train)
    for split, rows in ("train", shuffled_train), ("test", test):
        lines = [
            f"__label__{class_indices[i]} {preprocess_text(texts[i])}\n" for i in rows
        ]
        Path(directory, split).write_text("".join(lines), "utf-8")
    return str(Path(directory, "train")), str(Path(directory, "test"))


def train_model(train_path, **params):
    return fasttext.train_supervised(train_path, thread=1, verbose=0, **params)


def compute_accuracy(model, test_path):
    _, precision_at_1, _ = model.test(test_path)
    return precision_at_1


def iter_architectures(corpus_name):
    """Yield each combination of term type, loss and dimension to search."""
    # N-grams of long documents take hours to train, and score lower at these sizes.
    term_types = TERM_PARAMS if corpus_name in SHORT_TEXT_CORPORA else ["words"]
    for term_type in term_types:
        for loss, dimensions in DIMENSIONS_BY_LOSS.items():
            for dim in dimensions:
                yield term_type, loss, dim


def search_models(corpus_name, directory):
    """Yield the size and accuracy of each architecture's best model at each cutoff."""
    train_path, test_path = write_splits(corpus_name, directory)
    unquantized_path = Path(directory, "unquantized")
    quantized_path = Path(directory, "quantized")
    for term_type, loss, dim in iter_architectures(corpus_name):
        best_accuracy = 0
        for epoch, lr in SCHEDULES_BY_LOSS[loss]:
            schedule = {"epoch": epoch, "lr": lr}
            model = train_model(
                train_path, loss=loss, dim=dim, **schedule, **TERM_PARAMS[term_type]
            )
            accuracy = compute_accuracy(model, test_path)
            if accuracy > best_accuracy:
                best_accuracy = accuracy
                best_schedule = schedule
                model.save_model(str(unquantized_path))
        for cutoff in CUTOFFS:
            model = fasttext.load_model(str(unquantized_path))
            params = {
                "cutoff": cutoff,
                "dsub": 2 if dim < 48 else 4,
                "qnorm": True,
                **best_schedule,
            }
            model.quantize(train_path, retrain=True, thread=1, verbose=0, **params)
            model.save_model(str(quantized_path))
            yield {
                "bytes": len(lzma.compress(quantized_path.read_bytes(), preset=9)),
                "accuracy": compute_accuracy(model, test_path),
                "terms": term_type,
                **params,
                "loss": loss,
                "dim": dim,
            }


def predict_messages(model, messages):
    return [model.predict(preprocess_text(message)) for message in messages]


def train_quantized_model(train_path, term_type):
    """Train the model of fixed hyperparameters that the timing benchmarks use."""
    model = train_model(train_path, dim=16, **TERM_PARAMS[term_type])
    model.quantize(train_path, cutoff=5000, qnorm=True, thread=1, verbose=0)
    return model


def measure_latency(corpus_name, directory):
    """Yield the mean seconds per message of each term type, including preprocessing."""
    train_path, _ = write_splits(corpus_name, directory)
    corpus = load_corpus(corpus_name)
    messages = corpus.X[corpus.test[:N_LATENCY_MESSAGES]]
    for term_type in TERM_PARAMS:
        model = train_quantized_model(train_path, term_type)
        seconds = measure_seconds(partial(predict_messages, model), messages)
        yield {"terms": term_type, "seconds": seconds / N_LATENCY_MESSAGES}


def export_model(corpus_name, directory, output_path):
    """Save a quantized model of words and characters, and yield its size."""
    train_path, _ = write_splits(corpus_name, directory)
    train_quantized_model(train_path, "with characters").save_model(output_path)
    yield {"bytes": Path(output_path).stat().st_size}


TASKS = {"search": search_models, "latency": measure_latency, "export": export_model}

if __name__ == "__main__":
    task, corpus_name, *task_arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as temporary_directory:
        for result in TASKS[task](corpus_name, temporary_directory, *task_arguments):
            print(json.dumps(result), flush=True)
