"""Saving and loading models in memory."""

import io

from sifs_rs import load, save


def save_and_load(stored, **options):
    return load(io.BytesIO(save_to_bytes(stored, **options)))


def save_to_bytes(stored, **options):
    file = io.BytesIO()
    save(stored, file, **options)
    return file.getvalue()
