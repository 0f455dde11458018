"""The programs that the deployment's tests drive."""

import json
import shutil
import subprocess

import pytest

from deploy.grafana import dashboard
from deploy.local.recipes import ROOT


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}; .ci/run shows how to install them")


def run(*command, **options):
    """The output of a command that must succeed."""
    require(command[0])
    done = subprocess.run(command, capture_output=True, text=True, **{"cwd": ROOT} | options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def panel_queries(instance):
    """The committed dashboard's queries as (title, query), filled in as Grafana does."""
    values = {"$instance": instance, "$__rate_interval": "20s", "$__range": "1h"}
    for panel in json.loads(dashboard.FILE.read_text())["panels"]:
        for target in panel.get("targets", []):
            query = target["expr"]
            for variable, value in values.items():
                query = query.replace(variable, value)
            yield panel["title"], query
