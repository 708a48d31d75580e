"""A fork server for `textmill`, `dvc` and DVC's stage commands: python fork_server.py SOCKET_FD

Imports are nine tenths of such a command's time on test data. This process does them once, and
forks a child for each request from fork_client.py. The child takes the client's arguments,
environment, working directory and standard streams, so it acts as the command itself would.
"""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

LIBRARIES = """
    chardet clevercsv dulwich.porcelain jinja2 liblinear.liblinearutil networkx numpy.random polars
    psutil pyarrow.compute pyarrow.csv pyarrow.parquet pygit2 regex rich.table ruamel.yaml
    scipy.optimize scipy.sparse.csgraph scipy.special threadpoolctl tokenizers typer
"""
PACKAGES = ["dvc", "dvc_data.index", "dvc_data.hashfile", "scmrepo.git", "textmill"]
EXCLUDED_MODULES = ("__main__", "__pyinstaller", "testing", "queue", "neural", "serve")


def load_modules():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in LIBRARIES.split():
        importlib.import_module(name)
    packages = list(PACKAGES)
    for package in packages:
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            if module.name not in EXCLUDED_MODULES:
                with suppress(ImportError):  # optional extras
                    importlib.import_module(name := f"{package}.{module.name}")
                    if module.ispkg:
                        packages.append(name)
    from textmill.components.fingerprint import compute_module_fingerprint
    from textmill.components.registry import load_components

    compute_module_fingerprint("textmill.api.studies")  # parses the installed source
    load_components("reader")  # scans the entry points
    gc.freeze()


def run_module(module, arguments):
    """Do what `python -m module` does, and return the exit status."""
    if module.startswith("stages.") and Path("lib/textmill").is_dir():  # it runs its own copy
        for name in [name for name in sys.modules if name.partition(".")[0] == "textmill"]:
            del sys.modules[name]
    else:
        sys.modules["textmill.components.fingerprint"]._STARTED = time.time()
    sys.argv, sys.orig_argv = [module, *arguments], [sys.executable, "-m", module, *arguments]
    sys.path[0] = os.getcwd() if module.startswith("stages.") else sys.prefix
    importlib.invalidate_caches()
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as exit_request:
        return exit_request.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def handle_request(connection):
    """Run one command in a child process, and send its exit status to the client."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    module, arguments, directory, environment = marshal.load(connection.makefile("rb"))
    if pid := os.fork():
        connection.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        os._exit(0)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
        os.close(stream)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    status = run_module(module, arguments)
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def serve_forever(listener):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps the children
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                handle_request(connection)


if __name__ == "__main__":
    load_modules()
    serve_forever(socket.socket(fileno=int(sys.argv[1])))
