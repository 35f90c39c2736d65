"""Train on a Dask bag of texts, and save a compact model. Needs termweight[dask].

With a ``distributed.Client`` open, the same code runs on its cluster.
"""

import dask
import dask.bag as db
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightVectorizer, compact_pipeline, top_terms

from corpora import load_docstrings

if __name__ == "__main__":  # Dask's worker processes import this file.
    docstrings, subpackages = load_docstrings()
    bag = db.from_sequence(zip(docstrings, subpackages, strict=True), npartitions=4)
    texts = bag.pluck(0)
    labels = bag.pluck(1)

    vectorizer = TermWeightVectorizer(k=500, verbose=1).fit(texts, labels)
    print(top_terms(vectorizer, n=1))

    # The second pass computes one block at a time, with only the selected columns.
    X_blocks = vectorizer.transform(texts).to_delayed().ravel()
    y_blocks = labels.to_delayed()
    classifier = MultinomialNB()
    for X_block, y_block in zip(X_blocks, y_blocks, strict=True):
        X, y = dask.compute(X_block, y_block)
        classifier.partial_fit(X, y, classes=vectorizer.counts_.classes)

    compact_model = compact_pipeline(make_pipeline(vectorizer, classifier))
    compact_model.save("model.xz")
    print(f"{compact_model} is in model.xz")
