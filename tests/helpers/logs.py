"""Parsing the log that `verbose` writes."""

import re


def count_passes(log):
    """Return the total number of matrix passes of all models in the log."""
    return sum(parse_log_values(log, "model", "passes"))


def parse_log_values(log, record_type, name):
    return [float(value) for value in re.findall(rf"{record_type}: .*\b{name}=(\S+)", log)]
