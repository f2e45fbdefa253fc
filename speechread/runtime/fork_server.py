"""Fork the jobs of a local run from a server that has preloaded their imports, which dominate a short job's time.

A job is killed when its `fork_client` exits, and all jobs are killed when the run exits, even by SIGKILL.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from speechread.runtime import fork_client
from speechread.runtime.startup import configure_process

PYTHON_COMMAND = (sys.executable, "-m")
# Most runs need these in many jobs, which import them lazily or as kinds.
PRELOADED_MODULES = (
    *("av", "bs4", "cv2", "llvmlite.binding", "numpy.ma", "numpy.random", "platformdirs", "soundfile", "soxr"),
    *("speechread.augmentation.noise_bank", "speechread.features.dct", "speechread.features.mfcc"),
    *("speechread.systems.gmm", "speechread.systems.multistream", "speechread.tracking.mesh.mesh_tracker"),
)
ForkRequest = tuple[list[str], str, dict[str, str]]  # module and arguments, working directory, environment


@contextmanager
def start_fork_server(environment: Mapping[str, str]) -> Iterator[tuple[str, ...]]:
    """Start the server, and yield the command that replaces `python -m`. `environment` is set before any import."""
    python: tuple[str, ...] = PYTHON_COMMAND
    if sys.platform != "linux":  # macOS's system libraries are not fork-safe
        yield python
        return
    with ExitStack() as stack:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:  # on error, jobs start without it
            address = f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='speechread-'))}/socket"  # mode 700
            listener.bind(address)
            listener.listen()
            command = [sys.executable, "-m", __name__, str(listener.fileno())]
            env = {**os.environ, **environment}
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=env))
            python = (sys.executable, "-I", "-S", fork_client.__file__, address)
        yield python


def _serve_requests(listener: socket.socket) -> ForkRequest:
    """Fork a job per request, and return only in the child. EOF on stdin means that the run has exited."""
    clients: dict[int, socket.socket] = {}  # by the pid of the job
    # SIGCHLD wakes `select` through this pipe. Some builds of Python have no os.pidfd_open.
    wakeup_reader, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([sys.stdin, listener, wakeup_reader, *clients.values()], [], [])[0]):
        if wakeup_reader in ready:
            os.read(wakeup_reader, 4096)
        for pid, client in list(clients.items()):
            if client in ready:
                os.kill(pid, signal.SIGKILL)  # its client has exited; a job that has ended keeps its status
            exited_pid, wait_status = os.waitpid(pid, 0 if client in ready else os.WNOHANG)
            if exited_pid:
                status = os.waitstatus_to_exitcode(wait_status)
                with suppress(OSError), clients.pop(pid):
                    client.send(bytes([status if status >= 0 else 128 - status]))  # as a shell reports a signal
        if listener in ready and (accepted := _accept_request(listener)):
            client, descriptors, request = accepted
            _preload_modules(request[0][0])
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for target, descriptor in enumerate(descriptors):
                    os.dup2(descriptor, target)
                sockets = (listener, client, *clients.values())
                for descriptor in (*descriptors, wakeup_reader, wakeup_writer, *map(socket.socket.detach, sockets)):
                    os.close(descriptor)
                return request
            clients[pid] = client
            for descriptor in descriptors:
                os.close(descriptor)
    for pid in clients:
        os.kill(pid, signal.SIGKILL)
    address = Path(listener.getsockname())
    address.unlink()
    address.parent.rmdir()
    sys.exit()


def _accept_request(listener: socket.socket) -> tuple[socket.socket, list[int], ForkRequest] | None:
    client, _ = listener.accept()
    with suppress(OSError, ValueError), client.makefile("rb") as lines:  # the client may exit before sending
        return client, socket.recv_fds(client, 1, 3)[1], json.loads(lines.readline())
    return None


def _preload_modules(module: str) -> None:
    for name in (*PRELOADED_MODULES, module):
        with suppress(Exception):  # the job's import raises it again, into the job's log
            importlib.import_module(name)
    sys.modules.pop(module, None)  # the job runs it as __main__
    gc.freeze()  # otherwise garbage collection in a job triggers copy-on-write of every page


def main() -> None:
    has_succeeded = False

    @atexit.register  # first, so that it runs last
    def exit_immediately() -> None:
        """Skip interpreter finalization, whose copy-on-write faults cost as much as starting the job."""
        if has_succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    configure_process()
    sigint_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.argv, directory, variables = _serve_requests(socket.socket(fileno=int(sys.argv[1])))
    signal.signal(signal.SIGINT, sigint_handler)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(variables)
    configure_process()
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as system_exit:  # every step exits this way
        has_succeeded = not system_exit.code
        raise


if __name__ == "__main__":
    main()
