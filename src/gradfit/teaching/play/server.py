"""The playground's server. It listens on loopback, answers only its own page, and opens no file."""

import secrets
import socket

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.options import COSTS, OPTIMIZERS
from gradfit.teaching.play.points import OpeningPoints
from gradfit.teaching.play.race import MOST_POINTS, MOST_STEPS, Race, run_race
from gradfit.views.page.template import render

MOST_BYTES = 128 * 1024  # twice MOST_POINTS numbers of 24 characters fit
_LOOPBACK = "127.0.0.1"
_PAGE_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}


class PlaygroundServer:
    def __init__(self, points: OpeningPoints, port: int = 0) -> None:
        limits = {"mostPoints": MOST_POINTS, "mostSteps": MOST_STEPS}
        self._page = render(
            "playground",
            title="gradfit playground",
            recorded=msgspec.to_builtins(points) | limits,
            costs=COSTS,
            optimizers=OPTIMIZERS,
        )
        try:
            self._socket = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            reason = "it is in use, or reserved"
            raise InputError(f"Cannot listen on port {port}: {reason}. Choose another {option('port')}.") from error
        # Otherwise the end of each answer waits some 40 ms for the acknowledgement of its beginning.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        suffix = "" if self.port == 80 else f":{self.port}"
        self._hosts = (_LOOPBACK + suffix, "localhost" + suffix)
        routes = [Route("/", self._show_page), Route("/race", self._answer_race, methods=["POST"])]
        application = Starlette(routes=routes, max_body_size=MOST_BYTES)
        application.router.redirect_slashes = False
        self._server = uvicorn.Server(uvicorn.Config(application, log_config=None, proxy_headers=False, ws="none"))

    @property
    def address(self) -> str:
        return f"http://{self._hosts[0]}/?token={self.token}"

    def serve(self) -> None:
        """Answer requests until `stop` is called or a signal arrives."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def _refusal(self, request: Request) -> Response | None:
        """Another site can make a browser send requests here: directly, or by pointing its own name at this address."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            reason = "this is not the playground's host"
        elif origin != f"http://{host}" and (origin is not None or request.method == "POST"):
            reason = "the request does not come from the playground's page"
        elif not secrets.compare_digest(request.query_params.get("token", "").encode(), self.token.encode()):
            reason = "the token is missing, or is that of an earlier run"
        else:
            return None
        return PlainTextResponse(f"Refused: {reason}. Open the whole address that gradfit play printed.", 403)

    async def _show_page(self, request: Request) -> Response:
        return self._refusal(request) or HTMLResponse(self._page, headers=_PAGE_HEADERS)

    async def _answer_race(self, request: Request) -> Response:
        if (refusal := self._refusal(request)) is not None:
            return refusal
        try:
            race = msgspec.json.decode(await request.body(), type=Race)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return PlainTextResponse(f"The request cannot be read: {error}.", 400)
        try:
            answer = run_race(race)
        except InputError as error:  # the page asked properly, and shows why these points have no line
            answer = {"error": str(error)}
        return Response(msgspec.json.encode(answer), media_type="application/json")
