"""The review page's web server. It listens on loopback, and every address starts with a secret."""

import logging
import secrets
import webbrowser
from collections.abc import Callable
from threading import Lock, Thread
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request, send_from_directory
from pydantic import ValidationError
from waitress.server import create_server

from htvw_dask.errors import HtvwError, InputError, PhotoError
from htvw_dask.redaction import redact
from htvw_dask.review.page_api import PageApi
from htvw_dask.review.pictures import SIZES, Pictures
from htvw_dask.review.session import Session

LOOPBACK = "127.0.0.1"
#: With any port, since an SSH tunnel may have another.
HOSTS = LOOPBACK, "localhost", "::1"
MAX_REQUEST_BYTES = 8 * 2**20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(review: Session, secret: str, tickets: set[str]) -> Flask:
    """Each of the `tickets` leads to the page once."""
    app, pictures, one_at_a_time = Flask(__name__, static_folder=None), Pictures(review), Lock()
    api = PageApi(review)

    @app.before_request
    def admit() -> Any:
        if urlsplit(f"//{request.host}").hostname not in HOSTS:
            return {"error": "this page is served only as localhost"}, 403
        if request.origin not in (None, f"http://{request.host}"):
            return {"error": "another site may not use this page"}, 403
        first = request.path.split("/")[1]
        if first in tickets:
            tickets.discard(first)
            return redirect(f"/{secret}/")
        if not secrets.compare_digest(first.encode(errors="replace"), secret.encode()):
            return {"error": "open the whole address that `htvw review` printed"}, 403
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
            data = pictures.get(digest, size) if size in SIZES else abort(404)
        except PhotoError as error:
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


def serve(review: Session, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    """Serve until Ctrl-C. Port 0 takes any free one.

    Other accounts can read a browser's command line, so the browser is given a ticket, not the secret.
    """
    secret, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    app = make_app(review, secret, {ticket} if open_browser else set())
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(
            app, host=LOOPBACK, port=port, threads=16, max_request_body_size=MAX_REQUEST_BYTES
        )
    except OSError as error:
        raise InputError(f"--port: cannot listen on {port}: {error.strerror}") from error
    address = f"http://{LOOPBACK}:{server.effective_port}"
    announce(f"{address}/{secret}/")
    if open_browser:
        Thread(target=webbrowser.open, args=(f"{address}/{ticket}/",), daemon=True).start()
    try:
        server.run()
    finally:
        server.close()
