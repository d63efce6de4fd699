"""The benchmarks. Each `measure_` function takes the data directory and returns one table."""
