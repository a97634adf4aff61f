"""The review page's web server. It listens on loopback, and every address starts with a secret."""

import logging
import secrets
import webbrowser
from collections.abc import Callable
from contextlib import closing, nullcontext
from html import escape
from threading import Lock, Thread
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request, send_from_directory
from pydantic import TypeAdapter, ValidationError
from waitress.server import create_server

from htvw_dask.errors import HtvwError, InputError, PhotoError
from htvw_dask.redaction import redact
from htvw_dask.review.autosave import autosaving
from htvw_dask.review.page_actions import RelativeBox
from htvw_dask.review.page_api import PageApi
from htvw_dask.review.pictures import SIZES, Pictures
from htvw_dask.review.predictions import PredictionsReview
from htvw_dask.review.predictions_api import PredictionsApi
from htvw_dask.review.session import Session

LOOPBACK = "127.0.0.1"
#: With any port, since an SSH tunnel may have another.
HOSTS = LOOPBACK, "localhost", "::1"
MAX_REQUEST_BYTES = 8 * 2**20
BEHIND_A_PROXY = "Behind a proxy, name the address by which you reach it: htvw review --address URL"
NEW_ADDRESS = (
    "Each start of htvw review has an address of its own. Open the whole address that it printed last. "
    "Your answers are safe."
)
_BOX: TypeAdapter[RelativeBox | None] = TypeAdapter(RelativeBox | None)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _refuse(cause: str) -> tuple[Any, int]:
    """The page's own calls get JSON, and a person who opens an address gets a page."""
    if request.method == "POST":
        return {"error": cause}, 403
    return f"<!doctype html><title>htvw review</title><h1>htvw review</h1><p>{escape(cause)}</p>", 403


def make_app(review: Session | PredictionsReview, secret: str, tickets: set[str], address: str = "") -> Flask:
    """Each of the `tickets` leads to the page once. A proxy may serve it under another `address` too."""
    app, pictures, one_at_a_time = Flask(__name__, static_folder=None), Pictures(review), Lock()
    api = PageApi(review) if isinstance(review, Session) else PredictionsApi(review)
    proxy = urlsplit(address)
    hosts, origins = (
        {*HOSTS, proxy.hostname or LOOPBACK},
        {f"{proxy.scheme}://{proxy.netloc}"} if address else (),
    )

    @app.before_request
    def admit() -> Any:
        if urlsplit(f"//{request.host}").hostname not in hosts:
            return _refuse(f"This page is served only as localhost. {BEHIND_A_PROXY}")
        if request.origin not in (None, f"http://{request.host}", *origins):
            return _refuse(f"Another site may not use this page. {BEHIND_A_PROXY}")
        first = request.path.split("/")[1]
        if first in tickets:
            tickets.discard(first)
            return redirect(f"/{secret}/")
        if not secrets.compare_digest(first.encode(errors="replace"), secret.encode()):
            return _refuse(NEW_ADDRESS)
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get(f"/{secret}/")
    @app.get(f"/{secret}/<name>")
    def page(name: str = "index.html") -> Response:
        # Windows may take a script for plain text, which a browser then refuses to run.
        return send_from_directory("page", name, mimetype="text/javascript" if name.endswith(".js") else None)

    @app.get(f"/{secret}/photo/<digest>/<size>")
    def photo(digest: str, size: str) -> Response:
        try:
            box = _BOX.validate_json(request.args.get("box", "null"))
            data = pictures.get(digest, size, box) if size in SIZES else abort(404)
        except (PhotoError, ValidationError) as error:
            return Response(str(error), 404, mimetype="text/plain")
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    @app.post(f"/{secret}/api/<name>")
    def call(name: str) -> Any:
        if name.startswith("_") or not hasattr(api, name):
            abort(404)
        if not isinstance(arguments := request.get_json(), dict):
            abort(400)
        try:
            with one_at_a_time:
                review.sync()
                return getattr(api, name)(**arguments)
        except ValidationError as error:
            return {"error": f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}"}, 400
        except (HtvwError, OSError) as error:
            return {"error": redact(str(error))}, 400 if isinstance(error, InputError) else 500

    return app


def _checked_address(address: str, port: int) -> str:
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
        raise InputError(
            f"--address: must be a URL such as https://hub.example/user/me/proxy/8765, got {address}"
        )
    if not port:
        raise InputError("--address: also give the --port that the proxy passes requests to")
    return address.rstrip("/")


def serve(
    review: Session | PredictionsReview,
    port: int,
    announce: Callable[[str], None],
    *,
    open_browser: bool,
    address: str = "",
) -> None:
    """Serve until Ctrl-C, and then save. Port 0 takes any free one.

    Other accounts can read a browser's command line, so the browser is given a ticket, not the secret.
    """
    secret, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    address, open_browser = address and _checked_address(address, port), open_browser and not address
    app = make_app(review, secret, {ticket} if open_browser else set(), address)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(
            app,
            host=LOOPBACK,
            port=port,
            threads=16,
            max_request_body_size=MAX_REQUEST_BYTES,
            url_prefix=urlsplit(address).path,  # which some proxies take off, and others leave on
        )
    except OSError as error:
        raise InputError(f"--port: cannot listen on {port}: {error.strerror}") from error
    address = address or f"http://{LOOPBACK}:{server.effective_port}"
    announce(f"{address}/{secret}/")
    if open_browser:
        Thread(target=webbrowser.open, args=(f"{address}/{ticket}/",), daemon=True).start()
    with autosaving(review) if isinstance(review, Session) else nullcontext(), closing(server):
        server.run()
