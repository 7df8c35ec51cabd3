"""Builds the extension module with the library's sources compiled in."""

import os
import re
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist carries its own copy of the library. In the project's tree it is one folder up.
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parent
FOLDERS = ("core", "variants", "storage", "filter", "include")
LIBRARY = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.[ch]"))
# The tools' reader of records, without the files that print and exit.
LIBRARY += sorted(path for path in (ROOT / "tools" / "input").glob("*.[ch]")
                  if path.stem not in ("batch", "feed", "options", "pool"))
LIBRARY += sorted((ROOT / "tools" / "common").glob("quantities.[ch]"))
HEADER = (ROOT / "include" / "everbloom.h").read_text()
# The compiler that Python itself was built with, which setuptools would call, may predate C23.
os.environ.setdefault("CC", "cc")


class BuildWithLibrary(build_ext):
    """Names the library's files only now, since a manifest cannot list files outside HERE."""

    def build_extension(self, ext: Extension) -> None:
        ext.sources = ext.sources + [str(path) for path in LIBRARY if path.suffix == ".c"]
        ext.depends = [str(path) for path in [*LIBRARY, *HERE.glob("extension/*.h")]]
        super().build_extension(ext)


class SdistWithLibrary(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for path in [*LIBRARY, ROOT / "LICENSE"]:
            copy = Path(base_dir, "library", path.relative_to(ROOT))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


setup(
    name="everbloom",
    version=re.findall(r'#define EVB_VERSION "(.*)"', HEADER)[0],
    description="Bloom filters that grow, delete, merge, expire and persist",
    long_description=(HERE / "README.md").read_text(),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    extras_require={"scrapy": ["scrapy>=2.7"], "dask": ["dask[bag,distributed]"]},
    package_dir={"": "src"},
    packages=["everbloom", "everbloom.scrapy"],
    package_data={"everbloom": ["py.typed", "*.pyi"]},
    zip_safe=False,
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithLibrary},
    ext_modules=[Extension(
        "everbloom._native",
        sources=sorted(str(path.relative_to(HERE)) for path in HERE.glob("extension/*.c")),
        include_dirs=[str(ROOT), str(ROOT / "include")],
        define_macros=[("_GNU_SOURCE", "1")],
        libraries=["lmdb", "m", "isal", "zstd", "lzma", "bz2"],
        # In a conda environment that has GNU libiconv, its header hides the C library's.
        extra_objects=[str(path) for path in Path(sys.base_prefix, "lib").glob("libiconv.so")],
        # An old compiler knows C23 only as c2x, and so gets as far as the header that refuses it.
        extra_compile_args=["-std=c2x", "-include", str(ROOT / "core" / "compiler.h"),
                            "-pthread", "-g0", "-fvisibility=hidden",
                            "-fno-semantic-interposition"],
        # Calls into the library bind directly, even in a process that has loaded another copy.
        extra_link_args=["-pthread", "-Wl,-Bsymbolic"],
    )],
)
