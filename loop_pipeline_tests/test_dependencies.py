import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.utils import canonicalize_name

from loop_pipeline_tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {canonicalize_name(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_each_package_that_the_source_imports_is_declared():
    extras = [each for extra, listed in PROJECT["optional-dependencies"].items() if extra != "dev" for each in listed]
    declared, providers = names(PROJECT["dependencies"] + extras), packages_distributions()
    imported = {package for path in (ROOT / "loop_pipeline").rglob("*.py") for package in imported_packages(path)}
    foreign = imported - sys.stdlib_module_names - {"loop_pipeline", "loop_client"}

    assert {"dagster", "yaml"} < foreign
    assert {package for package in foreign if not names(providers.get(package, [])) & declared} == set()


def test_each_declared_package_is_pinned():
    pinned = names(line for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    extras = [each for listed in PROJECT["optional-dependencies"].values() for each in listed]

    assert names(PROJECT["dependencies"] + extras) - pinned == {"loop-pipeline"}
