"""Starts and stops the Flight SQL server."""

from __future__ import annotations

import ipaddress
import socket
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from oarlock.serve._flight.server import FlightSqlServer
from oarlock.serve._lifetime import Lifetime
from oarlock.serve._log import log
from oarlock.serve._sql.database import Database

_SECONDS_BETWEEN_SWEEPS = 10.0


@dataclass(frozen=True)
class Listener:
    """Where and how to listen. It is checked when it is made, before any folder is touched."""

    host: str
    port: int
    token: str | None
    certificate: Path | None
    key: Path | None

    def __post_init__(self) -> None:
        if not self.is_loopback and not self.token:
            raise ValueError(
                f"{self.host} is not a loopback address, so it needs a token:"
                " set BSDB_API_KEY, or pass --token-file"
            )
        if (self.certificate is None) != (self.key is None):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        if self.certificate and self.key:
            self.tls()
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate, self.key, password="")
            except ssl.SSLError:
                raise ValueError(
                    f"{self.certificate} and {self.key} are not a certificate and its key,"
                    " in PEM form and with no password"
                ) from None

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def tls(self) -> tuple[bytes, bytes] | None:
        if self.certificate and self.key:
            return self.certificate.read_bytes(), self.key.read_bytes()
        return None

    def address(self, port: int) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'grpc+tls' if self.key else 'grpc'}://{host}:{port}"

    def require_free(self) -> None:
        """gRPC does not say why it cannot listen."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server((self.host, self.port), family=family).close()
        except OSError as error:
            reason = str(error.strerror).partition(" (while")[0]
            raise ValueError(f"cannot listen on {self.address(self.port)}: {reason}") from None


def serve_flight(database: Database, listener: Listener, lifetime: Lifetime) -> None:
    """Returns once a signal has come and the calls have ended."""
    location = listener.address(listener.port)
    try:
        server = FlightSqlServer(database, location, listener.token, listener.tls())
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot listen on {location}: {error}") from None
    if not listener.is_loopback and not listener.key:
        log("warning: without --tls-cert and --tls-key, the token and all rows travel unencrypted")
    closer = threading.Thread(target=server.shutdown, daemon=True)
    try:
        print(f"Listening on {listener.address(server.port)}", flush=True)
        while not lifetime.wait(_SECONDS_BETWEEN_SWEEPS):
            server.forget_old()
    finally:
        closer.start()
        lifetime.finish(closer, database)
