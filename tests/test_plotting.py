"""Test the font fallback for the terms in a plot."""

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTCollection
from matplotlib import font_manager, pyplot

from termweight._plotting import resolve_font_fallback

# Private-use characters, which no installed font has.
FIRST_FACE_CHARACTER = "\U0010fff0"
SECOND_FACE_CHARACTER = "\U0010fff1"
MISSING_CHARACTER = "\U0010fff2"


def build_font(family, character):
    """Build a TrueType font that has only `character`, as a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((250, 500))
    pen.lineTo((500, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(character): "triangle"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (600, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    return builder.font


@pytest.fixture(autouse=True)
def _install_font_collection(tmp_path, monkeypatch):
    path = str(tmp_path / "faces.ttc")
    collection = TTCollection()
    collection.fonts = [
        build_font("Face 1", FIRST_FACE_CHARACTER),
        build_font("Face 2", SECOND_FACE_CHARACTER),
    ]
    collection.save(path)
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", list(manager.ttflist))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])


def test_font_fallback_glyph_in_second_face_is_drawn():
    fonts = resolve_font_fallback([SECOND_FACE_CHARACTER])
    assert fonts.text_properties["fontfamily"][-1] == "Face 2"
    assert not fonts.replacement_glyphs
    # matplotlib warns of each glyph that it cannot draw, which fails the test.
    figure = pyplot.figure()
    figure.text(0, 0, SECOND_FACE_CHARACTER, **fonts.text_properties)
    figure.canvas.draw()


def test_font_fallback_missing_glyph_warns_and_is_replaced():
    with pytest.warns(UserWarning, match="No installed font"):
        fonts = resolve_font_fallback(
            [FIRST_FACE_CHARACTER, SECOND_FACE_CHARACTER, MISSING_CHARACTER]
        )
    assert fonts.replacement_glyphs == {ord(MISSING_CHARACTER): "\N{WHITE SQUARE}"}
