"""numba keeps a function's machine code until its own file changes, though that code holds what it calls.

So a file whose kernels draw on other files ends in a digest of those, and an upgrade cannot run old code.
After changing a kernel, run `python -m tests.test_kernel_stamps`.
"""

import ast
import hashlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STAMP = re.compile(r"\n\n# Compiled with other files' code, whose digest is \w+\.\n\Z")


def kernel_files():
    sources = {path: path.read_text() for path in ROOT.glob("freshrank/**/*.py")}
    return {path: STAMP.sub("", text) for path, text in sources.items() if "from numba import" in text}


def drawn_on(path, sources):
    """The kernel files that this one's decorated functions name."""
    tree, found = ast.parse(sources[path]), set()
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list)
    named = {node.id for function in functions for node in ast.walk(function) if isinstance(node, ast.Name)}
    for node in tree.body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            module = ROOT / node.module.replace(".", "/")
            if (alias.asname or alias.name) in named:
                found |= {module.with_suffix(".py"), module / f"{alias.name}.py"} & sources.keys()
    return found.union(*(drawn_on(other, sources) for other in found))


def stamped():
    sources = kernel_files()
    for path, text in sources.items():
        if others := sorted(drawn_on(path, sources)):
            digest = hashlib.sha256("".join(sources[other] for other in others).encode()).hexdigest()[:12]
            text += f"\n\n# Compiled with other files' code, whose digest is {digest}.\n"
        yield path, text


def test_a_kernels_file_changes_whenever_the_code_that_it_calls_does():
    sources = kernel_files()
    assert ROOT / "freshrank/retrieval/lanes.py" in drawn_on(ROOT / "freshrank/models/features.py", sources)
    outdated = [path.name for path, text in stamped() if path.read_text() != text]
    assert not outdated, "run python -m tests.test_kernel_stamps"


if __name__ == "__main__":
    for file, content in stamped():
        if file.read_text() != content:
            file.write_text(content)
