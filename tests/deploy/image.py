"""The Dockerfile's steps, with a folder for the image's root."""

import os
import re
import shutil
import sys

from deploy.local.recipes import ROOT, instructions, variables
from tests.deploy.tools import run


def build(root):
    """Returns where the image's paths are. Only the step that makes a user is left out."""

    def moved(text):
        return re.sub(r"(?<![\w/])/(source|opt|var)\b", rf"{root}/\1", text)

    run(sys.executable, "-m", "venv", root / "python")
    environment = os.environ | {"PATH": f"{root}/python/bin:{os.environ['PATH']}"}
    environment.pop("VIRTUAL_ENV", None)
    for instruction, arguments in instructions():
        if (instruction, arguments) == ("COPY", ". /source"):
            _copy_context(root / "source")
        elif instruction == "ENV":
            environment |= variables(moved(arguments))
        elif instruction == "RUN" and not arguments.startswith("useradd"):
            run("sh", "-c", moved(arguments), env=environment, cwd=root)
    shutil.rmtree(root / "source")
    return {path: root / path[1:] for path in ("/opt/stream-lp", "/var/cache/stream-lp")}


def _copy_context(folder):
    """What .dockerignore lets through."""
    for name in re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder / name)
