"""Throw-away certificates and users for the broker's secured listeners."""

import trustme
from cryptography.hazmat.primitives import serialization

USER = "alice"
PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"

LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
SCRAM = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
SCRAM_USERS = [f"--add-scram={name}=[name={USER},password={PASSWORD}]" for name in SCRAM]


def prepare(folder):
    """Write ca.pem, other-ca.pem, client.pem and client.key; return the broker's settings."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")

    server = authority.issue_cert("127.0.0.1")
    (folder / "server.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
    client = authority.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(_pkcs8(client, KEY_PASSWORD))

    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM]),
    }
    modules = "org.apache.kafka.common.security"
    logins = {"plain": f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'}
    logins |= {name.lower(): f"{modules}.scram.ScramLoginModule required;" for name in SCRAM}
    for listener in ("sasl", "sasltls"):
        for mechanism, login in logins.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = login
    return settings


def _pkcs8(certificate, password=None):
    """The certificate's key, in the only form that Java reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption = (
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption()
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, encryption)
