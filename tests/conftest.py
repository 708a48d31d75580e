import gc
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings
from support import ROOT, generate_reviews, run_in_process, write_csv
from textmill.components.registry import COMPONENTS
from textmill.core.files import get_cache_directory

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(200_000)  # as in the command: imports and rows make many objects and few cycles


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.extended)
    yield  # to the selection by marker, and the grouping by fixture
    # Start with the files that run commands. They are the slowest, and would leave workers idle.
    slow_files = {item.path for item in items if "fork_server" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory, server):
    os.environ["TEXTMILL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["DVC_NO_ANALYTICS"] = "1"
    os.environ["DVC_SITE_CACHE_DIR"] = str(tmp_path_factory.mktemp("dvc"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it would hide a dirtied dependency
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The directory of a local mirror of the download hosts, so that no test contacts one."""
    directory = tmp_path_factory.mktemp("mirror")

    class SilentHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SilentHandler, directory=directory)
    ) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        os.environ["TEXTMILL_MIRROR"] = f"http://127.0.0.1:{mirror.server_port}"
        yield directory
        mirror.shutdown()


@pytest.fixture(autouse=True)
def isolated_directory(tmp_path, monkeypatch):
    """Each test works in an empty directory, and leaves no component registered."""
    monkeypatch.chdir(tmp_path)
    yield
    for key in [key for key, component in COMPONENTS.items() if not component.is_built_in]:
        del COMPONENTS[key]


@pytest.fixture(scope="session")
def fork_server_bin(environment):
    """A directory of `textmill`, `dvc` and `python` commands that fork_server.py runs."""
    # Not under tmp_path, because a socket's path is limited to about 100 bytes.
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as listener:
        directory = Path(name)
        listener.bind(f"{directory}/socket")
        listener.listen()
        client = f'exec "{sys.executable}" -IS "{ROOT}/tests/fork_client.py" "{directory}/socket"'
        scripts = {
            "textmill": f'{client} textmill "$@"',
            "dvc": f'{client} dvc "$@"',
            "python": f'[ "$1" = -m ] && shift && {client} "$@"\nexec "{sys.executable}" "$@"',
        }
        for command, script in scripts.items():
            (directory / command).write_text(f"#!/bin/sh\n{script}\n")
            (directory / command).chmod(0o755)
        command = [sys.executable, ROOT / "tests/fork_server.py", str(listener.fileno())]
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        ) as fork_server:
            listener.close()
            yield directory
            fork_server.kill()


@pytest.fixture
def fork_server(fork_server_bin, monkeypatch):
    """Commands start without their imports. Not for tests of start-up, or of a signal sent from
    outside: that reaches only the client."""
    monkeypatch.setenv("PATH", str(fork_server_bin), prepend=os.pathsep)


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    """A cache of this test's own. It shares only the parsed source files, which are keyed by
    their content."""
    shared = get_cache_directory("parsed")
    shared.mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir(mode=0o700)
    (tmp_path / "cache/parsed").symlink_to(shared)
    monkeypatch.setenv("TEXTMILL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, checks its status, and returns (out, err)."""

    def run_command(*arguments, status=0):
        capsys.readouterr()
        actual_status = run_in_process(*arguments)
        captured = capsys.readouterr()
        assert actual_status == status, captured.err
        return captured

    return run_command


@pytest.fixture
def train_csv():
    return write_csv("train.csv", generate_reviews(300))


@pytest.fixture(scope="session")
def shared_model(environment, tmp_path_factory):
    directory = tmp_path_factory.mktemp("shared-model")
    with chdir(directory):
        write_csv("train.csv", generate_reviews(300))
        assert run_in_process("train", "train.csv", "--recipe", "fast", "--out", "model") == 0
    return directory / "model"


@pytest.fixture
def model(shared_model, train_csv):
    """A copy of what `textmill train train.csv --recipe fast --out model` writes."""
    return shutil.copytree(shared_model, Path("model"), symlinks=True)


@pytest.fixture
def shared_data():
    directory = Path(os.environ.get("TEXTMILL_DATA", ""))
    if not (directory / "corpora").is_dir():
        pytest.skip("TEXTMILL_DATA does not name a directory with the evaluation data")
    return directory


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.extended)]
)
def browser(request):
    names = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
    program = next(filter(None, map(shutil.which, names[request.param])), None)
    if program is None:
        pytest.skip(f"{request.param} is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if request.param == "firefox":  # an unpatched one, through WebDriver BiDi
            browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A browser tab. Script errors and requests beyond this machine fail the test."""
    problems = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        local = ("file:", "data:", "about:", "http://127.0.0.1")
        tab.on(
            "request", lambda request: request.url.startswith(local) or problems.append(request.url)
        )
        yield tab
    assert not problems
