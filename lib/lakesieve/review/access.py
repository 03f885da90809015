"""Who may use the app: those who have its address, from its own pages."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(app: Flask, token: str, host: str) -> None:
    """The token starts every path. A cookie would also go to other programs on this machine."""

    @app.before_request
    def admit() -> None:
        if not _is_own(urlsplit(f"//{request.host}").hostname or "", host):
            abort(403, "This is not the name that the app was started under.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that `lakesieve review` printed.")
        if request.method not in ("GET", "HEAD") and not _is_from_here():
            abort(403, "Only the app's own pages can make changes.")

    @app.after_request
    def restrict(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response


def _is_own(name: str, host: str) -> bool:
    """Any other name may be a stranger's that was pointed at this machine."""
    everywhere = host in ("0.0.0.0", "::")
    try:
        return ipaddress.ip_address(name).is_loopback or everywhere or name == host
    except ValueError:
        return name in ("localhost", host.lower()) or (
            everywhere and name == socket.gethostname().lower()
        )


def _is_from_here() -> bool:
    """Another site cannot send JSON without the browser's asking first, which gets no consent."""
    origin = request.headers.get("Origin", f"//{request.host}")
    site = request.headers.get("Sec-Fetch-Site", "same-origin")
    return request.is_json and site == "same-origin" and urlsplit(origin).netloc == request.host
