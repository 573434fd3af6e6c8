"""The server behind `aggravation play --web`. A request can name a move and nothing else."""

from __future__ import annotations

import threading
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from aggravation_env import InputError, PlayerError
from aggravation_env.common.checks import whole_number

from .analysis import analyse
from .human_game import HumanGame
from .pages import frames_of, play_page, replay_page
from .words import describe_move

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 512


def _state(human: HumanGame) -> dict[str, Any]:
    game, frames = human.game, frames_of(human.record)
    if not game.winners:
        frames[-1] |= {"player": game.player, "roll": game.roll}
    moves = [{**move._asdict(), "text": describe_move(game.rules, move)} for move in game.legal_moves()]
    return {
        "token": human.token,
        "seat": human.seat,
        "names": human.names,
        "frames": frames,
        "moves": moves,
    }


def _require_local(request: flask.Request) -> None:
    """Refuse other sites' pages, and names that were pointed at loopback."""
    host, port = request.headers.get("Host", ""), request.environ["SERVER_PORT"]
    if (host if ":" in host else f"{host}:80") not in (f"{HOST}:{port}", f"localhost:{port}"):
        flask.abort(403, f"Open this page as http://{HOST}:{port}/.")
    if request.headers.get("Origin") not in (None, f"http://{host}"):
        flask.abort(403, "Requests from other sites are refused.")


def _body(human: HumanGame, *keys: str) -> dict[str, Any]:
    body = flask.request.get_json()
    if not isinstance(body, dict) or set(body) != {"token", *keys}:
        flask.abort(400, f"Send a JSON object with just: {', '.join(['token', *keys])}.")
    if body["token"] != human.token:
        flask.abort(409, "The game has moved on since this page last saw it.")
    return body


def create_app(human: HumanGame) -> flask.Flask:
    app, lock = flask.Flask(__name__, static_folder=None), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(lambda: _require_local(flask.request))

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(
            {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
        )
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(InputError)
    @app.errorhandler(PlayerError)
    @app.errorhandler(OSError)
    def fail(error: Exception) -> Any:
        return {"error": str(error)}, 500

    @app.get("/")
    def page() -> str:
        return play_page(human.rules)

    @app.get("/state")
    def state() -> Any:
        with lock:
            return _state(human)

    @app.get("/hint")
    def hint() -> Any:
        with lock:
            chances = [{"action": move.action, "chance": chance} for move, chance in human.hint().items()]
            return {"token": human.token, "judge": human.judge.name, "moves": chances}

    @app.get("/review")
    def review() -> str:
        return replay_page(record := human.record, analyse(record, human.judge))

    @app.post("/move")
    def move() -> Any:
        with lock:
            action = _body(human, "action")["action"]
            legal = {move.action: move for move in human.game.legal_moves()}
            if type(action) is not int or action not in legal:
                flask.abort(400, f"That move is not legal. The legal actions are {list(legal)}.")
            human.play(legal[action])
            return _state(human)

    @app.post("/new")
    def new() -> Any:
        with lock:
            _body(human)
            human.new_game()
            return _state(human)

    return app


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
