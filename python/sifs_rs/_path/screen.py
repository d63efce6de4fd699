"""Pickles of earlier releases load this class from this module."""

from .._model.screening import Screening

__all__ = ["Screening"]
