"""A file server on loopback that answers late. It is lean, as it shares the loader's CPUs."""

import os
import pathlib
import re
import socket
import threading
import time

_REQUEST = re.compile(rb"\w+ /(\S*) HTTP(?:.*Range: bytes=(\d+)-(\d+))?", re.S)


def _serve(connection: socket.socket, root: pathlib.Path, delay: float) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while request := _REQUEST.match(connection.recv(4096)):
        time.sleep(delay)
        if request[2] is None:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            continue
        file = os.open(f"{root}/{request[1].decode()}", os.O_RDONLY)
        size = os.fstat(file).st_size
        first, end = int(request[2]), min(int(request[3]) + 1, size)
        head = b"HTTP/1.1 206 OK\r\nContent-Range: bytes %d-%d/%d\r\nContent-Length: %d\r\n\r\n"
        connection.sendall(head % (first, end - 1, size, end - first), socket.MSG_MORE)
        while first < end:
            first += os.sendfile(connection.fileno(), file, first, end - first)
        os.close(file)


def start(root: pathlib.Path, delay: float) -> str:
    """Serves `root` from a child process, and gives its URL."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    os.environ["no_proxy"] = "127.0.0.1"
    if os.fork() == 0:
        while True:
            threading.Thread(target=_serve, args=(listener.accept()[0], root, delay)).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
