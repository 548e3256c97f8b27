"""`make packages`: installs the last commit from a wheel and from a git URL, and runs the demo from each.

Each goes into a new environment outside the checkout, with only the dependencies that it declares.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = Path(sys.executable).with_name("uv")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout


def check(source, folder):
    run(UV, "venv", "-q", "--python", sys.executable, folder, folder=folder.parent)
    run(UV, "pip", "install", "-q", "-p", folder, "-c", ROOT / "constraints.txt", source, folder=folder)
    (site,) = folder.glob("lib/*/site-packages")
    files = run("git", "ls-tree", "-r", "--name-only", "HEAD", "freshrank", folder=ROOT).splitlines()
    assert not [name for name in files if not (site / name).exists()], "the package lacks some of its files"
    assert list(site.glob("freshrank-*.dist-info/licenses/LICENSE")), "the package lacks its licence"
    # The checkout's compiled kernels save a minute. numba takes them only for files of the same content.
    for kernel in ROOT.glob("freshrank/**/*.nb[ci]"):
        (copy := site / kernel.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel, copy)
    output = run(folder / "bin/freshrank", "demo", "--events", "500", folder=folder)
    assert "the very next answer is" in output, output
    print(f"The demo runs from {source}")


def main():
    with tempfile.TemporaryDirectory(prefix="freshrank-packages-") as name:
        folder = Path(name)
        run("git", "clone", "-q", ROOT, "source", folder=folder)
        run(UV, "build", "-q", "--python", sys.executable, "--out-dir", "dist", "source", folder=folder)
        check(next(folder.glob("dist/*.whl")), folder / "from-wheel")
        check(f"git+{(folder / 'source').as_uri()}", folder / "from-git")


if __name__ == "__main__":
    main()
