"""Conversion of user input to the specs that the compiled module reads.

Types and shapes are checked here; values (finite, in range) are checked once, in Rust. The
caller's arrays are never written to.
"""
