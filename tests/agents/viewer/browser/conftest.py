"""A real Chromium, and the real server that `aggravation play --web` starts."""

import http.client
import json
import os
import re
import shutil
import subprocess

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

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
    def __init__(self, flags, folder, port):
        arguments = command("play", "--web", "--port", port, "--record", "games", *flags.split())
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=folder)
        self.url = next(found[0] for line in self.process.stdout if (found := re.search(r"http://\S+/", line)))
        self.port = int(self.url.rstrip("/").rpartition(":")[2])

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

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(flags, port=0):
        servers.append(Server(flags, tmp_path, port))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
