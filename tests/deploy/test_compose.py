"""The compose file, as Docker Compose itself reads it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.local.recipes import ROOT, instructions
from tests.deploy.tools import run


def read_services(**variables):
    plugin = ["docker", "compose"]
    has_plugin = (
        shutil.which("docker") and not subprocess.run(plugin, capture_output=True).returncode
    )
    compose = plugin if has_plugin else ["docker-compose"]
    text = run(*compose, "config", "--format", "json", env=os.environ | variables)
    return json.loads(text)["services"]


@pytest.fixture(scope="module")
def services():
    return read_services()


def test_every_service_is_pinned_checked_and_on_loopback(services):
    assert services.keys() == {"kafka", "feed", "stream-lp", "prometheus", "grafana"}
    bases = [arguments.split()[0] for name, arguments in instructions() if name == "FROM"]
    for service in services.values():
        images = bases if "build" in service else [service["image"]]
        assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in images)
        assert service.get("healthcheck") or (
            "build" in service and "HEALTHCHECK" in dict(instructions())
        )
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert int(dict(instructions())["USER"]) > 0


def test_what_is_mounted_exists_and_cannot_be_changed(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    for mount in mounts:
        assert mount["type"] == "volume" or (Path(mount["source"]).exists() and mount["read_only"])


def test_grafana_has_no_account_and_finds_its_files(services):
    settings = services["grafana"]["environment"]
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"

    mounted = {mount["target"]: Path(mount["source"]) for mount in services["grafana"]["volumes"]}
    home = settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounted[home] == ROOT / "deploy/grafana/dashboard.json"

    def provisioned(kind):
        return yaml.safe_load(
            mounted[f"/etc/grafana/provisioning/{kind}/stream-lp.yml"].read_text()
        )

    [provider] = provisioned("dashboards")["providers"]
    assert provider["options"]["path"] == str(Path(home).parent)
    [source] = provisioned("datasources")["datasources"]
    scraping = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == scraping["global"]["scrape_interval"]


def test_a_site_brings_its_own_settings_and_secrets(tmp_path):
    (tmp_path / "secrets.env").write_text("STREAM_LP_SASL_PASSWORD='a b#c'\n")
    service = read_services(STREAM_LP_SITE=str(tmp_path))["stream-lp"]
    assert service["environment"]["STREAM_LP_SASL_PASSWORD"] == "a b#c"
    mounted = {mount["target"]: mount["source"] for mount in service["volumes"]}
    assert mounted[service["working_dir"]] == str(tmp_path)
