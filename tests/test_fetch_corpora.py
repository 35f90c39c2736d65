"""Test benchmarks/fetch_corpora.py on small files in the format of each source."""

from types import SimpleNamespace

import nltk
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import common
import fetch_corpora

DOWNLOADED_FILES = {
    "train.csv": 'text,category\r\n"Lost card,\nhelp",lost\r\n',
    "test.csv": "text,category\nA fee?,fees\n",
    "sms.tsv": 'ham\t"Quoted, so\r\nspam\tWin now\r\n',
    "sst_train.txt": "__label__4\tA fine film .\n",
    "sst_test.txt": "__label__1\tDull .\n",
    "amazon_alexa.tsv": "rating\tdate\tvariation\tverified_reviews\tfeedback\n"
    '5\t1-Jul\tDot\t"Says ""hi"""\t1\n'
    '4\t2-Jul\tDot\t \t1\n3\t3-Jul\tDot\tSays "hi"\t1\n',
    "ratings.txt": "id\tdocument\tlabel\n1\t좋다\t1\n2\t\t0\n",
    "neg.txt": "แย่\r\nไม่ดี\r\n",
    "neu.txt": "",
    "pos.txt": "ดี\n",
    "q.txt": "ไหม",
    "wap.wc.arff": "@relation wap\n@attribute a numeric\n@attribute b numeric\n"
    "@attribute class {Art, Film}\n\n@data\n{0 2,2 Film}\n{0 1,1 3}\n",
}
NLTK_FILES = {
    "movie_reviews/neg/a.txt": "bad\nfilm",
    "movie_reviews/pos/b.txt": "good",
    "subjectivity/plot.tok.gt9.5000": "a boy runs . \n",
    "subjectivity/quote.tok.gt9.5000": "lovely . \n",
    "sentence_polarity/rt-polarity.neg": "dull . \nflat . \n",
    "sentence_polarity/rt-polarity.pos": "fun . \n",
    "reuters/cats.txt": "test/1 grain wheat\ntraining/2 trade\n",
    "reuters/test/1": "WHEAT UP",
    "reuters/training/2": "TRADE DOWN",
    "qc/train.txt": "LOC:city Where is it ?\n",
    "qc/test.txt": "HUM:ind Who ?\n",
}


def mock_download_text(path):
    return DOWNLOADED_FILES[path.split("/")[-1]]


def mock_fetch_20newsgroups(subset, shuffle):
    return SimpleNamespace(data=[subset], target=[1], target_names="ab")


@pytest.fixture
def output_directory(tmp_path, monkeypatch):
    """Mock every download, and return the directory that `common` loads from."""
    for name, text in NLTK_FILES.items():
        path = tmp_path / "nltk" / "corpora" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path / "nltk")])
    monkeypatch.setattr(nltk, "download", lambda *_, **__: True)
    monkeypatch.setattr(fetch_corpora, "download_text", mock_download_text)
    monkeypatch.setattr(fetch_corpora, "fetch_20newsgroups", mock_fetch_20newsgroups)
    monkeypatch.setattr(common, "CORPORA_DIRECTORY", tmp_path / "corpora")
    return common.CORPORA_DIRECTORY


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20newsgroups", [("train", "b", "train"), ("test", "b", "test")]),
        ("movie_reviews", [("bad\nfilm", "neg"), ("good", "pos")]),
        ("subjectivity", [("a boy runs .", "obj"), ("lovely .", "subj")]),
        ("sentence_polarity", [("dull .", "neg"), ("flat .", "neg"), ("fun .", "pos")]),
        (
            "reuters",
            [
                ("WHEAT UP", ["grain", "wheat"], "test"),
                ("TRADE DOWN", ["trade"], "train"),
            ],
        ),
        (
            "trec50",
            [("Where is it ?", "LOC:city", "train"), ("Who ?", "HUM:ind", "test")],
        ),
        (
            "banking77",
            [("Lost card,\nhelp", "lost", "train"), ("A fee?", "fees", "test")],
        ),
        ("sms_spam", [('"Quoted, so', "ham"), ("Win now", "spam")]),
        ("sst5", [("A fine film .", "4", "train"), ("Dull .", "1", "test")]),
        ("alexa", [('Says "hi"', "5")]),
        (
            "wisesight",
            [
                ("แย่", "negative"),
                ("ไม่ดี", "negative"),
                ("ดี", "positive"),
                ("ไหม", "question"),
            ],
        ),
        ("nsmc", [("좋다", "pos"), ("", "neg")]),
    ],
)
def test_build_corpus_from_text_source_writes_records(output_directory, name, expected):
    fetch_corpora.build_corpus(output_directory, name)
    assert [tuple(record.values()) for record in common.load_records(name)] == expected
    assert common.filter_available([name, "fudan5"]) == (name,)


def test_build_corpus_from_arff_source_writes_matrix_and_labels(output_directory):
    fetch_corpora.build_corpus(output_directory, "wap")
    matrix_directory = output_directory / "matrices"
    X = sparse.load_npz(matrix_directory / "wap.npz")
    assert_array_equal(X.toarray(), [[2, 0], [1, 3]])
    assert (matrix_directory / "wap.labels.txt").read_text() == "Film\nArt\n"
