"""The server behind `aggravation play --web`. A request can name a move or a saved game, and nothing else."""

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
from .analysis import Review
from .human_game import HumanGame
from .pages import earlier_games, play_page, play_state, replay_page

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
        with lock:
            return play_page(human, server_id)

    @app.get("/state")
    def state() -> Any:
        with lock:
            return current_state()

    @app.get("/hint")
    def hint() -> Any:
        with lock:
            judge = human.judge_for(human.rules)
            moves = [
                {"action": move.action, "chance": chance, "lines": judge.describe(numbers)}
                for move, chance, numbers in judge.hints(human.game)
            ]
            note = " ".join([judge.credit, *judge.meanings])
            return {"token": human.token, "judge": judge.name, "moves": moves, "pick": judge.pick, "note": note}

    @app.get("/games")
    def games() -> Any:
        with lock:
            return earlier_games(human)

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

    @app.post("/resume")
    def resume() -> Any:
        with lock:
            game_id = str(_body(human, "game")["game"])
            record = _record(human, game_id)
            if record.final_position().winners or not record.turns:
                flask.abort(400, "That game is not under way.")
            if obstacle := human.obstacle_to(record):
                flask.abort(400, obstacle)
            if game_id != human.path.stem:
                human.take_up(game_id, record)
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
    return replay_page(Review(record, human.judge_for(record.rules)), address)


def _download(text: str, name: str, kind: str) -> flask.Response:
    return flask.Response(text, mimetype=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})
