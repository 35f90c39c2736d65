"""``analyzer="auto"`` selects character n-grams for text without spaces."""

import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from termweight import TermWeightVectorizer

import common

UNSEGMENTED = {
    "Chinese": ["我喜欢这部电影。", "这家餐厅太难吃了"],
    "short Chinese": ["很好", "太差了", "不错！", "不好"],  # noqa: RUF001
    "Chinese with names": ["我用 iPhone 拍的照片很好看", "用Python训练模型"],
    "Chinese with spaces for commas": ["质量很好 物流很快", "不好 再也不会买了"],
    "Japanese": ["この映画はとても面白かった", "サービスが悪い"],
    "Thai": ["อาหารอร่อยมาก บริการดีมาก", "ไม่ชอบเลย"],
    "Lao": ["ຂ້ອຍມັກອາຫານລາວ", "ບໍ່ແຊບເລີຍ"],
    "Khmer": ["ខ្ញុំចូលចិត្តភាពយន្តនេះ", "មិនល្អទេ"],
    "Burmese": ["ဒီရုပ်ရှင်ကို အရမ်းကြိုက်တယ်", "မကောင်းဘူး"],
}
ENGLISH = ["The parcel has not arrived", "I forgot my password"]
SEGMENTED = {
    "English": ENGLISH,
    "Korean": ["정말재미있는영화", "별로였어요"],
    "segmented Chinese": ["我 喜欢 这部 电影", "这家 餐厅 太 难吃 了"],
    "segmented Japanese": ["この 映画 は とても 面白かっ た", "サービス が 悪い"],
    "segmented Thai": ["อาหาร อร่อย มาก บริการ ดี", "ไม่|ชอบ|เลย"],
    "some Chinese first": ["这家餐厅太难吃了" * 500] * 60 + ENGLISH * 700,
}


def fit_vectorizer(texts, make_container=list, **params):
    y = np.arange(len(texts)) % 2
    return TermWeightVectorizer(k="all", **params).fit(make_container(texts), y)


@pytest.mark.parametrize("make_container", [list, iter])
@pytest.mark.parametrize("case_name", UNSEGMENTED)
def test_auto_analyzer_unsegmented_text_selects_characters(case_name, make_container):
    texts = UNSEGMENTED[case_name]
    vectorizer = pickle.loads(pickle.dumps(fit_vectorizer(texts, make_container)))
    assert (vectorizer.analyzer_, vectorizer.ngram_range_) == ("char", (1, 3))
    assert (vectorizer.analyzer, vectorizer.ngram_range) == ("auto", (1, 1))
    reference = CountVectorizer(analyzer="char", ngram_range=(1, 3)).fit(texts)
    assert vectorizer.vocabulary_ == reference.vocabulary_
    assert vectorizer.build_analyzer()("ab") == ["a", "b", "ab"]


@pytest.mark.parametrize("make_container", [list, iter])
@pytest.mark.parametrize("case_name", SEGMENTED)
def test_auto_analyzer_segmented_text_selects_words(case_name, make_container):
    vectorizer = fit_vectorizer(
        SEGMENTED[case_name], make_container, ngram_range=(1, 2)
    )
    assert (vectorizer.analyzer_, vectorizer.ngram_range_) == ("word", (1, 2))


@pytest.mark.parametrize(
    ("params", "analyzer", "ngram_range"),
    [
        ({"ngram_range": (2, 2)}, "char", (1, 5)),
        ({"analyzer": "word"}, "word", (1, 1)),
        ({"analyzer": "char"}, "char", (1, 1)),
        ({"tokenizer": list}, "word", (1, 1)),
        ({"token_pattern": "."}, "word", (1, 1)),
        ({"preprocessor": lambda text: f"{text[:2]} {text[2:4]}"}, "word", (1, 1)),
    ],
)
def test_auto_analyzer_explicit_options_take_precedence(params, analyzer, ngram_range):
    vectorizer = fit_vectorizer(UNSEGMENTED["Chinese"], **params)
    assert (vectorizer.analyzer_, vectorizer.ngram_range_) == (analyzer, ngram_range)


@pytest.mark.parametrize("case_name", ["English", "Korean", "segmented Chinese"])
@pytest.mark.parametrize(("percent", "expected"), [(9, "word"), (10, "char")])
def test_auto_analyzer_ten_percent_unsegmented_selects_characters(
    case_name, percent, expected
):
    texts = (SEGMENTED[case_name] * 50)[percent:]
    texts += ["我不喜欢这家餐厅做的菜"] * percent
    assert fit_vectorizer(texts).analyzer_ == expected


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize(("separator", "expected"), [("", "char"), (" ", "word")])
def test_auto_analyzer_english_with_chinese_titles_follows_segmentation(
    separator, expected
):
    titles = [
        text.replace(" ", separator)[:20] for text in common.load_corpus("fudan5")[0]
    ]
    english = list(common.load_corpus("sentence_polarity")[0][: 3 * len(titles)])
    assert fit_vectorizer(english + titles).analyzer_ == expected


def test_auto_analyzer_unsegmented_text_with_stop_words_raises():
    with pytest.raises(ValueError, match=r"no spaces.*stop_words"):
        fit_vectorizer(UNSEGMENTED["Chinese"], stop_words=["这部"])


@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("n_documents", [8, 1000])
@pytest.mark.parametrize(
    ("corpus_name", "separator", "expected"),
    [
        ("wisesight", " ", "char"),
        ("fudan5", "", "char"),
        ("fudan5", " ", "word"),
        ("sms_spam", " ", "word"),
    ],
)
def test_auto_analyzer_corpus_sample_selects_expected_analyzer(
    corpus_name, separator, expected, n_documents
):
    texts = np.random.default_rng(0).choice(
        common.load_corpus(corpus_name)[0], n_documents
    )
    texts = [text[:500].replace(" ", separator) for text in texts]
    assert fit_vectorizer(texts).analyzer_ == expected
