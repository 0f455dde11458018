"""What docker-compose.yml and the Dockerfile say, as far as they use their formats."""

import json
import os
import re
import shlex
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def services():
    """The compose file's services. Those of our image have what the Dockerfile gives them."""
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: os.environ.get(found[1]) or found[2], text)
    declared = yaml.safe_load(text.replace("$$", "$"))["services"]
    image = dict(instructions())
    for service in declared.values():
        if "build" in service:
            service["environment"] = variables(image["ENV"]) | service.get("environment", {})
            check = json.loads(image["HEALTHCHECK"].partition(" CMD ")[2])
            service.setdefault("healthcheck", {"test": ["CMD", *check]})
    return declared


def instructions():
    """The Dockerfile, as pairs such as ("USER", "10001")."""
    lines = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


def variables(arguments):
    """Those that an ENV instruction sets."""
    return dict(word.split("=", 1) for word in shlex.split(os.path.expandvars(arguments)))
