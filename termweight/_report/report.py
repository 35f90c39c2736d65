"""Render tables of terms as text, HTML, a dictionary of columns or a bar chart."""

# Keeps `inspect.signature` from evaluating `Axes`, since matplotlib is optional.
from __future__ import annotations

import html
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from termweight._inference.text.characters import JOINERS
from termweight._persistence import PublicPickleMixin
from termweight._plotting import Bar, Panel, draw_bars, get_display_width
from termweight._utils.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The values of a table, by column name.
type TableColumns = dict[str, list | Array]
#: The values of one row, by column name.
type TableRow = dict[str, Any]

#: The number of rows that a two-sided table prints and draws at each end.
N_EDGE_ROWS = 10
MAX_BARS_PER_PANEL = 100
#: The saved format of all the reports, which has no format version.
#: Renaming an attribute changes a value here, and never a key.
_ATTRIBUTE_BY_SAVED_KEY = {
    "_columns": "_columns",
    "_sides": "_side_names",
    "label": "label",
    "against": "against",
    "intercept": "intercept",
    "_texts": "_attributions",
}
_INVISIBLE_SPACES = re.compile(r"  +|^ | $|(?<=__) ")


def _format_weighted_count(count: float) -> str:
    return f"{round(count, 2):,}"


#: The formatter of each numeric column. Any other column is text.
_NUMERIC_FORMATTERS: dict[str, Callable[[float], str]] = {
    "score": "{:.4g}".format,
    "ratio": "{:,.1f} : 1".format,
    "log_ratio": "{:.2f}".format,
    "count": "{:,.6g}".format,
    "weight": "{:+.3f}".format,
    "contribution": "{:+.3f}".format,
    "p_value": "{:.2g}".format,
    "q_value": "{:.2g}".format,
    "docs_in_class": _format_weighted_count,
    "docs_elsewhere": _format_weighted_count,
    "in_target": _format_weighted_count,
    "in_reference": _format_weighted_count,
}


class BaseTable(PublicPickleMixin):
    """Base class of the reports: named columns of equal length, including ``term``."""

    def __init__(self, columns: TableColumns) -> None:
        self._columns = columns

    def __getstate__(self) -> dict[str, object]:
        return {
            key: getattr(self, attribute)
            for key, attribute in _ATTRIBUTE_BY_SAVED_KEY.items()
            if hasattr(self, attribute)
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        for key, attribute in _ATTRIBUTE_BY_SAVED_KEY.items():
            if key in state:
                setattr(self, attribute, state[key])

    def to_dict(self) -> dict[str, list[Any]]:
        """Return all the rows as unformatted columns, for ``pandas.DataFrame``."""
        return {
            name: values.tolist() if isinstance(values, np.ndarray) else list(values)
            for name, values in self._columns.items()
        }

    @property
    def _n_rows(self) -> int:
        return len(self._columns["term"])

    def _get_row(self, index: int) -> TableRow:
        return {name: values[index] for name, values in self._columns.items()}

    def _get_display_rows(self) -> list[TableRow]:
        """Return the rows to display. An empty row marks omitted rows."""
        return [self._get_row(i) for i in range(self._n_rows)]

    def _get_group_columns(self) -> list[str]:
        """Return the names of the leading columns by which the rows are grouped."""
        return []

    def _format_rows(self) -> list[list[str]]:
        """Format the displayed rows, with a group's key only in its first row."""
        group_columns = self._get_group_columns()
        formatted_rows = []
        previous_row: TableRow = {}
        for row in self._get_display_rows():
            cells = []
            is_same_group = True
            for name, value in row.items():
                is_same_group &= (
                    name in group_columns and previous_row.get(name) == value
                )
                formatter = _NUMERIC_FORMATTERS.get(name, escape_invisible_characters)
                cells.append("" if is_same_group else formatter(value))
            formatted_rows.append(cells or ["..."] * len(self._columns))
            previous_row = row
        return formatted_rows

    def __repr__(self) -> str:
        header = list(self._columns)
        rows = [header, *self._format_rows()]
        column_widths = [
            max(map(get_display_width, column)) for column in zip(*rows, strict=True)
        ]
        return "\n".join(
            "  ".join(map(_pad_cell, cells, header, column_widths, strict=True))
            for cells in rows
        )

    def _format_html_row(self, cells: list[str], tag: str) -> str:
        elements = []
        for name, text in zip(self._columns, cells, strict=True):
            alignment = "right" if name in _NUMERIC_FORMATTERS else "left"
            elements.append(
                f'<{tag} style="text-align:{alignment}">{escape_html(text)}</{tag}>'
            )
        return f"<tr>{''.join(elements)}</tr>\n"

    def _repr_html_(self) -> str:
        header = self._format_html_row(list(self._columns), "th")
        body = "".join(self._format_html_row(row, "td") for row in self._format_rows())
        return (
            '<div style="max-height:40em;overflow:auto">\n'
            '<table class="tex2jax_ignore mathjax_ignore">\n'
            f"<thead>{header}</thead>\n"
            f"<tbody>\n{body}</tbody>\n</table>\n</div>"
        )


class BaseTwoSidedTable(BaseTable):
    """Base class of the reports that compare two sides by a signed value.

    The rows are in descending order of that value. A positive value favors the first
    of `side_names`, and a negative value the second.
    """

    #: The name of the column of signed values.
    _value_column: ClassVar[str]

    def __init__(self, columns: TableColumns, side_names: tuple[str, str]) -> None:
        super().__init__(columns)
        self._side_names = side_names

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the top ten terms of each side, as bars on one scale.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure.

        Returns
        -------
        ax : matplotlib Axes
        """
        bars = [
            _make_bar(row, self._value_column)
            for row in self._get_display_rows()
            if row
        ]
        positive_bars = [bar for bar in bars if bar.value > 0]
        negative_bars = [bar for bar in reversed(bars) if bar.value < 0]
        max_magnitude = max((abs(bar.value) for bar in bars), default=0)
        positive_name, negative_name = map(
            escape_invisible_characters, self._side_names
        )
        panels = [
            Panel(positive_name, positive_bars[:N_EDGE_ROWS], scale=max_magnitude),
            Panel(negative_name, negative_bars[:N_EDGE_ROWS], scale=-max_magnitude),
        ]
        return draw_bars(panels, ax)

    def _get_display_rows(self) -> list[TableRow]:
        if self._n_rows <= 2 * N_EDGE_ROWS:
            return super()._get_display_rows()
        head = [self._get_row(i) for i in range(N_EDGE_ROWS)]
        tail = [self._get_row(i) for i in range(-N_EDGE_ROWS, 0)]
        return [*head, {}, *tail]


class TermReport(BaseTable):
    """The result of :func:`top_terms`. It prints as a table, in a notebook too.

    Its columns are ``label``, ``term``, ``score`` (of the term in that class),
    ``docs_in_class``, ``docs_elsewhere`` and ``ratio``: how many times more common the
    term is in the class, as ``probability_ratio`` with ``smoothing=0.5``. If the model
    has several selectors, a first column ``step`` names the selector of each row. With
    ``by="weight"``, the only numeric column is the classifier's ``weight``.
    """

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the scores of each class's terms as bars, with one panel per class.

        The bars are scaled to the top term of their class, and at most 100 are drawn
        per class. With many classes, pass ``labels=`` to :func:`top_terms`.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on. None creates a new figure, sized to fit the table.

        Returns
        -------
        ax : matplotlib Axes
        """
        value_column = "score" if "score" in self._columns else "weight"
        group_columns = self._get_group_columns()
        bars_by_group: dict[tuple[str, ...], list[Bar]] = {}
        for row in self._get_display_rows():
            group = tuple(
                escape_invisible_characters(row[name]) for name in group_columns
            )
            bars_by_group.setdefault(group, []).append(_make_bar(row, value_column))
        panels = [
            Panel(": ".join(group), bars[:MAX_BARS_PER_PANEL])
            for group, bars in bars_by_group.items()
        ]
        return draw_bars(panels, ax)

    def _get_group_columns(self) -> list[str]:
        names = list(self._columns)
        return names[: names.index("label") + 1]


class KeynessReport(BaseTwoSidedTable):
    """The result of :func:`keyness`. It prints its first and last ten rows.

    ``to_dict()`` returns all the rows.
    """

    _value_column = "score"


def _make_bar(row: TableRow, value_column: str) -> Bar:
    return Bar(escape_invisible_characters(row["term"]), row[value_column])


def _pad_cell(text: str, column_name: str, column_width: int) -> str:
    """Align `text` to the right in a numeric column, and otherwise to the left."""
    padding = " " * (column_width - get_display_width(text))
    return padding + text if column_name in _NUMERIC_FORMATTERS else text + padding


def escape_html(text: str) -> str:
    """Escape `text`, and isolate its writing direction from the surrounding text."""
    return f"<bdi>{html.escape(text)}</bdi>"


def escape_invisible_characters(value: object) -> str:
    """Convert `value` to a string with visible control characters and spaces.

    A space is replaced with an open box if it is repeated, is at either end (as in
    character n-grams) or follows the ``__`` of a step prefix.
    """
    text = _INVISIBLE_SPACES.sub(
        lambda match: "\N{OPEN BOX}" * len(match[0]), str(value)
    )
    characters = []
    for i, character in enumerate(text):
        # A joiner between two characters changes their shapes, so it is not escaped.
        is_interior_joiner = character in JOINERS and 0 < i < len(text) - 1
        if character.isprintable() or is_interior_joiner:
            characters.append(character)
        else:
            characters.append(repr(character)[1:-1])
    return "".join(characters)
