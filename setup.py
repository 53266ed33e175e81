"""Finds the packages. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

# `kernels` and `stream` are other projects' import names, so both install inside `madle`.
# The symlinks in madle/ are no help here: a clone on Windows has none.
inner = find_packages(include=["kernels", "kernels.*", "stream", "stream.*"])
setup(
    packages=sorted({*find_packages(include=["madle", "madle.*"]), *(f"madle.{name}" for name in inner)}),
    package_dir={"madle": "madle", "madle.kernels": "kernels", "madle.stream": "stream"},
)
