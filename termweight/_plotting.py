"""Draw the plots. Import matplotlib lazily, and select fonts that have the glyphs."""

import math
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from termweight._utils.types import Params

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.font_manager import FontEntry

#: The length of a full bar, as a fraction of the width of its panel.
FULL_BAR_LENGTH = 0.92
#: The length of matplotlib's default color cycle.
N_COLORS = 10
_LINE_STYLES = ("-", "--", ":")


class Bar(NamedTuple):
    """One labeled bar of a bar chart."""

    term: str
    value: float


class Panel(NamedTuple):
    """A heading and the bars below it."""

    heading: str
    bars: list[Bar]
    #: The value of a full bar. None is the largest magnitude in the panel.
    scale: float | None = None


class FontFallback(NamedTuple):
    """The settings that draw some strings literally, with the installed fonts."""

    #: Keyword arguments for a matplotlib ``Text``.
    text_properties: Params
    #: A `str.translate` table that replaces each character that no font has with a
    #: box, which avoids one matplotlib warning per glyph.
    replacement_glyphs: dict[int, str]

    def replace_missing_glyphs(self, text: str) -> str:
        """Replace the characters of `text` that no font has."""
        return text.translate(self.replacement_glyphs)


def _get_axes(ax: Axes | None, figsize: tuple[float, float]) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure of `figsize` inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib. Install termweight's plot extra "
            "(termweight[plot]), or run: pip install matplotlib"
        ) from error
    if ax is None:
        _, ax = pyplot.subplots(figsize=figsize, layout="constrained")
    return ax


def _truncate_label(text: str, max_length: int = 40) -> str:
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def resolve_font_fallback(texts: Iterable[str]) -> FontFallback:
    """Extend the default font families to cover `texts`, and warn if they cannot."""
    from matplotlib import font_manager, rcParams

    families = list(rcParams["font.family"])
    missing_characters = set("".join(texts)) - {"\n"}
    for family in families:
        font_path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        missing_characters -= _find_supported_characters(font_path, missing_characters)
    if missing_characters:
        for font in _find_installed_fonts():
            # A font collection (.ttc) has several faces in one file.
            font_path = font_manager.FontPath(font.fname, font.index)
            supported = _find_supported_characters(font_path, missing_characters)
            if supported:
                families.append(font.name)
                missing_characters -= supported
            if not missing_characters:
                break
    if missing_characters:
        examples = "".join(sorted(missing_characters)[:5])
        warnings.warn(
            f"No installed font has {examples!r}, so the plot shows boxes. Install one "
            "that does, such as Noto Sans CJK for Chinese, Japanese and Korean (Debian "
            "and Ubuntu: apt install fonts-noto-cjk).",
            UserWarning,
            stacklevel=4,  # the caller of a public plot method
        )
    return FontFallback(
        text_properties={"fontfamily": families, "parse_math": False, "usetex": False},
        replacement_glyphs={
            ord(character): "\N{WHITE SQUARE}" for character in missing_characters
        },
    )


def _find_supported_characters(font_path: str, characters: set[str]) -> set[str]:
    from matplotlib import font_manager

    charmap = font_manager.get_font(font_path).get_charmap()
    return {character for character in characters if ord(character) in charmap}


def _find_installed_fonts() -> list[FontEntry]:
    """Find the upright fonts of normal weight, with the sans-serif fonts first."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    # matplotlib's font cache omits the fonts that were installed after it was built.
    cached_paths = {font.fname for font in manager.ttflist}
    for path in set(font_manager.findSystemFonts()) - cached_paths:
        with suppress(OSError, RuntimeError):  # matplotlib cannot draw bitmap fonts
            manager.addfont(path)
    fonts = [
        font
        for font in manager.ttflist
        if font.style == "normal"
        and font.weight in (400, "normal")
        # The Last Resort font has only placeholder glyphs.
        and "lastresort" not in font.name.lower().replace(" ", "")
        and Path(font.fname).is_file()
    ]
    fonts.sort(
        key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name)
    )
    return fonts


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in unicodedata.normalize("NFC", text)
        # Combining marks and format characters have zero width.
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def draw_bars(panels: Sequence[Panel], ax: Axes | None) -> Axes:
    """Draw `panels` in a grid on `ax`, or on a new figure if `ax` is None.

    In data coordinates, a panel is 1 wide and a line of text is 1 high.
    """
    headings = [_truncate_label(panel.heading, max_length=60) for panel in panels]
    terms = [_truncate_label(bar.term) for panel in panels for bar in panel.bars]
    # A panel has a line for its heading, and a blank line after its bars.
    panel_height = 2 + max((len(panel.bars) for panel in panels), default=0)
    panel_width_inches = max(
        2.2,
        0.08 * max(map(get_display_width, terms), default=0) + 0.9,
        0.09 * max(map(get_display_width, headings), default=0) + 0.2,
    )
    max_grid_columns = max(4, math.isqrt(len(panels) // 2) + 1)
    n_grid_columns = max(1, min(len(panels), max_grid_columns))
    n_grid_rows = max(1, math.ceil(len(panels) / n_grid_columns))
    figsize = (panel_width_inches * n_grid_columns, 0.21 * panel_height * n_grid_rows)
    axes = _get_axes(ax, figsize)
    fonts = resolve_font_fallback([*headings, *terms])

    def draw_text(left: float, line: float, text: str, **properties: object) -> None:
        text_properties: Params = {**fonts.text_properties, **properties}
        text = fonts.replace_missing_glyphs(text)
        axes.text(left, line, text, va="center", **text_properties)

    for i, panel in enumerate(panels):
        grid_row, left = divmod(i, n_grid_columns)
        top = grid_row * panel_height
        lines = range(top + 1, top + 1 + len(panel.bars))
        max_magnitude = max((abs(bar.value) for bar in panel.bars), default=0)
        scale = panel.scale or max_magnitude or 1
        lengths = [FULL_BAR_LENGTH * max(bar.value / scale, 0) for bar in panel.bars]
        axes.barh(lines, lengths, left=left, color=f"C{i % N_COLORS}", alpha=0.3)
        draw_text(left, top, headings[i], fontsize=10)
        for line, bar in zip(lines, panel.bars, strict=True):
            value_text = _format_bar_value(bar.value)
            draw_text(left + 0.02, line, _truncate_label(bar.term), fontsize=9)
            draw_text(
                left + 0.91, line, value_text, fontsize=8, ha="right", color="0.3"
            )
    axes.set(xlim=(0, n_grid_columns), ylim=(n_grid_rows * panel_height - 1, -1))
    axes.set_axis_off()
    return axes


def _format_bar_value(value: float) -> str:
    """Format `value` with 3 significant digits, or as an integer from 1,000."""
    return f"{value:.3g}" if abs(value) < 999.5 else f"{value:,.0f}"


def draw_curves(
    curves: Mapping[str, Sequence[tuple[int, float, float]]],
    ylabel: str,
    ax: Axes | None,
) -> Axes:
    """Draw `curves`, which maps a legend label to (k, mean, standard deviation)."""
    ax = _get_axes(ax, figsize=(7, 4.5))
    fonts = resolve_font_fallback(curves)
    lines = []
    for i, (name, points) in enumerate(curves.items()):
        k, mean, std = np.array(sorted(points)).T
        # Change the line style each time that the color cycle repeats.
        line_style = _LINE_STYLES[i // N_COLORS % len(_LINE_STYLES)]
        (line,) = ax.plot(k, mean, marker="o", markersize=4, linestyle=line_style)
        line.set_label(fonts.replace_missing_glyphs(_truncate_label(name, 80)))
        lines.append(line)
        color = line.get_color()
        ax.fill_between(k, mean - std, mean + std, color=color, alpha=0.12, lw=0)
    ax.set(xscale="log", xlabel="terms kept (k)", ylabel=ylabel)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    for text in ax.legend(handles=lines, frameon=False).get_texts():
        text.set(**fonts.text_properties)
    return ax


def mark_best_candidate(
    ax: Axes, best_point: tuple[int, float], baseline_point: tuple[int, float] | None
) -> None:
    """Circle `best_point`, and draw a horizontal line through `baseline_point`.

    Both are (k, score). The baseline is the model with all the terms, if evaluated.
    """
    properties: Params = {"textcoords": "offset points", "fontsize": 9}
    best_k, best_score = best_point
    ax.scatter(
        best_k, best_score, s=160, facecolors="none", edgecolors="black", zorder=3
    )
    ax.annotate(f"chosen: {best_k:,}", best_point, (0, -18), ha="center", **properties)
    if baseline_point is not None:
        n_terms, baseline_score = baseline_point
        ax.axhline(baseline_score, color="0.4", linewidth=0.8, linestyle="--")
        ax.scatter(n_terms, baseline_score, marker="s", color="black", zorder=3)
        ax.annotate(
            f"all {n_terms:,} terms", baseline_point, (4, 8), ha="right", **properties
        )
