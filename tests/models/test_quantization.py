"""Test the quantization of weights, and the choice of the default step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from termweight import TermWeightVectorizer, compact_pipeline
from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.output_layer import OutputLayer
from termweight._inference.text.analyzer import Analyzer
from termweight._models.quantization import WeightQuantizer
from termweight._text.options import get_analyzer_options

import common


def build_quantizer(weights, *, idf=None, activations=()):
    """Build a quantizer of terms whose sorted order is that of the rows."""
    n_terms, n_outputs = weights.shape
    idf = np.ones(n_terms) if idf is None else idf
    source = FeatureSource(
        {f"term{index:05}": index for index in range(n_terms)},
        Analyzer(get_analyzer_options(CountVectorizer())),
    )
    block = WeightBlock(
        source=source,
        columns=np.arange(n_terms),
        tf="raw",
        idf=idf,
        norm=0,
        group=0,
        weights=weights,
        output_offset=0,
        frequency=np.exp(1 - idf),
    )
    output_layer = OutputLayer(
        np.arange(max(n_outputs, 2)), np.zeros((1, n_outputs)), activations
    )
    return WeightQuantizer(LinearModel([block], output_layer))


def quantize_with_unit_step(weights):
    """Quantize as under a size limit, with frequencies of 1 and so a step of 1."""
    return build_quantizer(np.array(weights)).quantize_model(1.0)


def test_quantization_step_for_rare_terms_is_larger_than_for_common_terms():
    idf = np.repeat([1.0, 1 + np.log(1000)], 500)
    weights = np.random.default_rng(0).normal(size=(1000, 1))
    quantizer = build_quantizer(weights, idf=idf)
    (block,) = quantizer.quantize_model(quantizer.base_multiplier).blocks
    bin_idf, bin_step = block.bin_parameters.T
    common_step, rare_step = bin_idf * bin_step
    # Rate-distortion theory gives a ratio of sqrt(1000) = 32, and equal steps give 1.
    assert 10 < rare_step / common_step < 32


def test_quantization_under_size_limit_rounds_toward_zero_in_dead_zone():
    (block,) = quantize_with_unit_step([[5, 0.55, -0.55, 1.55, 0.7, -1.7]]).blocks
    assert block.integer_weights.tolist() == [[5, 0, 0, 1, 1, -2]]


def test_quantization_under_size_limit_drops_term_with_small_error_reduction():
    # Storing 1 for 0.7 reduces the squared error by 0.4, and for 0.9 by 0.8.
    model = quantize_with_unit_step([[0.7, 0], [0.9, 0], [0.7, -0.7], [0.1, 0]])
    assert model.sources[0].terms == ["term00001", "term00002"]


def test_quantization_weights_at_base_step_are_within_half_step():
    weights = np.random.default_rng(0).normal(size=(300, 3))
    quantizer = build_quantizer(weights)
    step = quantizer.base_multiplier
    (block,) = quantizer.quantize_model(step).blocks
    assert_allclose(block.integer_weights * step, weights, rtol=0, atol=step / 2)


def test_quantization_softmax_weights_with_offsets_give_sparse_integers():
    rng = np.random.default_rng(0)
    sparse_weights = np.zeros((90, 9))
    sparse_weights[np.arange(90), np.arange(90) % 9] = rng.uniform(1, 3, 90)
    weights = (
        sparse_weights + rng.uniform(-9, -7, 9) + rng.uniform(-1, 1, (90, 1)) / 1e4
    )
    quantizer = build_quantizer(weights, activations=("softmax",))
    step = quantizer.base_multiplier
    (block,) = quantizer.quantize_model(step).blocks
    assert_array_equal(block.integer_weights != 0, sparse_weights != 0)
    restored = block.integer_weights * step + block.offset
    assert_allclose(np.diff(restored), np.diff(weights), rtol=0, atol=step)


def test_quantization_weights_without_softmax_keep_absolute_values():
    weights = np.random.default_rng(0).normal(-8, 0.1, size=(50, 4))
    quantizer = build_quantizer(weights)
    step = quantizer.base_multiplier
    (block,) = quantizer.quantize_model(step).blocks
    restored = block.integer_weights * step + block.offset
    assert_allclose(restored, weights, rtol=0, atol=step / 2)


def compute_change_rate(model, texts):
    is_changed = compact_pipeline(model).predict(texts) != model.predict(texts)
    return is_changed.reshape(len(texts), -1).any(axis=1).mean()


def generate_short_texts(n_documents, n_classes):
    """Generate texts of one word that suggests the class, and two that do not."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_documents)
    topic_words = (y + rng.geometric(0.3, n_documents)) % n_classes
    words = np.column_stack([topic_words, rng.integers(90, 150, (n_documents, 2))])
    return [" ".join(f"word{index}" for index in row) for row in words], y


def test_quantization_default_step_with_small_margins_changes_under_one_percent():
    texts, y = generate_short_texts(9000, 80)
    model = make_pipeline(TermWeightVectorizer(k=60), ComplementNB())
    assert compute_change_rate(model.fit(texts[:5000], y[:5000]), texts[5000:]) < 0.01


def test_quantization_default_step_with_many_labels_changes_under_one_percent_of_rows():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.1, size=(2000, 100))
    scores = counts @ rng.normal(size=(100, 40))
    y = (scores > np.quantile(scores, 0.8)).astype(int)
    words = np.array([f"word{index}" for index in range(100)])
    texts = [" ".join(words.repeat(row)) for row in counts]
    model = make_pipeline(CountVectorizer(), OneVsRestClassifier(MultinomialNB()))
    assert compute_change_rate(model.fit(texts[:1000], y[:1000]), texts[1000:]) < 0.01


def test_quantization_repeated_on_same_model_gives_same_bytes(tmp_path):
    texts, y = generate_short_texts(2000, 40)
    model = make_pipeline(TermWeightVectorizer(k=60), ComplementNB()).fit(texts, y)
    compact_pipeline(model).save(tmp_path / "first")
    compact_pipeline(model).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.usefixtures("corpora")
def test_quantization_default_step_on_banking77_changes_under_one_percent():
    texts, y, train, test = common.load_corpus("banking77")
    model = make_pipeline(TermWeightVectorizer(k=100), ComplementNB())
    assert compute_change_rate(model.fit(texts[train], y[train]), texts[test]) < 0.01


@pytest.mark.usefixtures("corpora")
def test_quantization_default_step_on_reuters_changes_under_one_percent_of_rows():
    records = common.load_records("reuters")
    texts = np.array([record["text"] for record in records], object)
    y = MultiLabelBinarizer().fit_transform(record["labels"] for record in records)
    is_train = np.array([record["split"] == "train" for record in records])
    model = make_pipeline(TermWeightVectorizer(), OneVsRestClassifier(MultinomialNB()))
    model.fit(texts[is_train], y[is_train])
    assert compute_change_rate(model, texts[~is_train]) < 0.01
