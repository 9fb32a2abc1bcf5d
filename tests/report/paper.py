"""Reads the text out of a PDF that Chromium has printed."""

import re
import unicodedata
import zlib

_OBJECT = re.compile(rb"(\d+) 0 obj\n(.*?)(?: stream\n(.*?)\nendstream)?\nendobj", re.S)
_DRAWN = re.compile(rb"/(F\d+) [\d.]+ Tf|<([0-9A-F]+)> Tj")


def squeezed(text):
    """Without ligatures, and without white space, since a line may break anywhere."""
    return "".join(unicodedata.normalize("NFKC", text).split())


def text_of(pdf):
    """Squeezed, and in the order of drawing."""
    objects = {number: (head, stream) for number, head, stream in _OBJECT.findall(pdf)}

    def stream_of(key, head):
        return zlib.decompress(objects[re.search(rb"/%s (\d+) 0 R" % key, head)[1]][1])

    letters, fonts = [], {}
    for head, _ in objects.values():
        if b"/Contents " not in head or b"/Type /Page" not in head:
            continue
        for name, number in re.findall(rb"/(F\d+) (\d+) 0 R", head):
            if name not in fonts:
                fonts[name] = _letters(stream_of(b"ToUnicode", objects[number][0]).decode())
        for name, glyphs in _DRAWN.findall(stream_of(b"Contents", head)):
            if name:
                font = fonts[name]
            else:
                width = len(next(iter(font)))
                codes = re.findall("." * width, glyphs.decode())
                letters += [font.get(code, "") for code in codes]
    return squeezed("".join(letters))


def _letters(table):
    """By a glyph's code, its text."""
    letters = {}
    for first, last, text in re.findall(r"^<(\w+)> (?:<(\w+)> )?<(\w+)>$", table, re.M):
        if first.strip("0") or last:  # the other such line gives the range of all codes
            for step in range(int(last or first, 16) - int(first, 16) + 1):
                code = f"{int(first, 16) + step:0{len(first)}X}"
                units = (int(text, 16) + step).to_bytes(len(text) // 2)
                letters[code] = units.decode("utf-16-be", "replace")
    return letters
