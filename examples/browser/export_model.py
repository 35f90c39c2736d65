"""Train a 50 kB model, and export it to ONNX for index.html. It needs the onnx extra.

In this directory, run the following, and open http://localhost:8000:

    python export_model.py [corpus.jsonl.gz]
    npm install
    python -m http.server --bind localhost

Without a corpus, the model learns which scipy subpackage a description belongs to.
"""

import argparse
import json
import sys
from pathlib import Path

from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import LinearSVC

from termweight import compact_pipeline, make_text_pipeline, to_onnx

EXAMPLE_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(EXAMPLE_DIRECTORY.parent))

from corpora import CORPUS_HELP, load_descriptions, read_records  # noqa: E402


def load_training_data(corpus_path):
    """Return the texts and labels of the corpus, without its test split."""
    if corpus_path is None:
        return load_descriptions()
    records = [row for row in read_records(corpus_path) if row.get("split") != "test"]
    return [row["text"] for row in records], [row["label"] for row in records]


def export_model(texts, labels, output_directory):
    """Write model.onnx and classes.json, and return the compact model."""
    classifier = CalibratedClassifierCV(LinearSVC(), cv=3, ensemble=False)
    model = make_text_pipeline(classifier, k=2500).fit(texts, labels)
    compact = compact_pipeline(model, max_bytes=50_000, texts=texts)
    serialized = to_onnx(compact, texts=texts[:1000]).SerializeToString()
    (output_directory / "model.onnx").write_bytes(serialized)
    (output_directory / "classes.json").write_text(
        json.dumps(compact.classes_.tolist())
    )
    print(
        f"Wrote model.onnx: {len(serialized):,} bytes, {len(compact.classes_)} classes"
    )
    return compact


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Export the model of index.html.")
    parser.add_argument("corpus", nargs="?", type=Path, help=CORPUS_HELP)
    export_model(*load_training_data(parser.parse_args().corpus), EXAMPLE_DIRECTORY)
