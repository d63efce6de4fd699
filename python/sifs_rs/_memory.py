"""The check of a result's size against the total memory."""

import psutil

from . import _core

# Results of up to this many bytes are not checked: the system call is slower than a small fit.
MAX_UNCHECKED_BYTES = 10**8


def fits_in_memory(n_bytes: int) -> bool:
    """Whether `n_bytes` is within the total memory of the container, or else of the machine."""
    if n_bytes <= MAX_UNCHECKED_BYTES:
        return True
    return bool(n_bytes <= (_core.get_container_memory() or psutil.virtual_memory().total))
