"""Functions that `test_numpy_only.py` calls both in its process and in a subprocess.

As a script, this reads a pickled ``(function_name, arguments)`` from stdin and writes
the pickled result to stdout. ``--block-imports`` simulates a numpy-only installation.
"""

import io
import pickle
import sys

TRAINING_PACKAGES = ("sklearn", "scipy", "joblib", "narwhals")
METHOD_NAMES = ("predict", "decision_function", "predict_proba", "count_known_terms")


class TrainingPackageBlocker:
    """A meta path finder that reports `TRAINING_PACKAGES` as not installed."""

    def find_spec(self, name, path=None, target=None):
        if name in TRAINING_PACKAGES:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def load_model(source):
    from termweight import CompactClassifier

    return CompactClassifier.load(source)


def compute_outputs(source, batches, as_files=False):
    """Return, for each of `batches`, each prediction method's output by its name."""
    model = load_model(source)
    return [
        {
            name: getattr(model, name)(map(io.BytesIO, batch) if as_files else batch)
            for name in METHOD_NAMES
            if hasattr(model, name)
        }
        for batch in batches
    ]


def compute_score(source, texts, y, sample_weight):
    return load_model(source).score(texts, y, sample_weight)


def render_explanation(source, text):
    from termweight import Explanation, explain

    report = explain(load_model(source), text)
    assert isinstance(report, Explanation)
    report = pickle.loads(pickle.dumps(report))
    return {
        "classes": (report.label, report.against),
        "columns": report.to_dict(),
        "text": str(report),
        "html": report._repr_html_(),
    }


def round_trip_pickle(data, texts):
    """Unpickle a model, and return its predictions, a new pickle and its file."""
    model = pickle.loads(data)
    file = io.BytesIO()
    model.save(file)
    return model.predict(texts), pickle.dumps(model), file.getvalue()


def collect_error_messages(source, inputs):
    """Return the message of the ValueError that `predict` raises for each input."""
    model = load_model(source)
    messages = []
    for documents in inputs:
        try:
            model.predict(documents)
        except ValueError as error:
            messages.append(str(error))
    return messages


def collect_import_errors():
    """Return the ImportError message of each public name that raises one."""
    import termweight

    messages = {}
    for name in termweight.__all__:
        try:
            exec(f"from termweight import {name}", {})
        except ImportError as error:
            messages[name] = str(error)
    return messages


def list_importable_training_packages():
    names = []
    for name in TRAINING_PACKAGES:
        try:
            __import__(name)
        except ModuleNotFoundError:
            continue
        names.append(name)
    return names


if __name__ == "__main__":
    if "--block-imports" in sys.argv:
        sys.meta_path.insert(0, TrainingPackageBlocker())
    function_name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[function_name](*arguments), sys.stdout.buffer)
