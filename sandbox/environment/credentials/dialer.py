"""Makes the proxy's sockets inside the set-up container. This file runs there, on Python 3.7.

It hands over a socket that listens on the container's loopback. Then it connects to whatever it is
asked to, so that a request with no credential reaches only what the container itself could.
"""

import array
import socket
import sys
import threading

_TIMEOUT = 30


def _hand_over(channel: socket.socket, made: socket.socket) -> None:
    with made:
        rights = array.array("i", [made.fileno()])
        channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])


def _connect(destination: bytes, reply: socket.socket) -> None:
    host, port = destination.decode().split()
    with reply:
        try:
            _hand_over(reply, socket.create_connection((host, int(port)), _TIMEOUT))
        except (OSError, ValueError) as error:
            reply.send(str(error).encode())


def _main(path: str) -> None:
    host = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    host.connect(path)
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(512)
    _hand_over(host, listener)
    while True:
        destination, rights, _, _ = host.recvmsg(1024, socket.CMSG_SPACE(4))
        if not destination:
            return
        reply = socket.socket(fileno=array.array("i", rights[0][2])[0])
        threading.Thread(target=_connect, args=(destination, reply), daemon=True).start()


if __name__ == "__main__":
    _main(sys.argv[1])
