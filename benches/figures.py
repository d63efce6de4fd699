"""Measure the tables of the docs, and write them into their pages. `make figures` runs this."""

import argparse
import os
import platform
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import headline
import pages
from harness import Table, UnavailableError
from sifs_rs import __version__, _core
from tables import fits, interfaces, large, paper, paths, reader, searches, threads

TABLES: dict[str, Callable[[Path], Table]] = {
    "tune": searches.measure_binary,
    "tune-classes": searches.measure_multiclass,
    "tune-dense": searches.measure_dense,
    "tune-softmax": searches.measure_softmax,
    "glmnet": searches.measure_glmnet,
    "panel": searches.measure_feature_limit,
    "long-tail": searches.measure_long_tail,
    "threads": threads.measure_speedups,
    "one-fit": fits.measure_binary,
    "one-fit-classes": fits.measure_multiclass,
    "one-softmax": fits.measure_softmax,
    "one-joint": fits.measure_joint,
    "deep-path": paths.measure_deep,
    "logistic-path": paths.measure_logistic,
    "prediction": interfaces.measure_prediction,
    "regression": interfaces.measure_regression,
    "command": interfaces.measure_command,
    "reader": reader.measure_speed,
    "paper-speed": paper.measure_speed,
    "paper-rejection": paper.measure_rejection,
    "paper-joint": paper.measure_joint,
    "many-labels": large.measure_multilabel,
    "embeddings": large.measure_embeddings,
    "dask": large.measure_dask,
    "large-shapes": large.measure_shapes,
    "largest-shape": large.measure_largest_shape,
}


def check_environment() -> None:
    if _core.IS_DEBUG_BUILD:
        raise SystemExit("this is a debug build: run `make install` first")
    if any(os.environ.get(name) != "1" for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")):
        raise SystemExit("set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1, for one thread each")


def format_caption() -> str:
    cpu_models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = cpu_models[0] if cpu_models else platform.machine()
    return f"\n<sub>sifs-rs {__version__}; {processor}, {os.cpu_count()} cores</sub>\n"


def measure_table(name: str, data_directory: Path) -> str:
    # Peers often warn at their iteration limits, which can only shorten their times.
    warnings.simplefilter("ignore")
    return pages.format_markdown(TABLES[name](data_directory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="holds NAME.svm and NAME.npz files")
    parser.add_argument("tables", nargs="*", help=f"default: all of {', '.join(TABLES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    check_environment()

    skipped = []
    for name in arguments.tables or TABLES:
        print(f"\n{name}", flush=True)
        # A new process for each table keeps their memory measurements independent.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            try:
                text = executor.submit(measure_table, name, arguments.data_directory).result()
                pages.write_table(name, text + format_caption())
            except UnavailableError as reason:
                skipped.append(f"{name}: {reason}")
    pages.write_table("headline", pages.format_markdown(headline.build_table()))
    headline.draw_figure()
    if skipped:
        print("\nThese tables were skipped and are unchanged:", *skipped, sep="\n")


if __name__ == "__main__":
    main()
