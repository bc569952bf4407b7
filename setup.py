"""Builds the C core where it can be built, and installs the start-up files. The rest is in pyproject.toml."""

import os
import re
import runpy
from glob import glob
from pathlib import Path, PurePath
from typing import ClassVar

from setuptools import Command, Extension, setup
from setuptools.dist import Distribution

#: From 3.15 Python runs the second, and because of it skips the import line in the first (PEP 829).
STARTUP_FILES = ("aprof.pth", "aprof.start")

CORE = Extension(
    "_aprof.runtime._core",
    sources=sorted(glob("runtime/core/**/*.c", recursive=True)),
    depends=sorted(glob("runtime/core/**/*.h", recursive=True)),
    include_dirs=["runtime/core"],
    extra_compile_args=[
        "-std=gnu11",
        "-O3",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
        "-fasynchronous-unwind-tables",
        "-fno-tree-slp-vectorize",  # a wide load of counters that were just stored singly stalls
    ],
    extra_link_args=["-static-libgcc"],  # for an unwinder of its own: see native/linux/unwinding.c
    optional=True,  # without a compiler, profiles can still be read
)


class InstallStartupFiles(Command):
    """Puts them in site-packages. Of the install steps, editable installs run only this one."""

    user_options: ClassVar[list[tuple[str, str, str]]] = []

    def initialize_options(self) -> None:
        self.install_dir = None

    def finalize_options(self) -> None:
        self.set_undefined_options("install", ("install_lib", "install_dir"))

    def run(self) -> None:
        self.mkpath(self.install_dir)
        for source, target in zip(STARTUP_FILES, self.get_outputs(), strict=True):
            self.copy_file(source, target)

    def get_outputs(self) -> list[str]:
        return [f"{self.install_dir}/{name}" for name in STARTUP_FILES]


class WithStartupFiles(Distribution):
    def has_data_files(self) -> bool:
        return True

    has_data = has_data_files  # the name that editable installs ask by


def packages(name: str, folder: str) -> list[str]:
    files = glob("**/__init__.py", root_dir=folder, recursive=True)
    return [".".join((name, *PurePath(file).parent.parts)) for file in sorted(files)]


def readme_for_index() -> str:
    """Returns the README without relative links, which lead nowhere on PyPI.

    In the release workflow they point to the released commit. Elsewhere no address is known, so they go.
    """
    repository, commit = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_SHA")

    def absolute(link: re.Match[str]) -> str:
        picture, text, path = link.groups()
        if not (repository and commit):
            return "" if picture else f"{text} (`{path.partition('#')[0]}`)"
        site = f"raw.githubusercontent.com/{repository}" if picture else f"github.com/{repository}/blob"
        return f"{picture}[{text}](https://{site}/{commit}/{path})"

    return re.sub(r"(!?)\[([^][]*)\]\((?!https?:)([^)\s]+)\)", absolute, Path("README.md").read_text("utf-8"))


#: docs/architecture.md explains the names.
FOLDERS = {
    "_aprof": "instrument",
    "_aprof.runtime": "runtime",
    "aprof": "instrument/alias",
    "instrument": "instrument/alias",
}

setup(
    long_description=readme_for_index(),
    long_description_content_type="text/markdown",
    distclass=WithStartupFiles,
    cmdclass={"install_data": InstallStartupFiles},
    package_dir=FOLDERS,
    packages=sorted(
        {name for pair in FOLDERS.items() for name in packages(*pair) if not name.startswith("_aprof.alias")}
    ),
    ext_modules=[] if runpy.run_path("runtime/system/cpython.py")["unsupported_interpreter"]() else [CORE],
)
