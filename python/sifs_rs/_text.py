"""Messages and warnings. It imports only the standard library, so the command starts quickly."""

import os
import re
import sys
import warnings

# Characters that move a terminal's cursor, end a line, reorder text, or cannot be encoded.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PACKAGE = os.path.dirname(__file__) + os.sep


def escape_unprintable(value: object, keep: str = "") -> str:
    """Return a name or a label with its control characters, other than `keep`, escaped."""
    return UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(value))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line that called into this package, or into scikit-learn around it."""
    wrappers = [path + os.sep for path in getattr(sys.modules.get("sklearn"), "__path__", ())]
    warnings.warn(message, category, skip_file_prefixes=(PACKAGE, *wrappers))
