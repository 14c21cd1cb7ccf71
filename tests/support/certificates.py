"""Short-lived certificates, made with the openssl command."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from support.tools import program


class Identity(NamedTuple):
    cert: Path
    key: Path


def make_identity(folder, name, signer=None, address=None):
    """An authority if there is no signer."""
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command = [program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", made.cert, "-keyout", made.key]
    if signer:
        command += ["-CA", signer.cert, "-CAkey", signer.key]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    if address:
        command += ["-addext", f"subjectAltName={address}"]
    subprocess.run(command, check=True, capture_output=True)
    return made
