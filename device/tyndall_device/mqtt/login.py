"""What the node proves itself with, and checks the broker against."""

import os
from pathlib import Path

from paho.mqtt.client import Client

from tyndall_device.config import SYSTEM_CONFIG, MqttSettings
from tyndall_shared.errors import TyndallError

CREDENTIAL = "mqtt-password"
MAX_PASSWORD_CHARACTERS = 4096


def secure(client: Client, settings: MqttSettings) -> None:
    """Files are read afresh for every connection, so a renewed certificate needs no restart."""
    if settings.username:
        client.username_pw_set(settings.username, _password(settings))
    if not settings.address.tls:
        return
    files = (settings.ca_file, settings.cert_file, settings.key_file)
    authority, certificate, key = (str(each) if each else None for each in files)
    try:
        # Giving a password keeps OpenSSL from asking for one on the terminal.
        client.tls_set(authority, certificate, key, keyfile_password="")
    except OSError as error:
        names = ", ".join(str(each) for each in files if each)
        raise TyndallError(f"cannot use the TLS files {names}: {error.strerror}") from error


def _password(settings: MqttSettings) -> str | None:
    credentials = Path(os.environ.get("CREDENTIALS_DIRECTORY", SYSTEM_CONFIG.parent))
    path = settings.password_file or credentials / CREDENTIAL
    try:
        if not settings.password_file and not path.exists():
            return None
        with path.open(encoding="utf-8-sig") as file:
            password = file.readline(MAX_PASSWORD_CHARACTERS + 1).rstrip("\n")
    except OSError as error:
        raise TyndallError(f"cannot read the password file {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise TyndallError(f"the password file {path} is not UTF-8 text") from None
    if len(password) > MAX_PASSWORD_CHARACTERS:
        raise TyndallError(f"the password in {path} is over {MAX_PASSWORD_CHARACTERS} characters")
    return password or None
