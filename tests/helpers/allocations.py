"""Measuring the memory that Python allocates."""

import tracemalloc


def trace_peak_bytes(call):
    """Return the result of `call()`, and the peak of the bytes that it allocated."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
