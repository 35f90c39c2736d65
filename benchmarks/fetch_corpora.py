"""Download the benchmark corpora from their public sources.

    python benchmarks/fetch_corpora.py OUTPUT_DIRECTORY [name ...]

Then set TERMWEIGHT_CORPORA to that directory. The corpora are other people's work: see
the credit that is printed with each, and keep it when you publish a figure.

Each line of NAME.jsonl.gz is a JSON object with `text`, `label` (for reuters a list,
`labels`) and, if the corpus has a standard split, `split`: "train" or "test". A corpus
of counts is matrices/NAME.npz, for `scipy.sparse.load_npz`, with one label on each line
of matrices/NAME.labels.txt.

fudan5 and re0 are not downloaded. fudan5 is a sample of 2,500 documents in 5 classes,
segmented with jieba, without duplicates or catalogue headers, and has no public source.
nsmc is the official sample, which differs slightly from the one that the docs measure.
"""

import argparse
import csv
import gzip
import io
import json
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import nltk
import numpy as np
from scipy import sparse
from sklearn.datasets import fetch_20newsgroups

GITHUB_URL = "https://raw.githubusercontent.com"
SPLITS = ("train", "test")


def download_text(path):
    with urlopen(f"{GITHUB_URL}/{path}", timeout=120) as response:
        return response.read().decode("utf-8-sig")


def download_nltk_corpus(name):
    nltk.download(name, quiet=True, raise_on_error=True)
    return getattr(nltk.corpus, name)


def split_nonblank_lines(text):
    return [line for line in text.split("\n") if line.strip()]


def parse_tsv(text):
    """Split `text` into rows of fields, treating quotes as ordinary characters."""
    return [line.rstrip("\r").split("\t") for line in split_nonblank_lines(text)]


def fetch_newsgroups():
    for split in SPLITS:
        dataset = fetch_20newsgroups(subset=split, shuffle=False)
        for text, target in zip(dataset.data, dataset.target, strict=True):
            yield {"text": text, "label": dataset.target_names[target], "split": split}


def fetch_movie_reviews():
    corpus = download_nltk_corpus("movie_reviews")
    for file_id in corpus.fileids():
        yield {"text": corpus.raw(file_id), "label": corpus.categories(file_id)[0]}


def fetch_nltk_sentences(name):
    corpus = download_nltk_corpus(name)
    for file_id in corpus.fileids():
        for line in split_nonblank_lines(corpus.raw(file_id)):
            yield {"text": line.strip(), "label": corpus.categories(file_id)[0]}


def fetch_reuters():
    corpus = download_nltk_corpus("reuters")
    for file_id in corpus.fileids():
        yield {
            "text": corpus.raw(file_id),
            "labels": corpus.categories(file_id),
            "split": "test" if file_id.startswith("test") else "train",
        }


def fetch_trec50():
    corpus = download_nltk_corpus("qc")
    for split in SPLITS:
        for label, text in corpus.tuples(f"{split}.txt"):
            yield {"text": text, "label": label, "split": split}


def fetch_banking77():
    directory = "PolyAI-LDN/task-specific-datasets/master/banking_data"
    for split in SPLITS:
        content = download_text(f"{directory}/{split}.csv")
        for row in csv.DictReader(io.StringIO(content)):
            yield {"text": row["text"], "label": row["category"], "split": split}


def fetch_sms_spam():
    content = download_text("justmarkham/pycon-2016-tutorial/master/data/sms.tsv")
    for label, text in parse_tsv(content):
        yield {"text": text, "label": label}


def fetch_sst5():
    directory = "prrao87/fine-grained-sentiment/master/data/sst"
    for split in SPLITS:
        content = download_text(f"{directory}/sst_{split}.txt")
        for prefixed_label, text in parse_tsv(content):
            label = prefixed_label.removeprefix("__label__")
            yield {"text": text, "label": label, "split": split}


def fetch_alexa():
    """Yield the reviews, except empty ones and duplicates."""
    repository = "AJANYA-K-A/Sentiment-Analysis-on-Amazon-Alexa-Reviews"
    commit = "f11f46332c4e1c24f26c6db619d17c02e5245458"
    content = download_text(f"{repository}/{commit}/amazon_alexa.tsv")
    rating_by_text = {}
    for row in csv.DictReader(io.StringIO(content), delimiter="\t"):
        rating_by_text.setdefault(row["verified_reviews"].strip(), row["rating"])
    for text, rating in rating_by_text.items():
        if text:
            yield {"text": text, "label": rating}


def fetch_nsmc():
    class_names = ("neg", "pos")
    rows = parse_tsv(download_text("e9t/nsmc/master/ratings.txt"))
    for _, text, class_index in rows[1:]:
        yield {"text": text, "label": class_names[int(class_index)]}


def fetch_wisesight():
    labels = {"neg": "negative", "neu": "neutral", "pos": "positive", "q": "question"}
    for file_stem, label in labels.items():
        content = download_text(f"PyThaiNLP/wisesight-sentiment/master/{file_stem}.txt")
        for line in split_nonblank_lines(content):
            yield {"text": line.strip(), "label": label}


def fetch_count_matrix(name, commit):
    content = download_text(f"Undin/RecommenderSystem/{commit}/datasets/{name}.wc.arff")
    return parse_sparse_arff(content)


def parse_sparse_arff(text):
    """Return the matrix and labels of an ARFF file with the class attribute last."""
    lines = text.splitlines()
    attributes = [line for line in lines if line.lower().startswith("@attribute")]
    n_terms = len(attributes) - 1
    # A sparse row omits the class attribute if it has the first declared value.
    default_label = attributes[-1].partition("{")[2].split(",")[0].strip()
    data_lines = [line for line in lines if line.startswith("{")]
    X = sparse.lil_array((len(data_lines), n_terms), dtype=np.int64)
    labels = []
    for i, line in enumerate(data_lines):
        entries = line.strip("{} ").split(",")
        row = dict(entry.split(maxsplit=1) for entry in entries if entry)
        labels.append(row.pop(str(n_terms), default_label))
        columns = [int(column) for column in row]
        X[i, columns] = [int(count) for count in row.values()]
    return X.tocsr(), labels


#: The function that yields the records of each text corpus, and its credit.
TEXT_SOURCES = {
    "20newsgroups": (fetch_newsgroups, "Ken Lang"),
    "movie_reviews": (fetch_movie_reviews, "Pang and Lee 2004, CC BY 4.0"),
    "subjectivity": (
        partial(fetch_nltk_sentences, "subjectivity"),
        "Pang and Lee 2004, CC BY 4.0",
    ),
    "sentence_polarity": (
        partial(fetch_nltk_sentences, "sentence_polarity"),
        "Pang and Lee 2005, CC BY 4.0",
    ),
    "reuters": (fetch_reuters, "Reuters-21578, ApteMod, for research only"),
    "trec50": (fetch_trec50, "Li and Roth"),
    "banking77": (fetch_banking77, "Casanueva et al., PolyAI, CC BY 4.0"),
    "sms_spam": (fetch_sms_spam, "Almeida and Gómez Hidalgo"),
    "sst5": (fetch_sst5, "Socher et al. 2013"),
    "alexa": (fetch_alexa, "Amazon Alexa Reviews, on Kaggle (sid321axn)"),
    "nsmc": (fetch_nsmc, "Lucy Park, CC0"),
    "wisesight": (fetch_wisesight, "Suriyawongkul et al., PyThaiNLP, CC0"),
}
#: The commit that contains the ARFF file of each count matrix.
MATRIX_COMMITS = {
    "oh0": "eb1ed201786638af78a3499061889ce53dff0842",
    "tr41": "005d8c72dd654b2f1a7d60b668892211cd17ccca",
    "wap": "005d8c72dd654b2f1a7d60b668892211cd17ccca",
}
MATRIX_CREDIT = "Han and Karypis 2000; Forman 2003"
CORPUS_NAMES = [*TEXT_SOURCES, *MATRIX_COMMITS]


def build_corpus(output_directory, name):
    """Fetch the corpus `name`, and write it only after the download is complete."""
    matrix_directory = output_directory / "matrices"
    matrix_directory.mkdir(parents=True, exist_ok=True)
    if name in MATRIX_COMMITS:
        X, labels = fetch_count_matrix(name, MATRIX_COMMITS[name])
        sparse.save_npz(matrix_directory / f"{name}.npz", X)
        (matrix_directory / f"{name}.labels.txt").write_text("\n".join(labels) + "\n")
        n_documents = len(labels)
        credit = MATRIX_CREDIT
    else:
        fetch_records, credit = TEXT_SOURCES[name]
        lines = [json.dumps(record) + "\n" for record in fetch_records()]
        compressed = gzip.compress("".join(lines).encode())
        (output_directory / f"{name}.jsonl.gz").write_bytes(compressed)
        n_documents = len(lines)
    print(f"{name}: {n_documents:,} documents. Credit: {credit}.", flush=True)


if __name__ == "__main__":
    choices = ", ".join(CORPUS_NAMES)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {choices}")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in CORPUS_NAMES:
            parser.error(f"unknown corpus {name}. Choose from {choices}.")
    for name in arguments.names or CORPUS_NAMES:
        build_corpus(arguments.output_directory, name)
