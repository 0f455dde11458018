import base64
import socket
import ssl
from contextlib import nullcontext

import pytest

from stream_lp.avro import record_decoder, registry
from stream_lp.avro.settings import RegistrySettings
from stream_lp.errors import RegistryError, RegistryOutageError, SettingsError
from stream_lp.events.settings import InputSettings
from tests.avro.registry import LocalRegistry, Producer, record
from tests.avro.test_decoder import PLAIN
from tests.broker import security

SECRET = "open-sesame"


def decoder_of(url, **settings):
    return record_decoder(InputSettings(), RegistrySettings(schema_registry=url, **settings))


@pytest.fixture
def values(local):
    return [Producer(local.url, PLAIN)(src="a", dst="b", ts=1)]


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001}),
        (503, b"<html>"),
        (429, b""),
        (404, b"<html>Not found</html>"),
        (404, {"error_code": 404}),
        (200, b"<html>Sign in</html>"),
        (200, {"status": "up"}),
    ],
)
def test_an_outage_rejects_nothing_and_passes(local, values, failure):
    decoder, local.failure = decoder_of(local.url), failure
    with pytest.raises(RegistryOutageError, match=local.url):
        decoder.decode(values)
    local.failure = None
    assert len(decoder.decode(values).meetings.events()) == 1
    local.failure, asked = failure, len(local.requests)
    assert len(decoder.decode(values).meetings.events()) == 1
    assert len(local.requests) == asked


@pytest.mark.parametrize("listens", [False, True])
def test_a_dead_or_silent_server_gives_way_to_the_next(local, values, monkeypatch, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        decoder = decoder_of(f"http://127.0.0.1:{dead.getsockname()[1]}, {local.url}/")
        with monkeypatch.context() as patch, pytest.raises(RegistryOutageError):  # noqa: PT012
            patch.setattr(registry, "TIMEOUT", 0.05)
            decoder.decode(values)
        assert len(decoder.decode(values).meetings.events()) == 1


def test_a_schema_that_is_registered_later_is_found(local):
    decoder, early = decoder_of(local.url), b"\0\0\0\0\1\2a\2b\2"
    assert len(decoder.decode([early] * 50).rejected) == 50
    assert len(local.requests) == 1
    Producer(local.url, PLAIN)
    assert len(decoder.decode([early]).meetings.events()) == 1


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"registry_token": SECRET}, f"Bearer {SECRET}"),
        (
            {"registry_username": "key", "registry_password": SECRET},
            f"Basic {base64.b64encode(f'key:{SECRET}'.encode()).decode()}",
        ),
    ],
)
def test_credentials_are_sent_and_never_shown(local, values, caplog, settings, header):
    caplog.set_level("DEBUG")
    local.credentials = header
    assert len(decoder_of(local.url, **settings).decode(values).meetings.events()) == 1
    local.credentials = "another"
    with pytest.raises(RegistryError, match="refuses us") as refusal:
        decoder_of(local.url, **settings).decode(values)
    assert refusal.type is RegistryError
    shown = (
        f"{refusal.value} {caplog.text} {RegistrySettings(schema_registry=local.url, **settings)}"
    )
    assert SECRET not in shown
    assert header.split()[1] not in shown


@pytest.mark.parametrize("status", [403, 503])
def test_subjects_may_be_closed_to_us_but_not_down(local, monkeypatch, caplog, status):
    values = [Producer(local.url, record(src="string", dst="string"))(src="a", dst="b")]
    answer = local.answer
    monkeypatch.setattr(
        local, "answer", lambda to: (status, {}) if "versions" in to else answer(to)
    )
    with pytest.raises(RegistryOutageError) if status == 503 else nullcontext():
        assert len(decoder_of(local.url).decode(values, [5]).meetings) == 1
        assert "no later version's defaults" in caplog.text


def test_mutual_tls(local, values, tmp_path):
    security.prepare(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    ours = {
        "registry_cert_file": tmp_path / "client.pem",
        "registry_key_file": tmp_path / "client.key",
    }
    with LocalRegistry(context) as secured:
        secured.schemas = local.schemas
        with pytest.raises(SettingsError, match="registry_key_password"):
            decoder_of(secured.url, **ours)
        ours["registry_key_password"] = security.KEY_PASSWORD
        with pytest.raises(RegistryError, match=r"not trusted .* registry_ca_file"):
            decoder_of(secured.url, **ours).decode(values)
        decoder = decoder_of(secured.url, registry_ca_file=tmp_path / "ca.pem", **ours)
        assert len(decoder.decode(values).meetings.events()) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"schema_registry": f"https://key:{SECRET}@registry"},
        {"schema_registry": "registry:8081"},
        {"schema_registry": "http://registry", "registry_token": f"Bearer {SECRET}"},
        {"schema_registry": "http://registry", "registry_password": SECRET},
        {"schema_registry": "http://registry", "registry_ca_file": __file__},
        {"registry_token": SECRET},
    ],
)
def test_settings_that_cannot_work_are_refused_without_the_secret(settings):
    with pytest.raises(SettingsError) as refusal:
        RegistrySettings(**settings)
    assert SECRET not in str(refusal.value)
