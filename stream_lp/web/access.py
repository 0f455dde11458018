"""Who may see personal data.

On loopback that is whoever can connect, but not a web site that points its own name at this
machine, so the Host header must name loopback. Anywhere else it takes a token.
"""

import hmac
from dataclasses import dataclass, field
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

NO_TOKEN = (
    "look-ups are personal data, so off loopback they need a token; restart the service with "
    "STREAM_LP_HTTP_TOKEN or --http-token-file, or with --http 127.0.0.1:PORT"
)
_WRONG_HOST = (
    "on loopback, look-ups answer only to the Host localhost or a loopback address; "
    "use one of those, also from a proxy"
)
_WRONG_TOKEN = "send the service's token in the header Authorization: Bearer TOKEN"


@dataclass(frozen=True)
class Access:
    #: The host as the user gave it, and whether it turned out to be a loopback address.
    host: str
    loopback: bool
    token: str | None = field(repr=False)

    @property
    def closed(self) -> bool:
        """Whether nobody at all is admitted."""
        return not (self.loopback or self.token)

    def admit(self, headers: Headers) -> None:
        """Raise the refusal, if there is one."""
        if self.closed:
            raise HTTPException(HTTPStatus.FORBIDDEN, NO_TOKEN)
        if self.loopback and not self._is_ours(headers.get("host", "")):
            raise HTTPException(HTTPStatus.FORBIDDEN, _WRONG_HOST)
        if self.token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode(), self.token.encode())
            if not (right and scheme.lower() == "bearer"):
                challenge = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(HTTPStatus.UNAUTHORIZED, _WRONG_TOKEN, challenge)

    def _is_ours(self, authority: str) -> bool:
        # Any port will do, since a tunnel may have its own.
        try:
            name = urlsplit(f"//{authority}").hostname or ""
            return name in ("localhost", self.host.lower()) or ip_address(name).is_loopback
        except ValueError:
            return False
