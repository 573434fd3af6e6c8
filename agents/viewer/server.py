"""The server behind `aggravation play --web`. A request can name a move and nothing else."""

from __future__ import annotations

import html
import secrets
import sys
import threading
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from aggravation_env import InputError, PlayerError, Record
from aggravation_env.util.checks import whole_number

from ..text import printable
from .analysis import Judge, analyse, strongest_player
from .human_game import HumanGame
from .pages import play_page, play_state, replay_page

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 512


def serve(human: HumanGame, port: int) -> None:
    port = whole_number("port", port, 0, 65_535)
    try:
        server: Any = waitress.create_server(create_app(human), host=HOST, port=port, max_request_body_size=1 << 16)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another --port, or 0 for any."
        ) from None
    print(f"Play at http://{HOST}:{server.effective_port}/ and stop with Ctrl-C.", flush=True)
    server.run()


def create_app(human: HumanGame) -> flask.Flask:
    app, lock = flask.Flask(__name__, static_folder=None), threading.Lock()
    server_id = secrets.token_hex(8)  # by which a page notices a restart, after which the board may be another
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(lambda: _require_local(flask.request))

    def current_state() -> dict[str, Any]:
        return play_state(human) | {"server": server_id}

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(
            {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
        )
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Any:
        return _error(str(error.description)), error.code

    @app.errorhandler(InputError)
    @app.errorhandler(PlayerError)
    @app.errorhandler(OSError)
    def fail(error: Exception) -> Any:
        advice = "\nMend that player or name another, and start again." if isinstance(error, PlayerError) else ""
        print("Error:", printable(str(error)), file=sys.stderr)
        return _error(f"{error}{advice}"), 500

    @app.get("/")
    def page() -> str:
        return play_page(human, server_id)

    @app.get("/state")
    def state() -> Any:
        with lock:
            return current_state()

    @app.get("/hint")
    def hint() -> Any:
        with lock:
            moves = [
                {"action": move.action, "chance": chance, "lines": human.judge.describe(numbers)}
                for move, chance, numbers in human.judge.hints(human.game)
            ]
            return {"token": human.token, "judge": human.judge.name, "moves": moves}

    @app.get("/review")
    @app.get("/games/<game_id>")
    def review(game_id: str | None = None) -> str:
        with lock:
            game_id = game_id or human.path.stem
            return _review(human, game_id, f"/games/{game_id}")

    @app.get("/games/<game_id>.html")
    def review_file(game_id: str) -> flask.Response:
        with lock:
            return _download(_review(human, game_id, None), f"{game_id}.html", "text/html")

    @app.get("/games/<game_id>.txt")
    def record_file(game_id: str) -> flask.Response:
        with lock:
            return _download(str(_record(human, game_id)), f"{game_id}.txt", "text/plain")

    @app.post("/move")
    def move() -> Any:
        with lock:
            action = _body(human, "action")["action"]
            legal = {move.action: move for move in human.game.legal_moves()}
            if type(action) is not int or action not in legal:
                flask.abort(400, f"That move is not legal. The legal actions are {list(legal)}.")
            human.play(legal[action])
            return current_state()

    @app.post("/new")
    def new() -> Any:
        with lock:
            _body(human)
            human.new_game()
            return current_state()

    return app


def _require_local(request: flask.Request) -> None:
    """Refuse other sites' pages, and names that were pointed at loopback."""
    host, port = request.headers.get("Host", ""), request.environ["SERVER_PORT"]
    if (host if ":" in host else f"{host}:80") not in (f"{HOST}:{port}", f"localhost:{port}"):
        flask.abort(403, f"Open this page as http://{HOST}:{port}/.")
    if request.headers.get("Origin") not in (None, f"http://{host}"):
        flask.abort(403, "Requests from other sites are refused.")


def _body(human: HumanGame, *keys: str) -> dict[str, Any]:
    """The request's JSON, which must hold just `keys` and the token of the game as it stands."""
    body = flask.request.get_json()
    if not isinstance(body, dict) or set(body) != {"token", *keys}:
        flask.abort(400, f"Send a JSON object with just: {', '.join(['token', *keys])}.")
    if body["token"] != human.token:
        flask.abort(409, "The game has moved on since this page last saw it.")
    return body


def _error(message: str) -> Any:
    """A page for someone who followed a link, and JSON for a script."""
    if flask.request.accept_mimetypes.best_match(["application/json", "text/html"]) != "text/html":
        return {"error": message}
    body = f'<p>{html.escape(message)}</p><p><a href="/">Back to play</a></p>'
    return f'<!doctype html><html lang="en"><title>Aggravation</title><main>{body}</main></html>'


def _record(human: HumanGame, game_id: str) -> Record:
    return human.record_of(game_id) or flask.abort(404, "There is no such game in this server's --record folder.")


def _review(human: HumanGame, game_id: str, address: str | None) -> str:
    record = _record(human, game_id)
    judge = human.judge if record.rules == human.rules else Judge(strongest_player(record.rules))
    return replay_page(record, analyse(record, judge), address)


def _download(text: str, name: str, kind: str) -> flask.Response:
    return flask.Response(text, mimetype=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})
