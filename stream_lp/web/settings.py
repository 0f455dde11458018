"""Where the service answers over HTTP, and whom."""

import re
from dataclasses import dataclass

from stream_lp.errors import SettingsError
from stream_lp.settings import require, setting

_ADDRESS = re.compile(r"\[?(.*?)\]?:([0-9]{1,5})")
_TOKEN = re.compile(r"[!-~]{16,1024}")


@dataclass(frozen=True, kw_only=True, repr=False)
class WebSettings:
    """HTTP."""

    http: str = setting(
        "127.0.0.1:8750",
        help="Address of the page, the look-ups, /metrics, /healthz and /readyz, or off.",
        metavar="HOST:PORT",
    )
    http_token: str | None = setting(
        None, help="Token for the page and the look-ups; off loopback they need one.", secret=True
    )

    def __post_init__(self) -> None:
        _ = self.address
        object.__setattr__(self, "http_token", (self.http_token or "").strip() or None)
        if self.http_token and not _TOKEN.fullmatch(self.http_token):
            raise SettingsError(
                "http_token must be 16 to 1024 ASCII characters with no space; "
                "`openssl rand -hex 24` makes one"
            )

    @property
    def address(self) -> tuple[str, int] | None:
        if self.http.lower() == "off":
            return None
        address = _ADDRESS.fullmatch(self.http)
        require(bool(address and int(address[2]) < 2**16), "http", self.http, "HOST:PORT or off")
        assert address
        return address[1] or "127.0.0.1", int(address[2])
