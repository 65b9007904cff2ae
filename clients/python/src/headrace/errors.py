import json
from collections.abc import Mapping
from typing import Any

# These come with a 5xx status, but asking again cannot help.
_LASTING = ("NOT_CONFIGURED", "NOT_SUPPORTED", "DATA_DAMAGED")
_SHOWN_REPLY_BYTES = 200


class HeadraceError(Exception):
    """A failure with a stable `code`.

    The code is the service's, `NETWORK` for no reply, or `BAD_REPLY` for a reply that is not the
    service's. `status` is None when there was no reply, or the client refused the input itself.
    """

    def __init__(
        self,
        code: str,
        message: str,
        status: int | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.status = status
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def retryable(self) -> bool:
        """Whether the same request may yet succeed. If so, it may also have taken effect."""
        if self.status is None:
            return self.code == "NETWORK"
        return (self.status == 429 or self.status >= 500) and self.code not in _LASTING


def error_of_reply(status: int, body: bytes) -> HeadraceError:
    try:
        error = json.loads(body)["error"]
        return HeadraceError(error["code"], error["message"], status, error.get("details"))
    except (ValueError, LookupError, TypeError):
        text = body[:_SHOWN_REPLY_BYTES].decode(errors="replace")
        return HeadraceError("BAD_REPLY", f"The server answered HTTP {status}: {text!r}", status)
