"""The fitted state of the vectorizer: a `SelectionState`, and how text is analyzed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from termweight._estimators.script_detection import ScriptDetection
from termweight._estimators.state import SelectionState, load_selection_state
from termweight._estimators.vocabulary import FittedVocabulary, count_chunk
from termweight._inference.text.analyzer import Analyzer
from termweight._persistence import StateDict
from termweight._selection.ranking import SelectorParams
from termweight._utils.types import AnalyzerOptions, Params, TermBudget


@dataclass(frozen=True, eq=False)
class TextAnalysis:
    """How a fitted vectorizer converts documents to terms."""

    #: The validated options, with ``analyzer="auto"`` resolved.
    options: AnalyzerOptions
    #: The analyzer of those options or, if `uses_overrides`, of a subclass's methods.
    analyzer: Analyzer
    uses_overrides: bool = False
    #: Only after ``partial_fit`` with ``analyzer="auto"``.
    detection: ScriptDetection | None = None


@dataclass(frozen=True, eq=False)
class VectorizerState:
    """All that a vectorizer learns in ``fit`` or ``partial_fit``."""

    selection_state: SelectionState[FittedVocabulary]
    analysis: TextAnalysis
    #: The value of ``k`` at the last call, since ``partial_fit`` defers the selection.
    k: TermBudget
    input_was_2d: bool
    #: The unvalidated text parameters of ``partial_fit``, which must not change.
    text_params: Params | None = None

    def to_state_dict(self, vocabulary: FittedVocabulary | None) -> StateDict:
        """Convert to primitive values. `vocabulary` is None if it cannot be fit yet."""
        saved_selection = None
        if vocabulary is not None:
            saved_selection = {
                "terms": list(vocabulary.counter.vocabulary),
                "counts": vocabulary.counts,
                "totals": vocabulary.totals,
            }
        saved_detection = None
        detection = self.analysis.detection
        if detection is not None:
            if self.selection_state.was_transformed:
                # A deployed model must not contain training text.
                detection = detection.finalize_choice()
            saved_detection = detection.to_state_dict()
        return self.selection_state.to_state_dict(saved_selection) | {
            "analyzer_options": self.analysis.options,
            "uses_overrides": self.analysis.uses_overrides,
            "script_detection": saved_detection,
            "k": self.k,
            "input_was_2d": self.input_was_2d,
            "text_params": self.text_params,
        }

    @classmethod
    def from_state_dict(
        cls,
        saved: StateDict,
        delegate_analysis: Callable[[AnalyzerOptions], AnalyzerOptions],
    ) -> VectorizerState:
        """Invert `to_state_dict`. `delegate_analysis` applies a subclass's methods."""
        options = saved["analyzer_options"]
        uses_overrides = saved["uses_overrides"]
        analyzer = Analyzer(delegate_analysis(options) if uses_overrides else options)
        detection = None
        if saved["script_detection"] is not None:
            detection = ScriptDetection.from_state_dict(saved["script_detection"])
        vocabulary = None
        saved_selection = saved["selection"]
        if saved_selection is not None:
            vocabulary = FittedVocabulary.from_terms(
                analyzer,
                terms=saved_selection["terms"],
                counts=saved_selection["counts"],
                totals=saved_selection["totals"],
            )
        selection_state = load_selection_state(
            saved,
            params=SelectorParams(saved["params"]),
            selection=vocabulary,
            count_function=partial(count_chunk, analyzer),
        )
        return cls(
            selection_state=selection_state,
            analysis=TextAnalysis(options, analyzer, uses_overrides, detection),
            k=saved["k"],
            input_was_2d=saved["input_was_2d"],
            text_params=saved["text_params"],
        )
