"""Every public docstring documents each parameter, and has an example that runs."""

import dataclasses
import doctest
import inspect
import re
import textwrap

import numpy as np
import pytest
import sifs_rs
import sifs_rs.onnx
from matplotlib import pyplot
from sifs_rs._docstrings import ENTRIES, PLACEHOLDER
from sifs_rs._model.path import PathModel
from sifs_rs._model.screening import Screening

from helpers.processes import read_python_output

PUBLIC = {name: getattr(sifs_rs, name) for name in sifs_rs.__all__ if name != "__version__"}
WITH_EXAMPLES = {"sifs_rs": sifs_rs, "sifs_rs.onnx": sifs_rs.onnx, **PUBLIC}
# Functions return these, and their constructors are not public.
RESULTS = [sifs_rs.SVMPath, PathModel, Screening]
ESTIMATORS = [member for member in PUBLIC.values() if hasattr(member, "fit")]
# Methods that come from scikit-learn have its docstrings.
METHODS = {
    method.__qualname__: method
    for owner in ESTIMATORS + RESULTS
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("sifs_rs")
}
CALLABLES = {name: member for name, member in PUBLIC.items() if member not in RESULTS} | METHODS


def parse_section(documented, title):
    """Return the type of each name in a numpydoc section, and check that each is described."""
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(documented), flags=re.MULTILINE)
    text = dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")
    types = {}
    for entry in re.split(r"\n(?=\S)", text.strip()) if text else []:
        heading, _, description = entry.partition("\n")
        assert description.strip(), f"{heading} has no description"
        names, _, type_text = heading.partition(" : ")
        types |= dict.fromkeys(names.split(", "), type_text)
    return types


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    example = doctest.DocTestParser().get_doctest(WITH_EXAMPLES[name].__doc__, {}, name, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(example)
    pyplot.close("all")
    assert result.attempted
    assert not result.failed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", CALLABLES)
def test_parameters_are_documented_with_defaults(name):
    parameters = dict(inspect.signature(CALLABLES[name]).parameters)
    parameters.pop("self", None)
    documented_types = parse_section(CALLABLES[name], "Parameters")
    documented_types = {key.lstrip("*"): type_text for key, type_text in documented_types.items()}
    assert list(documented_types) == list(parameters)
    for key, parameter in parameters.items():
        default = documented_types[key].partition(", default=")[2]
        documented = eval(default, {"np": np}) if default else parameter.empty
        assert documented == parameter.default, key


@pytest.mark.parametrize("name", [name for name in CALLABLES if CALLABLES[name] not in ESTIMATORS])
def test_return_value_is_documented(name):
    returns_nothing = inspect.signature(CALLABLES[name]).return_annotation is None
    assert returns_nothing or parse_section(CALLABLES[name], "Returns")


@pytest.mark.parametrize("estimator_type", ESTIMATORS)
def test_documented_attributes_match_fitted_estimator(estimator_type):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = np.sign(X[:, 0])
    X[:, 0] += 3 * y
    model = estimator_type().fit(X, y)
    actual = {name for name in dir(model) if name.endswith("_") and not name.startswith("_")}
    conditional = {"feature_names_in_", "threshold_"}
    assert actual == parse_section(estimator_type, "Attributes").keys() - conditional


@pytest.mark.parametrize("result", RESULTS)
def test_result_attributes_are_documented(result):
    fields = {field.name for field in dataclasses.fields(result)}
    properties = {name for name, member in vars(result).items() if isinstance(member, property)}
    assert fields | properties == parse_section(result, "Attributes").keys()


def test_module_docstring_lists_public_names():
    assert PUBLIC.keys() <= set(re.findall(r"\w+", sifs_rs.__doc__))


def test_public_methods_are_collected():
    assert {"Search.fit", "Classifier.predict_proba", "SVMPath.model"} <= METHODS.keys()


def test_placeholders_are_substituted():
    for text in [*(member.__doc__ for member in CALLABLES.values()), *ENTRIES.values()]:
        assert not PLACEHOLDER.search(text)


def test_package_imports_without_docstrings():
    # Only sifs_rs is compiled as -OO would: its dependencies have no such byte code, and are slow
    # to compile.
    code = """
        from importlib.machinery import SourceFileLoader

        get_original_code = SourceFileLoader.get_code

        def get_code(loader, name):
            if not name.startswith("sifs_rs"):
                return get_original_code(loader, name)
            return compile(loader.get_source(name), loader.path, "exec", optimize=2)

        SourceFileLoader.get_code = get_code
        from sifs_rs import *

        assert SparseSVC.__doc__ is None and svm_path.__doc__ is None
    """
    read_python_output(textwrap.dedent(code))
