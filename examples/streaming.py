"""Select terms and train on text that arrives in chunks, and save a compact model.

This takes two passes. The selected terms change until the last chunk is counted, so
training in the same pass would change the meaning of the classifier's input columns.
"""

from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightVectorizer, compact_pipeline, top_terms

from corpora import load_docstrings

texts, labels = load_docstrings()
X_train, X_test, y_train, y_test = train_test_split(texts, labels, random_state=0)


def iter_chunks(chunk_size=200):
    """Yield texts and labels. Replace this with your file, database or queue reader."""
    for start in range(0, len(X_train), chunk_size):
        rows = slice(start, start + chunk_size)
        yield X_train[rows], y_train[rows]


vectorizer = TermWeightVectorizer(k=500, verbose=1)
for chunk, y in iter_chunks():
    vectorizer.partial_fit(chunk, y)
print(top_terms(vectorizer, n=1))

classifier = MultinomialNB()
classes = vectorizer.counts_.classes
for chunk, y in iter_chunks():
    classifier.partial_fit(vectorizer.transform(chunk), y, classes=classes)

# The vectorizer still stores the counts of every term. The compact model does not.
compact_model = compact_pipeline(make_pipeline(vectorizer, classifier))
compact_model.save("model.xz")
accuracy = compact_model.score(X_test, y_test)
print(f"{compact_model} is in model.xz, accuracy: {accuracy:.3f}")
