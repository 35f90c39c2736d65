"""Predict the subpackage of a scipy function from its description. Needs no download.

It compares TermWeightVectorizer with CountVectorizer and SelectKBest(chi2). Both use
their defaults except for k, the same folds and the same classifier. Then it saves a
compact model, and explains one of its predictions.
"""

import pickle
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from termweight import (
    CompactClassifier,
    TermWeightVectorizer,
    compact_pipeline,
    explain,
)

from corpora import load_descriptions

texts, labels = load_descriptions()
print(f"{len(texts):,} descriptions in {len(set(labels))} classes, five folds\n")
cv = StratifiedKFold(5, shuffle=True, random_state=0)

print("terms  selected by   accuracy  macro-F1  fit ms")
for k in 50, 200, 1000:
    steps_by_library = {
        "scikit-learn": [CountVectorizer(), SelectKBest(chi2, k=k)],
        "termweight": [TermWeightVectorizer(k=k)],
    }
    for library, steps in steps_by_library.items():
        pipeline = make_pipeline(*steps, MultinomialNB())
        results = cross_validate(
            pipeline, texts, labels, cv=cv, scoring=["accuracy", "f1_macro"]
        )
        accuracy = results["test_accuracy"].mean()
        macro_f1 = results["test_f1_macro"].mean()
        fit_ms = 1000 * np.median(results["fit_time"])
        print(f"{k:5}  {library:12}  {accuracy:8.1%}  {macro_f1:8.1%}  {fit_ms:6.0f}")

X_train, X_test, y_train, y_test = train_test_split(texts, labels, random_state=0)
pipeline = make_pipeline(
    TermWeightVectorizer(), TfidfTransformer(sublinear_tf=True), LinearSVC()
)
pipeline.fit(X_train, y_train)
with tempfile.TemporaryDirectory() as directory:
    path = Path(directory, "model.xz")
    compact_pipeline(pipeline).save(path)
    compact_model = CompactClassifier.load(path)
    compact_bytes = path.stat().st_size

message = "Design a digital low-pass filter"
n_calls = 100
print("\nmodel     accuracy  saved kB  microseconds for a message")
for name, model, n_bytes in [
    ("pipeline", pipeline, len(pickle.dumps(pipeline))),
    ("compact", compact_model, compact_bytes),
]:
    seconds = min(timeit.repeat(partial(model.predict, [message]), number=n_calls))
    microseconds = 1e6 * seconds / n_calls
    accuracy = model.score(X_test, y_test)
    print(f"{name:8}  {accuracy:8.1%}  {n_bytes / 1000:8.0f}  {microseconds:6.0f}")

print(f"\n{message}")
print(explain(compact_model, message))
