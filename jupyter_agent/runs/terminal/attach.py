"""Joining a person's own terminal to a persistent one."""

import os
import select
import signal
import socket
import sys
import termios
import tty
from contextlib import suppress

from jupyter_agent.runs.terminal.persistent import Terminal, send

LEAVE_KEY = b"\x1d"  # Ctrl-]


def attach(terminal: Terminal) -> None:
    """Relay keys and screen until the person leaves or the shell ends."""
    keyboard = sys.stdin.fileno()
    before = termios.tcgetattr(keyboard)
    with terminal.connect({"attach": True}) as connection:

        def resize(*_: object) -> None:
            rows, columns = termios.tcgetwinsize(keyboard)
            if rows and columns:
                with suppress(OSError):
                    send(connection, {"size": [rows, columns]})

        handler = signal.signal(signal.SIGWINCH, resize)
        tty.setraw(keyboard, termios.TCSANOW)
        try:
            resize()
            with suppress(ConnectionError):
                _relay(keyboard, connection)
        finally:
            termios.tcsetattr(keyboard, termios.TCSADRAIN, before)
            signal.signal(signal.SIGWINCH, handler)


def _relay(keyboard: int, connection: socket.socket) -> None:
    while True:
        ready, _, _ = select.select([keyboard, connection.fileno()], [], [])
        if connection.fileno() in ready:
            if not (shown := connection.recv(65536)):
                return
            sys.stdout.buffer.write(shown)
            sys.stdout.buffer.flush()
        if keyboard in ready:
            keys, leave, _ = os.read(keyboard, 4096).partition(LEAVE_KEY)
            send(connection, {"keys": keys.decode("latin-1")})
            if leave or not keys:
                return
