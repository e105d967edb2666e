"""Fails if top-level modules of a crate import each other, directly or in a ring.

Where a crate says that its modules are listed from the bottom up, it checks that too.

Takes the root file of each crate. A name that the root re-exports counts as its module's.
"""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

Graph = dict[str, set[str]]


def code_of(file: Path) -> str:
    """The text of a file without its comments."""
    return re.sub(r"//.*", "", file.read_text())


def first_names(text: str) -> list[str]:
    """The first name of each path in `a::b` or in `{a::{b, c}, d}`, whichever the text starts with."""
    if not text.startswith("{"):
        return re.findall(r"^\w+", text)
    names, depth = [], 0
    for token in re.finditer(r"([{,])\s*(\w*)|}", text):
        depth += {"{": 1, ",": 0, None: -1}[token[1]]
        if depth == 0:
            break
        if depth == 1 and token[2]:
            names.append(token[2])
    return names


def imports(root: Path) -> Graph:
    """The other top-level modules that each one names."""
    source = code_of(root)
    modules = re.findall(r"^(?:pub )?mod (\w+);", source, re.MULTILINE)
    homes = {module: module for module in modules}
    for module, rest in re.findall(
        r"^(?:pub )?use (\w+)::([^;]+);", source, re.MULTILINE
    ):
        if module in modules:
            homes |= {name: module for name in re.findall(r"(\w+)\s*(?:[,}]|$)", rest)}
    graph: Graph = {}
    for module in modules:
        tops = [root.with_name(f"{module}.rs"), root.parent / module / "mod.rs"]
        files = {top for top in tops if top.exists()} | set(
            (root.parent / module).rglob("*.rs")
        )
        graph[module] = set()
        for file in files:
            depth = len(file.relative_to(root.parent).parts) - (file.name == "mod.rs")
            code = code_of(file)
            for path in re.finditer(
                rf"\bcrate::|(?<!super::)\b(?:super::){{{depth}}}", code
            ):
                names = first_names(code[path.end() :])
                graph[module] |= {homes[name] for name in names if name in homes} - {
                    module
                }
    return graph


def ring(root: Path) -> list[str]:
    """Modules of which each imports the next, and the last is the first. Empty if there are none."""
    try:
        TopologicalSorter(imports(root)).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def upward(root: Path) -> list[str]:
    """Each import of a module that is listed later, if the crate says that there are none."""
    graph = imports(root) if "from the bottom up" in root.read_text() else {}
    order = list(graph)
    return [
        f"{root}: {module} imports {other}, which is listed after it"
        for module in order
        for other in graph[module]
        if order.index(other) > order.index(module)
    ]


def finds_a_known_ring() -> bool:
    """Tries the check on a ring that uses each way of naming a module."""
    files = {
        "lib.rs": "mod a;\nmod b;\nmod c;\npub use a::{Other, Thing};",
        "a.rs": "use super::b::Part;",
        "b/inner.rs": "fn f() { super::super::c::g() }",
        "c.rs": "use crate::{Unknown::{x, y}, Thing};",
    }
    with TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text)
        return len(ring(Path(folder, "lib.rs"))) == 4


def main() -> int:
    if not finds_a_known_ring():
        print("the check has missed a ring that it should find")
        return 1
    rings = {root: found for root in sys.argv[1:] if (found := ring(Path(root)))}
    for root, modules in rings.items():
        print(f"{root}: modules import each other: {' -> '.join(modules)}")
    late = [line for root in sys.argv[1:] for line in upward(Path(root))]
    sys.stdout.writelines(f"{line}\n" for line in late)
    return 1 if rings or late else 0


if __name__ == "__main__":
    sys.exit(main())
