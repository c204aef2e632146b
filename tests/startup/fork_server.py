"""Starts the tests' jobs, fits and dashboards as forks of one process that has imported the libraries.

A new interpreter spends three to five seconds on those imports, and the tests start over a hundred. The
server imports nothing of mlpexplorer, so a fork knows no more of its parent than a new interpreter would.
It is no child of the process that asks for it, though, and its resident memory reads otherwise. A test that
depends on either takes the fixture `new_interpreters`.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module, invalidate_caches
from pathlib import Path

import psutil

ADDRESS = "MLPEXPLORER_TEST_FORKS"  # the variable that names the server's socket
PREFIX = "MLPEXPLORER_TEST_PREFIX"  # and the one that names its Python, since GPAW has another
LIBRARIES = """
    ase.build ase.calculators.emt ase.db ase.io ase.mep ase.optimize h5py holoviews.plotting.bokeh
    holoviews.plotting.mpl IPython.display networkx pandas panel scipy.signal torch
"""


def can_fork(environment):
    """OpenMP's threads do not survive a fork, so the server has one, and serves only those that want one."""
    return ADDRESS in environment and environment.get("OMP_NUM_THREADS") == "1"


class Fork(psutil.Process):
    """Like `psutil.Popen`, for `python [-P] -m MODULE ...` and `python SCRIPT ...`."""

    def __init__(self, command, env=None, cwd=".", stdin=None, stdout=None, start_new_session=False):
        env, streams = os.environ if env is None else env, [os.dup(each) for each in range(3)]
        if stdin == subprocess.PIPE:
            os.close(streams[0])
            streams[0], ours = os.pipe()
            self.stdin = os.fdopen(ours, "wb")
        if stdout == subprocess.PIPE:
            os.close(streams[1])
            ours, streams[1] = os.pipe()
            self.stdout = os.fdopen(ours, "rb")
        request = [command[1:], dict(env), Path(cwd).absolute(), start_new_session]
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(env[ADDRESS])
            socket.send_fds(server, [b" "], streams)
            for each in streams:
                os.close(each)
            server.sendall(json.dumps(request, default=str).encode() + b"\n")
            self._replies = server.makefile()
            super().__init__(int(self._replies.readline()))
            server.shutdown(socket.SHUT_WR)
        self._status, self._waiting = None, threading.Lock()

    def wait(self):
        with self._waiting:
            if self._status is None:
                with self._replies:
                    self._status = int(self._replies.readline())
        return self._status


class Popen(psutil.Popen):
    """Forks the children of `mlpexplorer.processes`, and starts all else as usual."""

    def __new__(cls, command, **options):
        if "mlpexplorer.processes" in command and can_fork(options["env"]):
            return Fork(command, **options)
        return super().__new__(cls)


def install():
    psutil.Popen = Popen


def start(*words, **options):
    """Starts `python WORDS` as a fork if there can be one, and otherwise as a new interpreter."""
    make = Fork if can_fork(options.get("env", os.environ)) else psutil.Popen
    return make([sys.executable, *words], **options)


@contextmanager
def serving():
    """Runs the server, for this process and all that it starts."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        number = listener.fileno()
        command = [sys.executable, "-P", "-c", f"import {__name__} as server; server.main()", str(number)]
        environment = {"OMP_NUM_THREADS": "1"}
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[number], env=os.environ | environment
        )
        listener.close()
        os.environ.update({ADDRESS: address, PREFIX: sys.prefix})
        install()
        with server:
            yield


@cache
def _import_libraries():
    gc.disable()
    for name in LIBRARIES.split():
        import_module(name)
    gc.freeze()  # or each fork's collector would touch, and so copy, all of the server's memory
    gc.enable()


def _serve(listener):
    """Returns only in a fork, with its streams and its request. The server ends with its standard input."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        client = listener.accept()[0]
        _import_libraries()  # not sooner, since a run of a few tests may need no fork
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which leaves no zombies
        if os.fork():
            client.close()
            continue
        # This process stays between the server and the fork, to tell the client how the fork has ended.
        listener.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with client, client.makefile() as lines, suppress(ConnectionError, json.JSONDecodeError):
            streams, request = socket.recv_fds(client, 1, 3)[1], json.loads(lines.readline())
            if not (pid := os.fork()):
                return streams, request
            for each in streams:
                os.close(each)
            client.sendall(b"%d\n" % pid)
            lines.read()  # the fork keeps its id until the client has looked it up
            client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os._exit(0)


def _run(streams, words, environment, folder, new_session):
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    if new_session:
        os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    install()
    tempfile.tempdir = None
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
    invalidate_caches()
    if words[0] == "-P":
        del words[0]
    else:
        sys.path.insert(0, folder if words[0] == "-m" else str(Path(words[0]).absolute().parent))
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def main():
    streams, request = _serve(socket.socket(fileno=int(sys.argv[1])))
    _run(streams, *request)
