"""The file of a compact model: a line of JSON and then its arrays, compressed by xz.

``xz -dc model.xz | head -1`` prints the JSON. In it, each ``{"dtype": ..., "shape":
...}`` stands for the next array. Floats have 16 bits if that is exact, and otherwise
32. The stream has a CRC32 checksum. The keys are:

termweight
    The format version.
classes, label_type
    The labels and their dtype. Dates are stored as integers, and bytes as Latin-1.
decision
    The intercepts, any calibration, the activations from scores to probabilities, and
    optionally ``class_names``, the column names of a multilabel y.
sources
    For each vocabulary: the ``options`` of CountVectorizer with ``normalize`` for NFC,
    the ``column`` of a table that it reads, if any, and the sorted, front-coded
    ``terms``. Their first array has the number of bytes that each term shares with the
    previous one. The second has the UTF-8 suffixes, separated by the byte 255.
branches
    For each block of weights: its ``source``, ``tf``, ``norm``, the ``group`` of blocks
    that share that norm, and the index of its ``first`` score. ``level`` has each
    term's row in ``levels``, from 1, or 0 if the term is unused. That row has its idf
    and step, and its weights are ``weights * step + offset / idf``. Sparse ``weights``
    have the matrix's ``size``, its ``values`` in row-major order, and the ``gaps``,
    which count the zeros before each value.

Once a version is released, a change to what is written here needs a new
`FILE_FORMAT_VERSION`, and the old versions must keep loading. Every key of the file is
a string literal in this module, and none derives from a Python name.
"""

import io
import json
import lzma
import math
import operator
from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple, NoReturn

import numpy as np

from termweight._inference.column_selection import ColumnSelection
from termweight._inference.front_coding import front_decode_terms, front_encode_terms
from termweight._inference.gap_coding import gap_decode_array, gap_encode_array
from termweight._inference.linear_model import FeatureSource, LinearModel, WeightBlock
from termweight._inference.output_layer import (
    ACTIVATIONS,
    PARAMETRIC_ACTIVATIONS,
    OutputLayer,
)
from termweight._inference.quantized_model import (
    QuantizedBlock,
    QuantizedModel,
    QuantizedSource,
)
from termweight._inference.text.analyzer import Analyzer
from termweight._inference.text.options import check_ngram_range
from termweight._utils.arrays import Array, downcast_integers
from termweight._utils.csr import CsrArrays

FILE_FORMAT_VERSION = 2
#: The maximum size of a file's decompressed content, and of a source's decoded terms.
MAX_DECOMPRESSED_BYTES = 2**27
_ARRAY_DTYPES = ("|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<f2", "<f4")
_LZMA_FILTER = {"id": lzma.FILTER_LZMA2, "dict_size": 2**20, "lc": 0, "pb": 0}
#: Weights are gap-encoded below this fraction of nonzeros, and from this many entries.
_MAX_SPARSE_DENSITY = 0.3
_MIN_SPARSE_SIZE = 1000
#: The label types whose `dtype.name` includes an item size, by `dtype.kind`.
_STRING_TYPES = {"U": "str", "S": "bytes", "T": "T"}


class SerializedModel(NamedTuple):
    """The bytes of a file, and the Python objects that it references by index."""

    data: bytes
    objects: list[object]


class _Option(NamedTuple):
    """How one key of a source's "options" maps to an option of `Analyzer`."""

    name: str
    #: The value that applies if the file omits the key.
    default: object
    is_valid: Callable[[object], bool]


def _is_bool(value: object) -> bool:
    return isinstance(value, bool)


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_text_encoding(value: object) -> bool:
    try:
        return isinstance(value, str) and bool("a".encode(value))
    except LookupError, ValueError:
        return False


_OPTIONS = {
    "analyzer": _Option(
        "analyzer",
        "word",
        lambda value: value in ("char", "char_wb") or callable(value),
    ),
    "binary": _Option("binary", False, _is_bool),
    "decode_error": _Option(
        "decode_error", "strict", lambda value: value in ("ignore", "replace")
    ),
    "encoding": _Option("encoding", "utf-8", _is_text_encoding),
    "input": _Option("input", "content", lambda value: value in ("file", "filename")),
    "lowercase": _Option("lowercase", True, _is_bool),
    "ngram_range": _Option(
        "ngram_range", (1, 1), lambda value: isinstance(value, list | tuple)
    ),
    "normalize": _Option("normalize", False, _is_bool),
    "preprocessor": _Option("preprocessor", None, callable),
    "stop_words": _Option("stop_words", None, _is_string_list),
    "strip_accents": _Option(
        "strip_accents",
        None,
        lambda value: value in ("ascii", "unicode") or callable(value),
    ),
    "token_pattern": _Option(
        "token_pattern", None, lambda value: isinstance(value, str)
    ),
    "tokenizer": _Option("tokenizer", None, callable),
}
#: The options that have no effect once a model is fitted.
_FIXED_OPTIONS = {"dtype": np.dtype(np.float64), "min_df": 1, "max_df": 1.0}


def encode_pickle_state(serialized: SerializedModel) -> dict[str, bytes | list]:
    """Convert `serialized` to the state in a pickle of a compact model."""
    return {"data": serialized.data, "objects": serialized.objects}


def decode_pickle_state(state: Mapping) -> SerializedModel:
    """Invert `encode_pickle_state`."""
    return SerializedModel(data=state["data"], objects=state["objects"])


def serialize_model(model: QuantizedModel) -> SerializedModel:
    """Serialize `model`. Values that are not data, such as functions, stay objects."""
    array_buffers = []
    objects = []

    def encode_reference(value: object) -> dict[str, object]:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "iuf":
            objects.append(value)
            return {"object": len(objects) - 1}
        dtype = _choose_array_dtype(value)
        array_buffers.append(value.astype(dtype).tobytes())
        return {"dtype": dtype, "shape": value.shape}

    header = json.dumps(
        _encode_model(model), default=encode_reference, separators=(",", ":")
    )
    content = b"".join([header.encode(), b"\n", *array_buffers])
    if len(content) > MAX_DECOMPRESSED_BYTES:
        raise ValueError(
            f"The uncompressed model exceeds {MAX_DECOMPRESSED_BYTES:,} bytes. Fit it "
            "with fewer terms."
        )
    data = lzma.compress(content, check=lzma.CHECK_CRC32, filters=[_LZMA_FILTER])
    return SerializedModel(data, objects)


def _choose_array_dtype(array: Array) -> str:
    """Choose float16 for floats that it holds exactly, and float32 for other floats."""
    if array.dtype.kind != "f":
        return array.dtype.newbyteorder("<").str
    with np.errstate(over="ignore", under="ignore"):
        return "<f2" if (array.astype(np.float16) == array).all() else "<f4"


def deserialize_model(serialized: SerializedModel) -> LinearModel:
    """Deserialize and validate a model. Raise ValueError for any defect."""
    try:
        header = _read_header(serialized)
        version = header["termweight"]
        _check_value("termweight", version, type(version) is int and version >= 1)
        if version <= FILE_FORMAT_VERSION:
            return _decode_model(header)
    except Exception as error:  # malformed content can raise any exception type
        raise ValueError(
            f"This is not a compact model, or it is damaged ({error!s:.200}). Pass a "
            "complete file that CompactClassifier.save wrote."
        ) from error
    raise ValueError(
        f"This compact model has format {version}, and this release reads "
        f"formats up to {FILE_FORMAT_VERSION}. Upgrade termweight to load it."
    )


def _check_value(key: str, value: object, is_valid: bool) -> None:
    if not is_valid:
        raise ValueError(f"{key}={value!r:.80} is invalid")


def _read_header(serialized: SerializedModel) -> dict:
    """Parse the JSON header, with arrays and objects in place of their references."""
    decompressor = lzma.LZMADecompressor(
        lzma.FORMAT_XZ, memlimit=MAX_DECOMPRESSED_BYTES
    )
    content = io.BytesIO(
        decompressor.decompress(serialized.data, max_length=MAX_DECOMPRESSED_BYTES)
    )
    is_complete = decompressor.eof and not decompressor.unused_data
    if not is_complete or decompressor.check == lzma.CHECK_NONE:
        raise ValueError(
            "it is truncated, has trailing data or no checksum, or decompresses to "
            f"over {MAX_DECOMPRESSED_BYTES:,} bytes"
        )

    def resolve_reference(entry: dict) -> object:
        if "object" in entry:
            return serialized.objects[entry["object"]]
        if "shape" not in entry:
            return entry
        _check_value("dtype", entry["dtype"], entry["dtype"] in _ARRAY_DTYPES)
        dtype = np.dtype(entry["dtype"])
        n_bytes = dtype.itemsize * math.prod(map(operator.index, entry["shape"]))
        values = np.frombuffer(content.read(n_bytes), dtype).reshape(entry["shape"])
        return np.asarray_chkfinite(values, float) if dtype.kind == "f" else values

    def reject_constant(name: str) -> NoReturn:
        raise ValueError(f"its header contains {name}")

    return json.loads(
        content.readline(),
        object_hook=resolve_reference,
        parse_constant=reject_constant,
    )


def _encode_model(model: QuantizedModel) -> dict[str, object]:
    labels, label_type = _encode_labels(model.output_layer.classes)
    return {
        "termweight": FILE_FORMAT_VERSION,
        "classes": labels,
        "label_type": label_type,
        "decision": _encode_output_layer(model.output_layer),
        "sources": [_encode_source(source) for source in model.sources],
        "branches": [
            _encode_block(block, len(model.sources[block.source_index].terms))
            for block in model.blocks
        ],
    }


def _decode_model(header: dict) -> LinearModel:
    if header["termweight"] == 1:
        classes = _decode_format_1_labels(header["classes"], header["as_objects"])
    else:
        classes = _decode_labels(header["classes"], header["label_type"])
    output_layer = _decode_output_layer(header["decision"], classes)
    sources = [_decode_source(entry) for entry in header["sources"]]
    blocks = [
        _decode_block(entry, sources, output_layer.intercept.size)
        for entry in header["branches"]
    ]
    model = LinearModel(blocks, output_layer)
    _check_prediction(model)
    return model


def _check_prediction(model: LinearModel) -> None:
    """Predict for an empty document, so that an invalid `model` raises during load."""
    empty_row = CsrArrays(
        data=np.empty(0), indices=np.empty(0, np.intp), indptr=np.zeros(2, np.intp)
    )
    counts_by_source = dict.fromkeys(model.sources, empty_row)
    scores = model.compute_scores(model.compute_features_from_counts(counts_by_source))
    model.output_layer.predict_labels(scores)
    model.output_layer.compute_probabilities(scores)


def _encode_labels(classes: Array) -> tuple[list, str]:
    """Convert `classes` to JSON values and the name of their dtype, without loss."""
    kind = classes.dtype.kind
    if kind in "mM":
        labels = classes.astype(np.int64).tolist()
    elif kind == "S":
        labels = [label.decode("latin-1") for label in classes.tolist()]
    else:
        labels = classes.tolist()
    for label in labels:
        if not isinstance(label, str | int | float):
            raise ValueError(
                f"A compact model cannot store labels of type {type(label).__name__}. "
                "Fit the model with strings or integers as y."
            )
    return labels, _STRING_TYPES.get(kind, classes.dtype.name)


def _decode_labels(labels: list, label_type: str) -> Array:
    dtype = np.dtype(label_type)
    expected_type = _STRING_TYPES.get(dtype.kind, dtype.name)
    is_valid = dtype.kind in "biufmMOSTU" and label_type == expected_type
    _check_value("label_type", label_type, is_valid)
    if dtype.kind in "mM":
        classes = np.array(labels, np.int64).astype(dtype)
    elif dtype.kind == "S":
        classes = np.array([label.encode("latin-1") for label in labels], dtype)
    else:
        classes = np.array(labels, dtype)
    reencoded_labels, _ = _encode_labels(classes)
    _check_value("classes", labels, reencoded_labels == labels)
    return classes


def _decode_format_1_labels(labels: list, as_objects: bool) -> Array:
    if as_objects:
        return np.array(labels, object)
    # numpy infers float64, which merges labels, for integers on both sides of 2**63.
    is_uint64 = any(isinstance(label, int) and label >= 2**63 for label in labels)
    return np.array(labels, np.uint64 if is_uint64 else None)


def _encode_output_layer(output_layer: OutputLayer) -> dict[str, object]:
    entry: dict[str, object] = {
        "intercept": output_layer.intercept,
        "links": output_layer.activations,
        "multilabel": bool(output_layer.multilabel),
        "calibration": output_layer.calibration,
        "threshold": output_layer.threshold,
        "ceiling": output_layer.saturation_limit,
    }
    if output_layer.class_names is not None:
        entry["class_names"] = output_layer.class_names
    return entry


def _decode_output_layer(entry: dict, classes: Array) -> OutputLayer:
    n_folds, n_outputs = entry["intercept"].shape
    n_classes = max(n_outputs, 2)  # two classes share one output
    is_valid = classes.shape == (n_classes,) and len(set(classes.tolist())) == n_classes
    _check_value("classes", classes, is_valid)

    activations = entry["links"]
    known_activations = {*ACTIVATIONS, *PARAMETRIC_ACTIVATIONS}
    is_valid = _is_string_list(activations) and set(activations) <= known_activations
    _check_value("links", activations, is_valid)

    multilabel = entry["multilabel"]
    _check_value("multilabel", multilabel, _is_bool(multilabel))
    threshold = entry["threshold"]
    _check_value("threshold", threshold, type(threshold) in (int, float))

    saturation_limit = entry["ceiling"]
    is_valid = saturation_limit is None or saturation_limit.shape == (n_outputs,)
    _check_value("ceiling", saturation_limit, is_valid)

    calibration = entry["calibration"]
    has_parameters = any(name in PARAMETRIC_ACTIVATIONS for name in activations)
    expected_shape = (2, n_folds, n_outputs) if has_parameters else None
    actual_shape = None if calibration is None else calibration.shape
    _check_value("calibration", calibration, actual_shape == expected_shape)

    class_names = entry.get("class_names")
    if class_names is not None:
        is_valid = (
            isinstance(class_names, list)
            and len(class_names) == n_classes
            and all(isinstance(name, str | int) for name in class_names)
        )
        _check_value("class_names", class_names, is_valid)
        class_names = tuple(class_names)
    return OutputLayer(
        classes=classes,
        intercept=entry["intercept"],
        activations=tuple(activations),
        multilabel=multilabel,
        calibration=calibration,
        threshold=threshold,
        saturation_limit=saturation_limit,
        class_names=class_names,
    )


def _encode_block(block: QuantizedBlock, n_source_terms: int) -> dict[str, object]:
    # Bin numbers start at 1, since 0 marks a term that the block does not use.
    bin_numbers = np.zeros(n_source_terms, np.intp)
    bin_numbers[block.columns] = block.bin_indices + 1
    return {
        "tf": block.tf,
        "norm": block.norm,
        "group": block.group,
        "first": block.output_offset,
        "offset": block.offset if block.offset.any() else 0,
        "levels": block.bin_parameters,
        "level": downcast_integers(bin_numbers, len(block.bin_parameters)),
        "weights": _encode_weights(block.integer_weights),
        "source": block.source_index,
    }


def _decode_block(
    entry: dict, sources: list[FeatureSource], n_total_outputs: int
) -> WeightBlock:
    _check_value("source", entry["source"], entry["source"] in range(len(sources)))
    source = sources[entry["source"]]
    integer_weights = _decode_weights(entry["weights"])
    n_terms, n_block_outputs = integer_weights.shape
    bin_numbers = entry["level"]
    columns = np.flatnonzero(bin_numbers)
    is_valid = (
        bin_numbers.shape == (len(source.vocabulary),)
        and bin_numbers.dtype.kind == "u"
        and len(columns) == n_terms
    )
    _check_value("level", bin_numbers, is_valid)
    bin_parameters = entry["levels"]
    _check_value("levels", bin_parameters, (bin_parameters[:, 0] > 0).all())
    _check_value("norm", entry["norm"], entry["norm"] in (0, 1, 2))
    valid_offsets = range(n_total_outputs - n_block_outputs + 1)
    _check_value("first", entry["first"], entry["first"] in valid_offsets)
    block = QuantizedBlock(
        source_index=entry["source"],
        columns=columns,
        tf=entry["tf"],
        norm=entry["norm"],
        group=entry["group"],
        output_offset=entry["first"],
        offset=np.broadcast_to(entry["offset"], n_block_outputs),
        bin_parameters=bin_parameters,
        bin_indices=bin_numbers[columns] - 1,
        integer_weights=integer_weights,
    )
    return block.dequantize_weights(source)


def _encode_weights(weights: Array) -> Array | dict[str, object]:
    """Gap-encode `weights` if they are sparse, which compresses a fifth better."""
    is_sparse = np.count_nonzero(weights) < _MAX_SPARSE_DENSITY * weights.size
    if not is_sparse or not _MIN_SPARSE_SIZE <= weights.size <= MAX_DECOMPRESSED_BYTES:
        return weights
    gaps, values = gap_encode_array(weights.ravel())
    return {"size": weights.shape, "gaps": gaps, "values": values}


def _decode_weights(entry: Array | dict) -> Array:
    if isinstance(entry, np.ndarray):
        return entry
    size = math.prod(map(operator.index, entry["size"]))
    _check_value("size", entry["size"], 0 <= size <= MAX_DECOMPRESSED_BYTES)
    gaps = entry["gaps"]
    values = entry["values"]
    _check_value("gaps", gaps, gaps.dtype == np.uint8 and gaps.shape == values.shape)
    return gap_decode_array(gaps, values, size).reshape(entry["size"])


def _encode_source(source: QuantizedSource) -> dict[str, object]:
    options = {}
    for key, option in _OPTIONS.items():
        value = source.options[option.name]
        if value == option.default:
            continue
        if not option.is_valid(value):
            raise ValueError(
                f"The vectorizer has an invalid {key}={value!r:.80}. Correct that "
                "parameter, and fit the model again."
            )
        options[key] = value
    entry = {
        "options": options,
        "in_bulk": bool(source.allow_vectorized),
        "terms": _encode_terms(source.terms),
    }
    if source.selection is not None:
        entry["column"] = {
            "index": source.selection.indices,
            "name": source.selection.names,
            "n_columns": source.selection.n_input_columns,
        }
    return entry


def _decode_source(entry: dict) -> FeatureSource:
    analyzer = _decode_analyzer(entry["options"])
    allow_vectorized = entry["in_bulk"]
    _check_value("in_bulk", allow_vectorized, _is_bool(allow_vectorized))
    terms = _decode_terms(entry["terms"])
    if allow_vectorized and analyzer.backend.count_vocabulary:
        _check_ngrams(terms, analyzer)
    vocabulary = dict(zip(terms, count()))
    selection = _decode_selection(entry["column"]) if "column" in entry else None
    return FeatureSource(vocabulary, analyzer, selection, allow_vectorized)


def _decode_selection(entry: dict) -> ColumnSelection:
    selection = ColumnSelection(entry["index"], entry["name"], entry["n_columns"])
    is_valid = (
        type(selection.indices) is int
        and selection.indices in range(selection.n_input_columns)
        and isinstance(selection.names, str | None)
    )
    _check_value("column", entry, is_valid)
    return selection


def _decode_analyzer(entry: dict) -> Analyzer:
    options: dict = {option.name: option.default for option in _OPTIONS.values()}
    for key, value in entry.items():
        _check_value("option", key, key in _OPTIONS)
        option = _OPTIONS[key]
        is_default = type(value) is type(option.default) and value == option.default
        _check_value(key, value, is_default or option.is_valid(value))
        options[option.name] = value
    if options["normalize"]:
        strip_accents = options["strip_accents"]
        _check_value("strip_accents", strip_accents, not strip_accents)
    check_ngram_range(options["ngram_range"])
    options["ngram_range"] = tuple(options["ngram_range"])
    return Analyzer(options | _FIXED_OPTIONS)


def _check_ngrams(terms: list[str], analyzer: Analyzer) -> None:
    """Check that `terms` are n-grams of `analyzer`, as vectorized counting assumes.

    Which characters form a word is not checked, since that varies by Unicode version.
    """
    analyzer_type = analyzer.options["analyzer"]
    min_length, max_length = analyzer.options["ngram_range"]
    for term in terms:
        if analyzer_type == "word":
            words = term.split()
            is_valid = (
                min_length <= len(words) <= max_length and " ".join(words) == term
            )
        elif analyzer_type == "char":
            is_valid = min_length <= len(term) <= max_length
        else:  # "char_wb" keeps a padded word that is shorter than min_length
            is_valid = 1 <= len(term) <= max_length and len(term.split()) <= 1
        _check_value("term", term, is_valid)


def _encode_terms(terms: list) -> Array | tuple[Array, Array]:
    """Front-encode string `terms`. Return any others as an array of objects."""
    if all(isinstance(term, str) for term in terms):
        return front_encode_terms(terms)
    return np.fromiter(terms, object)


def _decode_terms(entry: Array | list[Array]) -> list:
    if isinstance(entry, np.ndarray):
        _check_value("terms", entry, entry.dtype == object)
        return entry.tolist()
    prefix_lengths, suffix_bytes = entry
    _check_value("terms", entry, prefix_lengths.dtype == suffix_bytes.dtype == np.uint8)
    return front_decode_terms(prefix_lengths, suffix_bytes, MAX_DECOMPRESSED_BYTES)
