"""Makes small fonts with fontTools, as seeds for HarfBuzz."""

import io

from fontTools.fontBuilder import FontBuilder  # type: ignore[import-untyped]
from fontTools.pens.t2CharStringPen import T2CharStringPen  # type: ignore[import-untyped]
from fontTools.pens.ttGlyphPen import TTGlyphPen  # type: ignore[import-untyped]

_CHARACTERS = {ord(letter): letter for letter in "AVafi"} | {0x301: "acute", 0x644: "lam"}
_GLYPHS = [".notdef", *_CHARACTERS.values(), "f_i"]
_WIDTH = 500
_FEATURES = """
markClass acute <anchor 0 400> @above;
feature liga { sub f i by f_i; } liga;
feature kern { pos A V -40; } kern;
feature mark { pos base a <anchor 250 450> mark @above; } mark;
"""


def font(is_truetype: bool) -> bytes:
    """Returns a font of triangles, with a ligature, a kerning pair and a mark."""
    builder = FontBuilder(1000, isTTF=is_truetype)
    builder.font.recalcTimestamp = False
    builder.updateHead(created=0, modified=0)
    builder.setupGlyphOrder(_GLYPHS)
    builder.setupCharacterMap(_CHARACTERS)
    outlines = {}
    for number, name in enumerate(_GLYPHS):
        pen = TTGlyphPen(None) if is_truetype else T2CharStringPen(_WIDTH, None)
        pen.moveTo((0, 0))
        pen.lineTo((200, 400 + 10 * number))
        pen.lineTo((400, 0))
        pen.closePath()
        outlines[name] = pen.glyph() if is_truetype else pen.getCharString()
    if is_truetype:
        builder.setupGlyf(outlines)
    else:
        builder.setupCFF("Seed", {}, outlines, {})
    builder.setupHorizontalMetrics(dict.fromkeys(_GLYPHS, (_WIDTH, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Seed"}, mac=False)
    builder.setupPost()
    builder.addOpenTypeFeatures(_FEATURES)
    builder.save(file := io.BytesIO())
    return file.getvalue()
