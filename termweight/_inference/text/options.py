"""The names of the text options, and the validation that needs no scikit-learn."""

from termweight._utils.parameters import check_parameter, is_integer

MAX_NGRAM_LENGTH = 100

INPUT_OPTION_NAMES = ("input", "encoding", "decode_error")
#: The order of these two tuples is part of the saved analyzer fingerprint.
PREPROCESSING_OPTION_NAMES = ("lowercase", "strip_accents", "preprocessor")
TOKENIZATION_OPTION_NAMES = ("analyzer", "ngram_range", "token_pattern", "tokenizer")
COUNTING_OPTION_NAMES = ("stop_words", "min_df", "max_df", "binary", "dtype")
#: The parameters that the vectorizer shares with `CountVectorizer`.
TEXT_OPTION_NAMES = (
    INPUT_OPTION_NAMES
    + PREPROCESSING_OPTION_NAMES
    + TOKENIZATION_OPTION_NAMES
    + COUNTING_OPTION_NAMES
)


def check_ngram_range(ngram_range: object) -> None:
    """Raise ValueError unless `ngram_range` is an ordered pair of valid lengths."""
    is_valid = (
        isinstance(ngram_range, tuple | list)
        and len(ngram_range) == 2
        and all(is_integer(n) and 1 <= n <= MAX_NGRAM_LENGTH for n in ngram_range)
        and ngram_range[0] <= ngram_range[1]
    )
    expected = f"two integers from 1 to {MAX_NGRAM_LENGTH}, the lower one first"
    check_parameter(is_valid, "ngram_range", ngram_range, expected)
