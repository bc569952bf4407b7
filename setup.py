"""Builds the C core and installs aprof.pth. Everything else is in pyproject.toml."""

import runpy
import sys
from glob import glob
from typing import ClassVar

from setuptools import Command, Extension, setup
from setuptools.dist import Distribution

if problem := runpy.run_path("runtime/cpython.py")["unsupported_interpreter"]():
    sys.exit(problem)


class InstallStartupFile(Command):
    """Puts aprof.pth in site-packages. Of the install steps, editable installs run only this one."""

    user_options: ClassVar[list[tuple[str, str, str]]] = []

    def initialize_options(self) -> None:
        self.install_dir = None

    def finalize_options(self) -> None:
        self.set_undefined_options("install", ("install_lib", "install_dir"))

    def run(self) -> None:
        self.mkpath(self.install_dir)
        self.copy_file("aprof.pth", self.get_outputs()[0])

    def get_outputs(self) -> list[str]:
        return [f"{self.install_dir}/aprof.pth"]


class WithStartupFile(Distribution):
    def has_data_files(self) -> bool:
        return True

    has_data = has_data_files  # the name that editable installs ask by


setup(
    distclass=WithStartupFile,
    cmdclass={"install_data": InstallStartupFile},
    ext_modules=[
        Extension(
            "runtime._core",
            sources=sorted(glob("runtime/core/**/*.c", recursive=True)),
            depends=sorted(glob("runtime/core/**/*.h", recursive=True)),
            include_dirs=["runtime/core"],
            extra_compile_args=[
                "-std=gnu11",
                "-O3",
                "-fvisibility=hidden",
                "-fno-strict-aliasing",
                "-fno-tree-slp-vectorize",  # a wide load of counters that were just stored singly stalls
            ],
        )
    ],
)
