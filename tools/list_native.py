"""Rewrite the list of native functions in docs/numpy.md from the library's registry."""

import itertools
import re
import textwrap
from pathlib import Path

import scipy.special  # noqa: F401  Its functions register only once it is imported.

from numstage import library

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
MARK = "<!-- The rest of this page is written by `python tools/list_native.py`. -->\n"
UFUNC_METHOD = re.compile(r"np\.\w+\.(reduce|accumulate|outer|at)$")


def group(spelling):
    owner, _, _ = spelling.rpartition(".")
    is_builtin = not owner or owner.startswith(("int", "float"))
    return "Built-ins and methods of numbers" if is_builtin else owner


def listing():
    spellings = set(library.catalogue().values())
    methods = {x for x in spellings if UFUNC_METHOD.match(x)}
    text = ""
    for title, members in itertools.groupby(sorted(spellings - methods, key=group), group):
        names = sorted(x.removeprefix(f"{title}.") for x in members)
        text += f"\n### {title}\n\n" + textwrap.fill(" ".join(f"`{x}`" for x in names), 120) + "\n"
    return text


def page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + listing()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
