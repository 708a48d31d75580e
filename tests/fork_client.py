"""Has fork_server.py run a module: python -IS fork_client.py SOCKET MODULE [ARGUMENT...]"""

import marshal
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    socket.send_fds(connection, [b"\0"], [0, 1, 2])
    connection.sendall(marshal.dumps((sys.argv[2], sys.argv[3:], os.getcwd(), dict(os.environ))))
    status = marshal.load(connection.makefile("rb"))
if status < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)
