"""Listens for the processes below `cktile run`, and gives each a thread."""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
import socket
import struct
import threading
import traceback

from cktile._programs import settings as names
from cktile._programs.ledger import Ledger
from cktile._programs.settings import Settings

_CREDENTIALS = struct.Struct("iII")


class Server:
    """Its socket has an abstract name, so it leaves no file however it ends.

    Anyone can see that name. Only a process of the same user that has the secret is served.
    """

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings, self._ledger = settings, ledger
        self._name = f"cktile-{secrets.token_hex(12)}"
        self._secret = secrets.token_hex(names.SECRET_BYTES // 2)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self._name}")
        self._listener.listen(socket.SOMAXCONN)
        self._clients: dict[threading.Thread, socket.socket] = {}
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.has_failed = False
        """Whether cktile itself went wrong, so that the run's verdict means nothing."""

    @property
    def environment(self) -> dict[str, str]:
        return {names.SOCKET_VARIABLE: self._name, names.SECRET_VARIABLE: self._secret}

    def start(self) -> None:
        self._acceptor.start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # That is how `close` ends it.
            while True:
                connection, _ = self._listener.accept()
                thread = threading.Thread(target=self._attend, args=(connection,), daemon=True)
                self._clients[thread] = connection
                thread.start()

    def _serve(self, connection: socket.socket) -> None:
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        process_id, user, _ = _CREDENTIALS.unpack(peer)
        if user != os.geteuid():
            return
        greeting = connection.recv(names.SECRET_BYTES + 1, socket.MSG_WAITALL)
        if not hmac.compare_digest(greeting[:-1], self._secret.encode()):
            return
        if greeting[-1:] == names.HIP_CLIENT:
            from cktile._programs.hip.runtime.serving import serve as serve_hip

            serve_hip(connection, process_id, self._settings, self._ledger)
        elif greeting[-1:] == names.PYTHON_CLIENT:
            from cktile._programs.remote import serve as serve_python

            serve_python(connection, self._settings, self._ledger)

    def _attend(self, connection: socket.socket) -> None:
        try:
            self._serve(connection)
        except ConnectionError:
            pass  # The process has ended, and its status says how.
        except Exception:
            self.has_failed = True
            self._ledger.note(f"cktile itself failed. Please report:\n{traceback.format_exc()}")
        finally:
            connection.close()
            del self._clients[threading.current_thread()]

    def close(self) -> None:
        """Processes that are still connected are cut off, once all that they sent is read."""
        self._listener.shutdown(socket.SHUT_RDWR)
        if self._acceptor.is_alive():
            self._acceptor.join()
        self._listener.close()
        for thread, connection in list(self._clients.items()):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
