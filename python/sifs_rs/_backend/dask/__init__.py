"""The Dask backend: blocks of rows on the workers, and sums over them for the core's solver.

docs/scale.md has the method. Dask is imported only once a Dask array is seen.
"""
