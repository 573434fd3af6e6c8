"""A real Chromium, and the real server that `aggravation play --web` starts."""

import http.client
import json
import os
import re
import shutil
import subprocess
import threading

import pytest
import waitress
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from waitress import wasyncore

from support import command

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=60_000)  # a first hint may have to compile its judge


def installed(variable, *names):
    executable = next(filter(None, [os.environ.get(variable), *map(shutil.which, names)]), None)
    if not executable and not os.environ.get("CI"):
        pytest.skip(f"Install {names[0]}, or set {variable} to its path.")
    assert executable, f"{names[0]} is not installed"
    return executable


@pytest.fixture(scope="module")
def chromium():
    executable = installed("CHROMIUM", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@pytest.fixture
def firefox_path():
    return installed("FIREFOX", "firefox-esr", "firefox")


@pytest.fixture
def problems():
    return []


@pytest.fixture
def page(chromium, problems):
    """A test fails on any error in the browser's console, and on a dialog."""
    page = chromium.new_page()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def failing_requests(page, problems):
    """For a test that makes requests fail on purpose."""
    yield
    problems[:] = [problem for problem in problems if not problem.startswith("Failed to load resource")]


@pytest.fixture
def require_accessible(page):
    def check():
        results = Axe().run(page)
        assert not results.violations_count, results.generate_report()

    return check


class Server:
    def __init__(self, url, stop):
        self.url, self.port, self.stop = url, int(url.rstrip("/").rpartition(":")[2]), stop

    def ask(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        method = "GET" if body is None else "POST"
        connection.request(method, path, text, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        return response.status, response.read()

    def state(self):
        return json.loads(self.ask("/state")[1])

    def play(self, choices):
        """Each choice is an index into the legal moves. It stops at the end of the game."""
        state = self.state()
        for choice in choices:
            if state["moves"]:
                body = {"token": state["token"], "action": state["moves"][choice]["action"]}
                state = json.loads(self.ask("/move", body)[1])
        return state

    def moves_made(self):
        state = self.state()
        return sum(bool(frame.get("move")) and frame["player"] == state["seat"] for frame in state["frames"])


class InThread:
    """Waitress's own server, but `run` returns at once, and it can be stopped."""

    create = staticmethod(waitress.create_server)

    def __init__(self, *arguments, **options):
        self.sockets = {}
        self.server = self.create(*arguments, map=self.sockets, **options)
        self.effective_port, self.stopped = self.server.effective_port, threading.Event()
        self.thread = threading.Thread(target=self.serve)

    def run(self):
        self.thread.start()

    def serve(self):
        while not self.stopped.is_set():
            wasyncore.loop(timeout=0.02, map=self.sockets, count=1)
        wasyncore.close_all(self.sockets)

    def stop(self):
        self.server.task_dispatcher.shutdown()
        self.stopped.set()
        self.thread.join()


def arguments_of(flags, port):
    return ["play", "--web", "--port", port, "--record", "games", *flags.split()]


@pytest.fixture
def serve(cli, monkeypatch):
    """Runs the command in this process, which saves a start of Python for each server."""
    servers = []

    def create_server(*arguments, **options):
        servers.append(InThread(*arguments, **options))
        return servers[-1]

    def start(flags, port=0):
        return Server(re.search(r"http://\S+/", cli(*arguments_of(flags, port)).out)[0], servers[-1].stop)

    monkeypatch.setattr(waitress, "create_server", create_server)
    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def serve_apart(tmp_path):
    """Runs the command in a process of its own, as a user does."""
    processes = []

    def start(flags):
        process = subprocess.Popen(command(*arguments_of(flags, 0)), stdout=subprocess.PIPE, text=True, cwd=tmp_path)
        processes.append(process)
        url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/", line)))
        return Server(url, process.terminate)

    yield start
    for process in processes:
        process.terminate()
        process.wait()
