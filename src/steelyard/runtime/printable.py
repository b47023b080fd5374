"""Values as messages show them: users' text made harmless for a terminal, and shares."""

import re

# Control characters, the marks that reorder text, and the surrogates of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text with each character that a terminal would obey spelled out, as in ``\\x1b``."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def percent(share: float) -> str:
    if 1e-6 < share < 0.001:
        return f"{100 * share:.2g}%"
    return f"{min(share, 0.9999):.2%}" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")
