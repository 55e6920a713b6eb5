"""The container's health check: exits 0 if the daemon at TIMERD_HTTP is ready."""

import os
import ssl
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection

_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "127.0.0.1"}


def readiness(connection: HTTPConnection) -> int:
    connection.request("GET", "/readyz")
    return connection.getresponse().status


def main() -> str | None:
    host, _, port = os.environ["TIMERD_HTTP"].strip().rpartition(":")
    address = f"{_LOOPBACK.get(host, host)}:{port}"
    # The certificate names the service, not this address, and the probe sends no secret.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    try:
        try:
            status = readiness(HTTPConnection(address, timeout=4))
        except ConnectionError:
            # TLS may have been turned on by flags, which a health check cannot see.
            status = readiness(HTTPSConnection(address, timeout=4, context=unverified))
    except (OSError, HTTPException) as error:
        return f"no answer from {address}: {error}"
    return None if status == 200 else f"not ready: /readyz answered {status}"


if __name__ == "__main__":
    sys.exit(main())
