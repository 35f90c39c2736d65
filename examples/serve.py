"""Serve a compact model that has probabilities. Needs only numpy and termweight.

From the command line, this prints one line of JSON for each text:

    python serve.py model.xz "Where is my card?"
    python serve.py model.xz < messages.txt

In a server, create one `Handler`, and call its `classify_text` from any thread.

On AWS Lambda, set the handler to ``serve.handle_event``, and the environment variable
MODEL_PATH. THRESHOLD and MIN_KNOWN_TERMS are optional.
"""

import argparse
import json
import os
import sys
from functools import cache

import numpy as np

from termweight import CompactClassifier

UNKNOWN_LABEL = "unknown"
N_TOP_LABELS = 3
DEFAULT_THRESHOLD = 0.7
DEFAULT_MIN_KNOWN_TERMS = 1
#: Limits the time and memory of one request.
MAX_TEXT_LENGTH = 100_000


class InvalidRequestError(ValueError):
    """The request is invalid. An HTTP server should respond with status 400."""


class Handler:
    """Load a model once, and classify one text for each request.

    Parameters
    ----------
    source : path, bytes or binary file
        A model that `CompactClassifier.save` wrote.
    threshold : float
        The label is "unknown" if the highest probability is below this value.
    min_known_terms : int
        The label is "unknown" if the text has fewer distinct vocabulary terms. The
        default suits words. With character n-grams, even random letters match a few
        terms and can get a high probability. In that case, set it just below the
        `count_known_terms` of your shortest valid texts, such as 20.
    """

    def __init__(
        self,
        source,
        *,
        threshold=DEFAULT_THRESHOLD,
        min_known_terms=DEFAULT_MIN_KNOWN_TERMS,
    ):
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, got {threshold}.")
        if min_known_terms < 1:
            raise ValueError(
                f"min_known_terms must be at least 1, got {min_known_terms}."
            )
        self.threshold = threshold
        self.min_known_terms = min_known_terms
        self.model = CompactClassifier.load(source)
        if not hasattr(self.model, "predict_proba"):
            raise ValueError(
                "The model has no predict_proba. Fit it with LogisticRegression, or "
                "wrap its classifier in CalibratedClassifierCV."
            )
        # Strings are JSON-serializable, whatever the dtype of the labels.
        self.labels = [str(name) for name in self.model.class_names_]

    def classify_text(self, text):
        """Return a JSON-serializable dict of the label and the most probable labels.

        "reason" is None unless the label is "unknown". "top_labels" is empty if `text`
        has too few known terms, since its probabilities are then meaningless.
        """
        if not isinstance(text, str):
            raise InvalidRequestError(
                f"text must be a string, got {type(text).__name__}."
            )
        if len(text) > MAX_TEXT_LENGTH:
            raise InvalidRequestError(
                f"text must have at most {MAX_TEXT_LENGTH:,} characters, "
                f"got {len(text):,}."
            )
        if self.model.count_known_terms([text])[0] < self.min_known_terms:
            return make_response(UNKNOWN_LABEL, [], reason="too_few_known_terms")

        probabilities = self.model.predict_proba([text])[0]
        top_indices = np.argsort(-probabilities, kind="stable")[:N_TOP_LABELS]
        top_labels = [
            {"label": self.labels[i], "probability": round(float(probabilities[i]), 4)}
            for i in top_indices
        ]
        if probabilities.max() < self.threshold:
            return make_response(UNKNOWN_LABEL, top_labels, reason="below_threshold")
        return make_response(top_labels[0]["label"], top_labels)


def make_response(label, top_labels, reason=None):
    return {"label": label, "reason": reason, "top_labels": top_labels}


@cache
def get_handler():
    """Return the `Handler` that the environment configures, loaded on first use."""
    if "MODEL_PATH" not in os.environ:
        raise RuntimeError("Set the environment variable MODEL_PATH to the model file.")
    return Handler(
        os.environ["MODEL_PATH"],
        threshold=float(os.environ.get("THRESHOLD", DEFAULT_THRESHOLD)),
        min_known_terms=int(os.environ.get("MIN_KNOWN_TERMS", DEFAULT_MIN_KNOWN_TERMS)),
    )


def handle_event(event, context=None):
    """Classify ``event["text"]``. An invalid event returns ``{"error": message}``."""
    if not isinstance(event, dict) or "text" not in event:
        return {"error": 'event must be a JSON object with the key "text".'}
    try:
        return get_handler().classify_text(event["text"])
    except InvalidRequestError as error:
        return {"error": str(error)}


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model_path", help="a file that CompactClassifier.save wrote")
    parser.add_argument("texts", nargs="*", help="default: the UTF-8 lines of stdin")
    parser.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        help="the minimum probability of a label (default: %(default)s)",
    )
    parser.add_argument(
        "--min-known-terms",
        type=int,
        default=DEFAULT_MIN_KNOWN_TERMS,
        help="the minimum number of vocabulary terms in a text (default: %(default)s)",
    )
    return parser.parse_intermixed_args()


def read_stdin_lines():
    """Yield each line of stdin. Bytes that are not UTF-8 become U+FFFD."""
    for line in sys.stdin.buffer:
        yield line.decode("utf-8", errors="replace").rstrip("\r\n")


def main():
    """Print one response for each text, and return 1 if any text was invalid."""
    arguments = parse_arguments()
    try:
        handler = Handler(
            arguments.model_path,
            threshold=arguments.threshold,
            min_known_terms=arguments.min_known_terms,
        )
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot serve {arguments.model_path}: {error}")

    exit_status = 0
    for text in arguments.texts or read_stdin_lines():
        try:
            response = handler.classify_text(text)
        except InvalidRequestError as error:
            response = {"error": str(error)}
            exit_status = 1
        print(json.dumps(response), flush=True)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
