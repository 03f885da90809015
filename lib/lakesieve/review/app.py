"""The app and its server."""

import logging
import os
import secrets
import socket
from contextlib import ExitStack
from typing import Any

import waitress
from flask import Flask, g, render_template, request
from jinja2 import ChoiceLoader
from werkzeug.exceptions import HTTPException

from lakesieve.errors import InputError
from lakesieve.jobs import settings
from lakesieve.lake import runs
from lakesieve.records.problems import MAX_RECORD_BYTES
from lakesieve.report import templating
from lakesieve.review import access
from lakesieve.review.changes import changes
from lakesieve.review.desk import Desk
from lakesieve.review.pages import pages

Folder = str | os.PathLike[str]


def app_of(
    lake: Folder, token: str, host: str = "127.0.0.1", config: Folder | None = None
) -> Flask:
    desk = Desk(runs.existing(lake), settings.load(config, {}).redact)
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(MAX_CONTENT_LENGTH=MAX_RECORD_BYTES, SETTINGS=config)
    templating.equip(app.jinja_env).loader = ChoiceLoader(
        [app.create_global_jinja_loader(), templating.LOADER]
    )
    access.guard(app, token, host)
    for blueprint in (pages, changes):
        app.register_blueprint(blueprint, url_prefix=f"/{token}")

    @app.get(f"/{token}/style.css")
    def style() -> tuple[str, dict[str, str]]:
        return render_template("review.css"), {"Content-Type": "text/css; charset=utf-8"}

    @app.before_request
    def take_desk() -> None:
        if request.blueprint:
            g.desk, g.held = desk, ExitStack()
            g.held.enter_context(desk.lock)
            desk.refresh()

    app.teardown_request(lambda _: g.held.close() if "held" in g else None)
    app.register_error_handler(InputError, lambda error: _refusal(str(error), 409))
    app.register_error_handler(HTTPException, lambda error: _refusal(error.description, error.code))
    return app


def _refusal(message: str, status: int) -> tuple[str, int, dict[str, str]]:
    """Plain text, which gives away neither the token nor anything else."""
    return message, status, {"Content-Type": "text/plain; charset=utf-8"}


def serve(lake: Folder, host: str, port: int, config: Folder | None) -> tuple[Any, str]:
    """The server, which is yet to be run, and the address to open."""
    token, family = secrets.token_urlsafe(24), socket.AF_INET6 if ":" in host else socket.AF_INET
    app = app_of(lake, token, host, config)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(
        app, sockets=[listener], threads=8, max_request_body_size=MAX_RECORD_BYTES
    )
    name = (
        socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    )
    return server, f"http://{name}:{listener.getsockname()[1]}/{token}/"
