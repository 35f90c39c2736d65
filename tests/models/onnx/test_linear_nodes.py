"""The weights of exported linear and compact models, and their memory use."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import termweight as tw

import common
from .helpers import assert_export_matches, export_and_run
from support import linear_models
from support.datasets import LONG_TEXTS, LONG_Y

PEAK_MEMORY_SCRIPT = """
import resource, sys
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
peaks = []
for n_documents in 1, 10_000:
    session.run(None, {"text": np.array(["w1 w2"] * n_documents, object)})
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[1] - peaks[0])
"""


@pytest.mark.parametrize(("name", "wrap", "target"), linear_models.LINEAR_MODEL_CASES)
def test_to_onnx_compact_model_matches_compact_model(name, wrap, target):
    model = linear_models.fit_model(name, wrap, target)
    assert_export_matches(tw.compact_pipeline(model))


def test_to_onnx_loaded_compact_model_of_two_columns_matches_it(tmp_path):
    dataframe = pd.DataFrame({"title": LONG_TEXTS[::-1], "body": LONG_TEXTS})
    columns = make_column_transformer(
        (CountVectorizer(analyzer="char_wb", ngram_range=(2, 3)), "title"),
        (tw.TermWeightVectorizer(k=20), "body"),
    )
    model = make_pipeline(columns, TfidfTransformer(), LinearSVC())
    tw.compact_pipeline(model.fit(dataframe, LONG_Y)).save(tmp_path / "model.xz")
    assert_export_matches(tw.CompactClassifier.load(tmp_path / "model.xz"), dataframe)


@pytest.mark.usefixtures("corpora")
def test_to_onnx_compact_model_of_50_kb_is_under_size_limits():
    texts, y, train, test = common.load_corpus("banking77")
    features = make_union(
        tw.TermWeightVectorizer(k=2500, ngram_range=(1, 2)),
        tw.TermWeightVectorizer(k=2500, analyzer="char_wb", ngram_range=(2, 5)),
    )
    model = make_pipeline(features, TfidfTransformer(sublinear_tf=True), LinearSVC())
    compact = tw.compact_pipeline(model.fit(texts[train], y[train]), max_bytes=50_000)
    serialized = tw.to_onnx(compact).SerializeToString()
    assert len(serialized) < 500_000
    assert len(gzip.compress(serialized)) < 100_000
    labels, _ = export_and_run(compact, texts[test])
    assert np.mean(labels == compact.predict(texts[test])) >= 0.997


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
def test_to_onnx_batch_memory_is_far_below_documents_times_terms(tmp_path):
    terms = [f"w{i}" for i in range(20_000)]
    texts = [" ".join(terms[::2]), " ".join(terms[1::2])]
    model = make_pipeline(CountVectorizer(), TfidfTransformer(), MultinomialNB())
    path = tmp_path / "model.onnx"
    path.write_bytes(tw.to_onnx(model.fit(texts, [0, 1])).SerializeToString())
    output = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, path])
    dense_kib = 10_000 * len(terms) * 4 / 1024
    assert int(output) < dense_kib / 10
