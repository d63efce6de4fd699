"""Pickles of earlier releases load these classes from this module."""

from .._model.path import PathModel, SVMPath, Trigger

__all__ = ["PathModel", "SVMPath", "Trigger"]
