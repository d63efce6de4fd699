"""Training data in memory or on a Dask cluster, behind the protocol `Backend`.

scikit-learn and Dask are imported only by the functions that need them.
"""
