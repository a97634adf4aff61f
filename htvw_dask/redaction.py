"""Take logins and tokens out of URLs. Every file, log and error gets them in that form."""

import hashlib
import logging
import re
from typing import Any

#: A password that holds / ? or #, which ends a URL's host for every library.
BROKEN_LOGIN = re.compile(r"(?<=://)[^/\s:\[@]*:(?!:|\d*([/\s\\?#]|$))[^@\n]*[/?#][^@\n]*@")
#: A name without a password stays where it is no secret, as in sftp://ann@host or abfs://container@account.
_LOGIN = re.compile(
    r"(?<=://)[^/\s:\[]*:([^/\s]*|(?!:|\d+\b)[^/\n@]*)@|(?:(?<=http://)|(?<=https://))[^/\s?#]*@|"
    + BROKEN_LOGIN.pattern
)
_QUERY = re.compile(r"""((?:https?|abfss?|az)://[^?\n]*)\?([^\s"'\\]+?)(?=[:,;.)]?(?:[\s"'\\]|$))""")
#: The parameters of S3's, Google's, CloudFront's and Azure's signed URLs. Another signing changes them.
_SIGNING = re.compile(
    r"x-(amz|goog|oss)-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|pass(word)?|pwd"
    r"|sig|s(v|e|p|r|t|s|i|pr|rt|ip|dd|koid|ktid|kt|ke|ks|kv)",
    re.IGNORECASE,
)
_TOKEN = re.compile(r".*(token|secret|key|auth|sig|hmac|jwt|session|credential).*|code|hash|s", re.IGNORECASE)
_FILE_NAME, _DIGEST = re.compile(r".*\.(?!php|aspx?|jsp|cgi)\w{3,7}"), re.compile("~[0-9a-f]{12}")


def _without_tokens(match: re.Match[str]) -> str:
    """Where the path names no file, a token may be all that tells two photos apart. So does its digest."""
    address, pairs = match[1], [parameter.partition("=") for parameter in match[2].split("&")]
    is_signed = any(re.search("^sig$|signature$|^pass|^pwd$", name, re.IGNORECASE) for name, _, _ in pairs)
    names_file, kept = _FILE_NAME.fullmatch(address.rpartition("://")[2].partition("/")[2]), []
    for name, equals, value in pairs:
        if (is_signed and _SIGNING.fullmatch(name)) or (names_file and _TOKEN.fullmatch(name)):
            continue
        is_token = value and _TOKEN.fullmatch(name) and not _DIGEST.fullmatch(value)
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:12]
        kept.append(f"{name}=~{digest}" if is_token else name + equals + value)
    return address + "?" * bool(kept) + "&".join(kept)


def redact(text: str) -> str:
    """Return a URL, or any text with URLs in it, without their secrets."""
    return _QUERY.sub(_without_tokens, _LOGIN.sub("", text)) if "://" in text else text


def redact_all(value: Any) -> Any:
    """Redact every text in what JSON can hold."""
    if isinstance(value, dict):
        return {key: redact_all(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(each) for each in value]
    return redact(value) if isinstance(value, str) else value


def redact_record(record: logging.LogRecord) -> bool:
    """A filter for another library's log."""
    if (message := record.getMessage()) != redact(message):
        record.msg, record.args = redact(message), ()
    return True
