"""Reads the URL of --store. Each of libpq's options takes effect, or is refused by its name.

No message quotes a value, as any part of a mistyped URL can be the password.
"""

import configparser
import os
import re
import socket
import ssl
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from timerd.common.errors import StartupError

# With a stray @ / ? # or =, a password could be taken for the host or the database, and shown.
_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^@/?#:\[\]]*)(?::(?P<password>[^@/?#\[\]]*))?@)?"
    r"(?P<host>[^@/?#=]*)(?:/(?P<dbname>[^@?#=]*))?(?:\?(?P<query>[^@#]*))?"
)
# An IPv6 address in brackets or bare, a socket's folder, or a name; and then perhaps a port.
_HOST = re.compile(
    r"(?:\[([^\]]+)\]|((?:[0-9a-f]*:){2}[0-9a-f:.]*(?:%\w+)?|/.*|[^:\[\]]*))(?::(\d*))?", re.I
)
_NOT_A_URL = (
    "--store must be a URL like postgresql://USER:PASSWORD@HOST:5432/DATABASE?OPTION=VALUE, "
    "with any of @:/?#%[]&+ in the password or a value percent-encoded"
)

# The variables that stand in for options which this module acts on. asyncpg reads its own.
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "application_name": "PGAPPNAME",
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "gssencmode": "PGGSSENCMODE",
    "require_auth": "PGREQUIREAUTH",
    "requirepeer": "PGREQUIREPEER",
    "requiressl": "PGREQUIRESSL",
    "sslcert": "PGSSLCERT",
    "sslcertmode": "PGSSLCERTMODE",
    "sslcrl": "PGSSLCRL",
    "sslcrldir": "PGSSLCRLDIR",
    "sslkey": "PGSSLKEY",
    "sslmode": "PGSSLMODE",
    "sslnegotiation": "PGSSLNEGOTIATION",
    "sslrootcert": "PGSSLROOTCERT",
    "sslsni": "PGSSLSNI",
}
_DEFAULT_ROOT = "~/.postgresql/root.crt"
_DEFAULT_KEY = "~/.postgresql/postgresql.key"
_TLS_MODES = ("require", "verify-ca", "verify-full")
_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
# The values that timerd can honour. Where there are none, the option must be left out.
_CHOICES: dict[str, tuple[str, ...]] = {
    "channel_binding": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "gssencmode": ("disable", "prefer"),
    "gsslib": ("gssapi", "sspi"),
    "load_balance_hosts": ("disable", "random"),
    "max_protocol_version": ("3.0", "3.2", "latest"),
    "min_protocol_version": ("3.0",),
    "oauth_client_id": (),
    "oauth_client_secret": (),
    "oauth_issuer": (),
    "oauth_scope": (),
    "replication": ("0", "false", "off", "no"),
    "require_auth": (),
    "requirepeer": (),
    "requiressl": ("0", "1"),
    "scram_client_key": (),
    "scram_server_key": (),
    "ssl": ("true",),
    "ssl_max_protocol_version": _TLS_VERSIONS,
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "sslcertmode": ("allow",),
    "sslcompression": ("0", "1"),
    "sslcrldir": (),
    "sslkeylogfile": (),
    "sslmode": ("disable", "allow", "prefer", *_TLS_MODES),
    "sslnegotiation": ("postgres", "direct"),
    "sslsni": ("1",),
    "target_session_attrs": ("any", "primary", "read-write"),
}
_VERIFY = (
    "To be sure of the server, give sslmode=verify-full with sslrootcert=FILE, "
    "or with sslrootcert=system for the public authorities"
)
_ADVICE = {
    **dict.fromkeys(("channel_binding", "gssencmode", "require_auth"), f". {_VERIFY}"),
    "sslcrldir": ". Give the lists in one file as sslcrl",
}
_FOR_ASYNCPG = {
    *("user", "password", "passfile", "dbname", "krbsrvname", "gsslib"),
    *("sslmode", "sslnegotiation", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
}
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
# timerd always speaks UTF-8 and suits a pooler, which Supabase's URLs use the last two to ask for.
_IGNORED = {"client_encoding", "pgbouncer", "supa"}
_KNOWN = {*_VARIABLES, *_CHOICES, *_FOR_ASYNCPG, *_TCP_OPTIONS, *_IGNORED}
_KNOWN |= {"keepalives", "fallback_application_name", "service", "servicefile"}


class Host(NamedTuple):
    """One server to try, from the URL's list of hosts."""

    name: str  # or a socket's folder; empty for the usual sockets and then localhost
    port: int
    address: str = ""  # one of the name's IP addresses

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name or "localhost"
        address = f" ({self.address})" if self.address not in ("", self.name) else ""
        return f"{name}:{self.port}{address}"


@dataclass(frozen=True)
class Url:
    """A parsed --store, split by who acts on each part: timerd, asyncpg, the server, the socket."""

    hosts: list[Host]
    location: str  # for messages
    dsn: str = field(repr=False)  # what asyncpg acts on, with no host
    server_settings: dict[str, str] = field(repr=False)
    socket_options: list[tuple[int, int, int]]
    connect_timeout_s: int  # 0 for the default


def parse(text: str) -> Url:
    """Merges the URL with its service file and the PG variables. Raises `StartupError`."""
    options = _split(text)
    options = _service(options) | options
    variables = {
        name: variable
        for name, variable in _VARIABLES.items()
        if name not in options and os.environ.get(variable)
    }
    options |= {name: os.environ[variable] for name, variable in variables.items()}
    for name, value in options.items():
        _check(name, value, variables.get(name))
    _resolve_tls(options)
    hosts = _hosts(options)
    settings = {name: value for name, value in options.items() if name not in _KNOWN}
    settings["application_name"] = options.get(
        "application_name", options.get("fallback_application_name", "timerd")
    )
    passed = {name: value for name, value in options.items() if name in _FOR_ASYNCPG}
    passed["target_session_attrs"] = "any"  # `Hosts` looks for the primary itself
    return Url(
        hosts,
        f"{','.join(map(str, hosts))}/{options.get('dbname', '')}".removesuffix("/"),
        "postgresql://?" + urlencode(passed),
        settings,
        _socket_options(options),
        _number(options, "connect_timeout"),
    )


def _bad_option(name: str, problem: str) -> StartupError:
    return StartupError(f"the option {name} of --store {problem}")


def _split(text: str) -> dict[str, str]:
    if not (match := _URL.fullmatch(text)):
        raise StartupError(_NOT_A_URL)
    parts = match.groupdict("")
    try:
        pairs = parse_qsl(parts.pop("query").strip("&"), True, strict_parsing=True)
    except ValueError:
        raise StartupError(_NOT_A_URL) from None
    names, ports = zip(*map(_split_host, parts["host"].split(",")), strict=True)
    parts |= {"host": ",".join(names), "port": ",".join(ports) if any(ports) else ""}
    options = {name: unquote(value) for name, value in parts.items() if value}
    # A ? or ; in the place of & would hide the next option in this one's value.
    for name, value in pairs:
        hidden = re.search(r"[?;](\w+)=", value)
        if hidden and hidden[1] in _KNOWN and "password" not in name:
            raise _bad_option(hidden[1], "must have & before it")
    for name, value in dict(pairs).items():
        name = "dbname" if name == "database" else name
        if (value or _CHOICES.get(name)) and options.setdefault(name, value) != value:
            raise _bad_option(name, "differs from what the URL has before the ?: give only one")
    return options


def _split_host(entry: str) -> tuple[str, str]:
    """A host's name and port. The port is empty if none is given."""
    if not (match := _HOST.fullmatch(entry)):
        raise StartupError(_NOT_A_URL)
    return match[1] or match[2], match[3] or ""


def _service(options: dict[str, str]) -> dict[str, str]:
    if not (service := options.get("service") or os.environ.get("PGSERVICE")):
        return {}
    path = options.get("servicefile") or os.environ.get("PGSERVICEFILE") or "~/.pg_service.conf"
    services = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        services.read(os.path.expanduser(path), "utf-8-sig")
        return dict(services[service])
    except (KeyError, UnicodeError, configparser.Error):
        problem = f"(or PGSERVICE) names no section that can be read from {path}"
        raise _bad_option("service", problem) from None


def _check(name: str, value: str, variable: str | None) -> None:
    if name in _CHOICES and value not in _CHOICES[name]:
        choices = " or ".join(_CHOICES[name])
        problem = f"is supported only as {choices}" if choices else "is not supported"
        source = f"(from {variable}) " if variable else ""
        raise _bad_option(name, source + problem + _ADVICE.get(name, ""))
    if name not in _KNOWN:
        if not re.fullmatch(r"[\w.-]+", name):
            raise StartupError(_NOT_A_URL)
        # The server would refuse it only after the login, and a pooler perhaps not at all.
        if name.lower() in _KNOWN or name.lower().startswith(("ssl", "gss", "tls", "require")):
            raise _bad_option(name, "is unknown: check its spelling")


def _resolve_tls(options: dict[str, str]) -> None:
    """Turns the other ways to ask for TLS into `sslmode`, and checks the files."""
    if options.get("sslrootcert") == "system":
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            raise _bad_option("sslrootcert", "can be system only with sslmode=verify-full")
        if not (bundle := ssl.get_default_verify_paths().cafile):
            raise _bad_option("sslrootcert", "finds no authorities on this system: give their file")
        options["sslrootcert"] = bundle
    for name, value in (("ssl", "true"), ("requiressl", "1"), ("sslnegotiation", "direct")):
        if (
            options.get(name) == value
            and options.setdefault("sslmode", "require") not in _TLS_MODES
        ):
            raise _bad_option(name, "asks for TLS, which this sslmode does not require")
    mode = options.get("sslmode", "prefer")
    has_root = "sslrootcert" in options or os.path.exists(os.path.expanduser(_DEFAULT_ROOT))
    if mode.startswith("verify") and not has_root:
        raise _bad_option("sslrootcert", f"is missing. {_VERIFY}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for name in ("sslrootcert", "sslcrl"):
        if name in options and mode in _TLS_MODES:
            try:
                context.load_verify_locations(options[name])
            except OSError as error:
                raise _bad_option(name, f"names no usable PEM file: {error.strerror}") from None
    if "sslcert" in options and mode != "disable":
        key = options.get("sslkey", os.path.expanduser(_DEFAULT_KEY))
        key_file = key if "sslkey" in options or os.path.exists(key) else None
        try:
            context.load_cert_chain(options["sslcert"], key_file, options.get("sslpassword", ""))
        except OSError as error:
            problem = f"cannot be loaded with sslkey and sslpassword: {error.strerror}"
            raise _bad_option("sslcert", problem) from None


def _hosts(options: dict[str, str]) -> list[Host]:
    entries = options.get("host", options.get("hostaddr", "")).split(",")
    addresses = options.get("hostaddr", "," * (len(entries) - 1)).split(",")
    if len(addresses) != len(entries):
        raise _bad_option("hostaddr", "must have one address for each host")
    ports = options.get("port", "").split(",")
    if len(ports) not in (1, len(entries)):
        raise _bad_option("port", "must have one port, or one for each host")
    hosts = []
    for entry, address, default in zip(entries, addresses, ports * len(entries), strict=False):
        name, port = _split_host(entry)
        port = port or default or "5432"
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise _bad_option("port", "must be a number from 1 to 65535")
        hosts.append(Host(name or address, int(port), address))
    return hosts


def _socket_options(options: dict[str, str]) -> list[tuple[int, int, int]]:
    keepalives = _number(options, "keepalives", default=1)
    found = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, min(keepalives, 1))]
    for name, constant in _TCP_OPTIONS.items():
        # As in libpq, 0 is the system's default, and a system that lacks the option ignores it.
        if (value := _number(options, name)) and hasattr(socket, constant):
            found.append((socket.IPPROTO_TCP, getattr(socket, constant), value))
            with socket.socket() as trial:
                try:
                    trial.setsockopt(*found[-1])
                except OSError:
                    raise _bad_option(name, "is more than this system allows") from None
    return found


def _number(options: dict[str, str], name: str, default: int = 0) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", value := options.get(name, str(default)).strip()):
        raise _bad_option(name, "must be a whole number")
    return max(int(value), 0)
