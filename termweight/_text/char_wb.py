"""Count character n-grams inside word boundaries, for ``analyzer="char_wb"``.

The documents x n-grams matrix is the product of a documents x words matrix and a
words x n-grams matrix. So the n-grams of each unique word are extracted only once.
"""

import numpy as np
from scipy import sparse

from termweight._inference.text.char_wb import pad_unique_words
from termweight._inference.text.characters import encode_characters
from termweight._inference.text.token_sequences import TokenSequences, split_rows
from termweight._text.ngrams import TermDecoder, count_ngrams
from termweight._text.postings import Postings, PostingsBlock, stack_postings
from termweight._utils.arrays import Array, downcast_integers
from termweight._utils.parallel import map_in_threads


def count_char_wb_ngrams(
    words: TokenSequences,
    row_order: Array,
    ngram_range: tuple[int, int],
    n_threads: int,
) -> tuple[sparse.csc_array, TermDecoder]:
    """Count the character n-grams of the space-padded `words`.

    The parameters and the result are those of `count_ngrams`.
    """
    word_counts, _ = count_ngrams(words, row_order, (1, 1), n_threads)
    characters = encode_characters([pad_unique_words(words)], n_threads=1)
    word_ngram_counts, decode_terms = count_ngrams(
        characters,
        row_order=np.arange(len(characters.lengths)),
        ngram_range=ngram_range,
        n_threads=n_threads,
        keep_short_sequences=True,
    )
    document_lengths = word_counts @ characters.lengths
    word_counts = word_counts.tocsr()
    word_ngram_counts = word_ngram_counts.tocsr()
    # This sets the dtype of the product, in which no count exceeds a document's length.
    max_count = int(document_lengths.max(initial=0))
    word_counts.data = downcast_integers(word_counts.data, max_count)

    def multiply_rows(row_slice: slice) -> PostingsBlock:
        product = (word_counts[row_slice] @ word_ngram_counts).tocsc()
        df = np.diff(product.indptr)
        columns = np.flatnonzero(df).astype(df.dtype)
        postings = Postings.from_arrays(
            df=df[columns], rows=product.indices, tf=product.data
        )
        return PostingsBlock(row_slice.start, columns, postings)

    row_slices = split_rows(document_lengths)
    blocks = list(map_in_threads(multiply_rows, row_slices, n_threads))
    shape = (len(row_order), word_ngram_counts.shape[1])
    return stack_postings(blocks, shape), decode_terms
