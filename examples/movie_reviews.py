"""Repeat NLTK's naive Bayes sentiment experiment, on all terms and on far fewer."""

import random

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from termweight import TermWeightSelector, probability_ratio

from corpora import read_records_from_argv

SOURCE = (
    "The reviews are Pang and Lee's polarity dataset v2.0 (2004), which NLTK ships as "
    "movie_reviews: one line for each file, in file order."
)
TEST_SIZE = 200

reviews = read_records_from_argv(__doc__, SOURCE)
random.seed(1)
random.shuffle(reviews)
y = [review["label"] for review in reviews]
# As in the original, the vocabulary includes the test reviews.
vectorizer = CountVectorizer(token_pattern=r"\w+|[^\w\s]+", binary=True)
X = vectorizer.fit_transform(review["text"] for review in reviews)
X_train = X[TEST_SIZE:]
y_train = y[TEST_SIZE:]
X_test = X[:TEST_SIZE]
y_test = y[:TEST_SIZE]

baseline = BernoulliNB(alpha=0.5).fit(X_train, y_train)
print(f"accuracy on all {X.shape[1]:,} terms: {baseline.score(X_test, y_test):.3f}")
for k in 200, 500, 1000, 2000:
    pipeline = make_pipeline(TermWeightSelector(k=k), BernoulliNB(alpha=0.5))
    pipeline.fit(X_train, y_train)
    print(f"accuracy on {k:,} terms: {pipeline.score(X_test, y_test):.3f}")

selector = TermWeightSelector("pr", k="all", score_params={"smoothing": 0.5})
selector.fit(X_train, y_train)
# NLTK lists only the words that occur in both classes.
in_both_classes = selector.counts_.tp.toarray().all(axis=0)
ranking = [column for column in selector.get_ranking() if in_both_classes[column]]
class_ratios = probability_ratio.per_class(selector.counts_, smoothing=0.5)
top_labels = selector.classes_[class_ratios.argmax(axis=0)]
words = vectorizer.get_feature_names_out()
print("\nMost informative words")
for column in ranking[:10]:
    ratio = selector.scores_[column]
    print(f"{words[column]:>12}  {top_labels[column]}  {ratio:.2f} : 1")

message = "It was too scared"
X_message = vectorizer.transform([message])
print(
    f'\n"{message}": {baseline.predict(X_message)[0]} on all terms, '
    f"{pipeline.predict(X_message)[0]} on {k:,}"
)
