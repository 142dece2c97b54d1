"""The report's pages over a whole run, on loopback. Rows are read when a page asks for them."""

import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.settings import Json
from worldloom.pipeline.serve.access import Access
from worldloom.report.budget import SizeBudget, script_json
from worldloom.report.contents import describe_rows, describe_summary
from worldloom.report.faults import open_with_faults
from worldloom.report.listing import TABLES, Listing, Query
from worldloom.report.selection import Focus
from worldloom.report.writing import render_page

_HOST = "127.0.0.1"
_NO_ROWS: Json = {"samples": [], "episodes": [], "scenes": [], "pictures": {}}


class ReportServer(ThreadingHTTPServer):
    """Serves one run at `url`, whose secret path keeps out the machine's other users."""

    def __init__(self, run: str, port: int = 0) -> None:
        self._run, self.prefix = run, f"/{secrets.token_urlsafe(16)}/"
        self.access = Access(_HOST, None)
        self._open()
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on {_HOST}:{port}: {error}; see --port") from None
        self.url = f"http://{_HOST}:{self.server_port}{self.prefix}"

    def page(self) -> str:
        """Loading the page anew shows what a live run has committed since."""
        self._open()
        summary = describe_summary(self._log, Focus(), SizeBudget())
        return render_page(summary | _NO_ROWS | {"served": True})

    def search(self, kind: str, query: dict[str, str]) -> Json:
        return self._listing.search(kind, Query.model_validate(query, strict=False))

    def row(self, kind: str, id: str) -> Json:
        labels = self._listing.find(kind, id)
        if labels is None:
            return _NO_ROWS
        return describe_rows(self._log, Focus.on(kind, labels), SizeBudget(), kind)

    def _open(self) -> None:
        log = open_with_faults(self._run)
        self._log, self._listing = log, Listing(log)


class _Handler(BaseHTTPRequestHandler):
    server: ReportServer

    def do_GET(self) -> None:
        address, server = urlsplit(self.path), self.server
        prefix, name = address.path[: len(server.prefix)], address.path[len(server.prefix) :]
        query = dict(parse_qsl(address.query))
        try:
            if refusal := server.access.refusal(dict(self.headers)):
                self._send(*refusal)
            elif not secrets.compare_digest(prefix.encode(), server.prefix.encode()):
                self._send(HTTPStatus.NOT_FOUND, "open the address that `worldloom report` printed")
            elif not name:
                self._send(HTTPStatus.OK, server.page(), "text/html")
            elif name in TABLES:
                found = (
                    server.row(name, query["id"]) if "id" in query else server.search(name, query)
                )
                self._send(HTTPStatus.OK, script_json(found).decode(), "application/json")
            else:
                self._send(HTTPStatus.NOT_FOUND, "there is no such page")
        except ValidationError as error:
            self._send(HTTPStatus.BAD_REQUEST, str(error))
        except WorldloomError as error:
            self._send(HTTPStatus.BAD_GATEWAY, str(error))

    def _send(self, status: HTTPStatus, text: str, media_type: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged, since their paths hold the secret."""
