"""Makes other people's text safe to show on a terminal."""

import unicodedata

# Emoji and several scripts need the two joiners, which move nothing on a terminal.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Spells out whatever could move the cursor, change colours or reorder a line."""
    if text.isprintable():
        return text
    return "".join(char if _harmless(char) else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    """A value as an error message cites it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _harmless(char: str) -> bool:
    return char in _JOINERS or unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp")
