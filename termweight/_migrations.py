"""Migrate the states that earlier releases saved to the current format.

Format 1 is that of release 0.1.0, format 2 that of 0.2.0, and format 3 that of 0.3.0.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from termweight._count.counts import TermCounts
from termweight._estimators.base import BaseTermEstimator
from termweight._estimators.selector import TermWeightSelector
from termweight._estimators.selector_cv import TermWeightSelectorCV
from termweight._estimators.transformer import TermWeightTransformer
from termweight._estimators.vectorizer import TermWeightVectorizer
from termweight._inference.text.characters import build_word_pattern
from termweight._persistence import StateDict
from termweight._score.evaluator import MetricEvaluator
from termweight._selection.ranking import SelectorParams
from termweight._selection.top_k import ScoredTerms
from termweight._utils.parameters import resolve_k
from termweight._utils.types import TermBudget


def migrate_state(owner: object, saved: StateDict) -> StateDict:
    """Return the `saved` state of `owner` in the current format."""
    is_format_3 = saved["format"] == 3
    state = dict(saved["state"]) if is_format_3 else _migrate_to_format_3(owner, saved)
    return _migrate_to_format_4(owner, state)


def _migrate_to_format_4(owner: object, state: StateDict) -> StateDict:
    """Separate the private keys of a format 3 estimator from its other attributes.

    Format 3 did not record whether ``transform`` had been called. A stream is loaded as
    unused, so that a checkpoint can still be resumed.
    """
    if not isinstance(owner, BaseTermEstimator):
        return state
    fitted = None
    if isinstance(owner, TermWeightSelector) and "_params" in state:
        fitted = _pop_selector_state(state)
    elif isinstance(owner, TermWeightVectorizer) and "_params" in state:
        fitted = _pop_vectorizer_state(state)
    elif isinstance(owner, TermWeightTransformer):
        metric = state.pop("_metric", None)
        if metric is not None:
            fitted = {"score_func": metric[0], "score_params": metric[1]}
    return {"attributes": state, "fitted": fitted}


def _pop_selector_state(state: StateDict) -> StateDict:
    """Remove a selector's private keys from `state`, and return them in format 4."""
    ranking, selection = state.pop("_state"), None
    if "scores" in ranking:
        selection = {
            "scores": ranking["scores"],
            "min_df_mask": ranking["allowed"],
            "order": ranking["order"],
            "pvalues": ranking["pvalues"],
        }
    return {
        "params": state.pop("_params"),
        "counts": ranking["counts"],
        "selection": selection,
        "declared_classes": state.pop("_declared", None),
        "is_used": False,
    }


def _pop_vectorizer_state(state: StateDict) -> StateDict:
    """Remove a vectorizer's private keys from `state`, and return them in format 4.

    Its terms came from text that was not normalized, without a subclass's methods.
    """
    options, counts = state.pop("_analyzer"), state.pop("_stream")
    text_params = state.pop("_options", None)
    if counts is None:  # fit left the parameters of an earlier stream behind
        text_params = None
    detection = None
    if text_params is not None and _is_auto_analyzer(text_params):
        # The documents are gone, so assume that they all agreed with the decision.
        is_unsegmented = options["analyzer"] == "char"
        n_documents = float(counts._unweighted_df[1])
        detection = {
            "n_unsegmented": n_documents if is_unsegmented else 0.0,
            "n_documents": n_documents,
            "is_unsegmented": is_unsegmented,
            "retained": None,
        }
    return {
        "params": state.pop("_params"),
        "counts": counts,
        "selection": state.pop("_kept"),
        "declared_classes": state.pop("_declared", None),
        "is_used": False,
        "analyzer_options": options | {"normalize": False},
        "uses_overrides": False,
        "script_detection": detection,
        "k": state.pop("_k", state.get("k")),
        "input_was_2d": state.pop("_from_table"),
        "text_params": text_params,
    }


def _is_auto_analyzer(params: StateDict) -> bool:
    has_tokenizer = params["tokenizer"] or params["token_pattern"]
    return params["analyzer"] == "auto" and not has_tokenizer


def _migrate_to_format_3(owner: object, saved: StateDict) -> StateDict:
    """Migrate the `saved` state of `owner` from format 1 or 2."""
    if saved["format"] == 1:  # which has the fitted keys among the others
        state = {key: value for key, value in saved.items() if key != "format"}
        fitted = state
    else:
        state = dict(saved["state"])
        fitted = state.pop("fitted state", {})
    if isinstance(owner, TermCounts):
        return _migrate_counts(state)
    if isinstance(owner, TermWeightSelectorCV):
        state.setdefault("error_score", np.nan)
    elif "weights_" in state:  # a fitted transformer
        state.setdefault("counts_", None)
        state.setdefault("_metric", fitted.get("metric"))
    elif "declared" in fitted:  # a fitted selector
        ranking = fitted.pop("selection")
        state["_declared"] = fitted.pop("declared")
        state["_params"] = ranking["params"]
        state["_state"] = _migrate_ranking(ranking, state.get("k", 0))
    elif "terms" in fitted:  # a fitted vectorizer
        state |= _migrate_vocabulary(fitted, state.pop("counts_"))
    return state


def _migrate_counts(state: StateDict) -> StateDict:
    """Convert the `state` of a `TermCounts` from format 1 or 2 to format 3."""
    state["cells"] = [state.pop(key) for key in ("term", "group", "tp", "tf", "xlogx")]
    state["class_sizes"] = state.pop("sizes")
    return {"feature_names": None, "label_names": None, "n_rows": 0} | state


def _migrate_vocabulary(fitted: StateDict, counts: TermCounts | None) -> StateDict:
    """Convert the `fitted` state of a vectorizer from format 2 to format 3."""
    options = fitted["text_options"]
    terms = fitted["terms"]
    has_custom_tokenizer = options["tokenizer"] or options["token_pattern"]
    if options["analyzer"] == "word" and not has_custom_tokenizer:
        # In format 2, a zero-width joiner ended a word.
        options = options | {"token_pattern": build_word_pattern(False)}
    if counts is not None:
        counts = replace(counts, terms=tuple(terms))
    return {
        "_kept": {"terms": terms, "counts": counts, "totals": fitted["totals"]},
        "_analyzer": options,
        "_params": fitted["selector_params"],
        "_stream": None,
        "_from_table": False,
    }


def _migrate_ranking(old: StateDict, k: TermBudget) -> StateDict:
    """Convert the ranking of a selector from format 1 or 2 to format 3."""
    ranking = {key: old[key] for key in ("scores", "allowed", "counts", "pvalues")}
    ranking["order"] = np.empty(0, np.intp) if old["order"] is None else old["order"]
    params = SelectorParams(old["params"])
    if not (old.get("safeguards") or params.requires_X):
        with suppress(ValueError):  # as with only one class so far
            _complete_format_1_ranking(ranking, params, k)
    return {"counts": old["counts"]} if ranking["scores"] is None else ranking


def _complete_format_1_ranking(
    ranking: StateDict, params: SelectorParams, k: TermBudget
) -> None:
    """Compute in place the scores and the order that format 1 left until first use."""
    if params.metric is None:
        return
    counts = ranking["counts"]
    # Format 1 had no significance filter. Infinitely many rows make its thresholds 0.
    evaluator = MetricEvaluator(replace(counts, n_rows=np.inf), params.metric)
    if ranking["scores"] is None:
        ranking["scores"] = evaluator.score_terms(params.metric.aggregate)
        ranking["allowed"] = params.compute_min_df_mask(counts)
    n_selected = resolve_k(k, counts.n_terms)
    if len(ranking["order"]) < n_selected:
        terms = ScoredTerms(evaluator, ranking["scores"], ranking["allowed"])
        ranking["order"] = params.select_terms(terms, n_selected)
