"""Keeps passwords out of everything that is printed or stored."""

import re
from urllib.parse import quote, unquote

MASK = "******"

# Greedy up to the last "@": people paste passwords that hold "@", "/" or "#" without escaping them.
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)(\S+)(@)")
_PARAMETER_PASSWORD = re.compile(r"(?i)([?&;]\w*(?:password|passwd|pwd|secret|token)\w*=)([^&;\s]+)()")
_SECRET_NAME = re.compile(r"(?i)pass(word|wd|phrase)?$|pwd|secret|token|credential|access_key|^auth$")
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def remember(secret: str) -> None:
    """Makes `redact` mask this value in this process."""
    if secret:
        _known.update({secret, quote(secret, safe=""), unquote(secret)})


def remember_url(url: str) -> None:
    for pattern in (_URL_PASSWORD, _PARAMETER_PASSWORD):
        for match in pattern.finditer(url):
            remember(match[2])


def mask_urls(text: str) -> str:
    for pattern in (_URL_PASSWORD, _PARAMETER_PASSWORD):
        text = pattern.sub(rf"\1{MASK}\3", text)
    return text


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        # A short password such as "postgres" is masked only as a whole word, so that messages stay readable.
        pattern = re.escape(secret) if len(secret) > 8 else rf"(?<![\w./-]){re.escape(secret)}(?![\w/-])"
        text = re.sub(pattern, MASK, text)
    return mask_urls(text)


def holds_secret(text: str) -> bool:
    return redact(text) != text


def without_password(url: str) -> str:
    """A reference such as ``${PASSWORD}`` is no secret, so it stays."""

    def is_reference(match: re.Match[str]) -> bool:
        return re.fullmatch(r"\$\{\w+\}", match[2]) is not None

    url = _URL_PASSWORD.sub(lambda match: match[0] if is_reference(match) else f"{match[1][:-1]}@", url)
    url = _PARAMETER_PASSWORD.sub(lambda match: match[0] if is_reference(match) else match[1][0], url)
    return re.sub(r"([?&])&+", r"\1", url).rstrip("?&")
