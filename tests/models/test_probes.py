"""Test the probe documents that are built from a model's vocabulary."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from termweight import TermWeightVectorizer
from termweight._models.probes import make_probe_documents

from support.datasets import LONG_TEXTS
from support.linear_models import TARGETS


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_make_probe_documents_nonlinear_model_gets_every_class(analyzer):
    vectorizer = TermWeightVectorizer(analyzer=analyzer, ngram_range=(1, 3), k=200)
    model = make_pipeline(vectorizer, RandomForestClassifier(10, random_state=0))
    documents = make_probe_documents(model.fit(LONG_TEXTS, TARGETS["two"]))
    assert set(model.predict(documents)) == {"yes", "no"}
    assert_array_equal(documents, make_probe_documents(model))
