"""Where and how to connect: the URL and its parameters, then ``~/.my.cnf``, then ``MYSQL_PWD``."""

import os
import re
import ssl
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

from tailrace.connectors.sql.endpoint import parse_endpoint
from tailrace.connectors.sql.options import ConnectionOptions
from tailrace.model import secrets
from tailrace.model.errors import Problem, UsageError, refuse

DEFAULT_PORT = 3306

# Parameter names are compared in lower case, without "-" and "_".
_SYNONYMS = {"unixsocket": "socket", "localsocket": "socket", "serversslcert": "sslca"}
_TLS_FLAGS = ("ssl", "usessl", "requiressl", "verifyservercertificate", "sslverifyservercert")
_HONOURED = {"socket", "sslmode", "sslca", "sslcapath", "sslcert", "sslkey", *_TLS_FLAGS}
# They tune a JDBC driver, or choose among conversions that never happen here.
_HARMLESS = re.compile(
    "allow(loadlocalinfile|localinfile|multiqueries|publickeyretrieval)|autoreconnect|cacheprepstmts"
    "|character(encoding|setresults)|charset|connectioncollation|(connect|socket)timeout|(connection|server)timezone"
    "|defaultfetchsize|failoverreadonly|maxreconnects|nullcatalogmeanscurrent|prepstmtcache(size|sqllimit)"
    "|rewritebatchedstatements|tcpkeepalive|tinyint1isbit|yearisdatetype|zerodatetimebehavior"
    "|use(compression|cursorfetch|informationschema|jdbccomplianttimezoneshift|legacydatetimecode|serverprepstmts"
    "|timezone|unicode)"
)
_OPTION_LINE = re.compile(r"""([\w-]+)\s*(?:=\s*(?:"(.*)"|'(.*)'|([^#]*?)))?\s*(?:#.*)?""")
_OPTION_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}


class TlsMode(IntEnum):
    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


_MARIADB_MODES = {"DISABLE": "DISABLED", "TRUST": "REQUIRED", "VERIFY_FULL": "VERIFY_IDENTITY"}


@dataclass(frozen=True)
class Tls:
    mode: TlsMode
    ca: str | None
    ca_folder: str | None
    certificate: str | None
    key: str | None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.mode is TlsMode.VERIFY_IDENTITY
        try:
            if self.mode < TlsMode.VERIFY_CA:
                context.verify_mode = ssl.CERT_NONE
            elif self.ca or self.ca_folder:
                context.load_verify_locations(self.ca, self.ca_folder)
            else:
                context.load_default_certs()
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            files = ", ".join(filter(None, (self.ca, self.ca_folder, self.certificate, self.key)))
            what = f"A TLS file ({files}) cannot be used: {error.strerror}."
            raise UsageError(Problem("mysql.tls", what, "Give PEM files that every worker can read.")) from None
        return context


@dataclass(frozen=True)
class Address:
    location: str
    host: str
    port: int
    socket: str | None
    database: str | None
    user: str | None
    password: str = field(repr=False)
    tls: Tls
    connect_seconds: int

    @property
    def server(self) -> str:
        return f"the socket {self.socket}" if self.socket else f"{self.host}, port {self.port}"


def resolve_address(options: ConnectionOptions) -> Address:
    endpoint, saved = parse_endpoint(options), _client_options()
    given = _parameters(endpoint.parameters)
    if not endpoint.port and not saved.get("port", "0").isdecimal():
        raise UsageError(Problem("mysql.option-file", "The port in ~/.my.cnf is not a number."))
    host = endpoint.host or saved.get("host") or "localhost"
    port = endpoint.port or int(saved.get("port", DEFAULT_PORT))
    socket = given.get("socket") or (saved.get("socket") if host == "localhost" and not endpoint.port else None)
    password = endpoint.password or saved.get("password") or os.environ.get("MYSQL_PWD", "")
    secrets.remember(password)
    location = replace(endpoint, host=host, port=port).location("mysql", DEFAULT_PORT)
    return Address(
        location=f"{location}?socket={socket}" if socket else location,
        host=host,
        port=port,
        socket=socket,
        database=endpoint.database,
        user=endpoint.user or saved.get("user"),
        password=password,
        tls=_tls(given, saved),
        connect_seconds=options.connect_seconds,
    )


def _plain(name: str) -> str:
    plain = re.sub("[-_]", "", name.lower())
    return _SYNONYMS.get(plain, plain)


def _parameters(parameters: dict[str, str]) -> dict[str, str]:
    fix = "Remove it. The parameters are socket, ssl-mode, ssl-ca, ssl-capath, ssl-cert and ssl-key."
    unknown = [name for name in parameters if _plain(name) not in _HONOURED and not _HARMLESS.fullmatch(_plain(name))]
    refuse(
        (Problem("mysql.parameter", f"The connection parameter {name} is not supported.", fix) for name in unknown),
        UsageError,
    )
    return {_plain(name): value for name, value in parameters.items()}


def _client_options() -> dict[str, str]:
    try:
        lines = Path("~/.my.cnf").expanduser().read_text(errors="replace").splitlines()
    except (OSError, RuntimeError):
        return {}
    options, group = {}, ""
    for line in map(str.strip, lines):
        if line.startswith("["):
            group = line[1:].partition("]")[0].strip().lower()
        elif group == "client" and (match := _OPTION_LINE.fullmatch(line)):
            value = match[2] or match[3] or match[4] or ""
            options[_plain(match[1])] = re.sub(r"\\(.)", lambda pair: _OPTION_ESCAPES.get(pair[1], pair[0]), value)
    return options


def _tls(given: dict[str, str], saved: dict[str, str]) -> Tls:
    files = [(saved | given).get(name) for name in ("sslca", "sslcapath", "sslcert", "sslkey")]
    ca, ca_folder, certificate, key = (str(Path(file).expanduser()) if file else None for file in files)
    modes = _modes_asked(given) or _modes_asked(saved)
    return Tls(max(modes, default=TlsMode.PREFERRED), ca, ca_folder, certificate, key)


def _modes_asked(settings: dict[str, str]) -> list[TlsMode]:
    """Where settings disagree, the strictest wins."""
    modes = []
    if "sslmode" in settings:
        name = settings["sslmode"].upper().replace("-", "_")
        if (mode := TlsMode.__members__.get(_MARIADB_MODES.get(name, name))) is None:
            fix = f"The modes are {', '.join(TlsMode.__members__)}."
            raise UsageError(Problem("mysql.parameter", f"There is no ssl-mode {name}.", fix))
        modes.append(mode)
    when_set = (TlsMode.REQUIRED,) * 3 + (TlsMode.VERIFY_CA, TlsMode.VERIFY_IDENTITY)
    for flag, mode in zip(_TLS_FLAGS, when_set, strict=True):
        if settings.get(flag, "0").lower() not in ("false", "0", "no", "off"):
            modes.append(mode)
        elif flag in settings and flag in ("ssl", "usessl"):
            modes.append(TlsMode.DISABLED)
    if settings.get("sslca") or settings.get("sslcapath"):
        modes.append(TlsMode.VERIFY_CA)
    if settings.get("sslcert"):
        modes.append(TlsMode.REQUIRED)
    return modes
