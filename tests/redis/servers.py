"""Real servers on loopback, with the module loaded."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import redis

SERVER = shutil.which(os.environ.get("REDIS_SERVER", "redis-server"))
CLI = str(Path(SERVER).with_name("redis-cli"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if condition():
                return
        except redis.ConnectionError:  # not listening yet, or loading
            pass
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def urls(count, host="a"):
    return [f"https://{host}.example/page/{i}" for i in range(count)]


class Server:
    """Call it with a command. `client` is python3-redis's own."""

    def __init__(self, folder, *arguments):
        folder.mkdir()
        self.folder, self.arguments, self.port = folder, arguments, free_port()
        self.client = redis.Redis("127.0.0.1", self.port)
        self.start()

    def start(self, *more):
        # With the default appendfsync, a slow disk delays writes to the AOF, and a kill loses them.
        self.process = subprocess.Popen(
            [SERVER, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--logfile",
             "log", "--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0",
             "--appendfsync", "no", *map(str, self.arguments), *more,
             "--loadmodule", os.environ["REDIS_MODULE"]],
            cwd=self.folder)
        wait_for(lambda: self.process.poll() is not None or self.client.ping())
        assert self.process.poll() is None, self.log

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def restart(self, *more):
        self.stop()
        self.start(*more)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def __call__(self, *words):
        # Going by the connection keeps the replies as the server gave them.
        connection = self.client.connection_pool.get_connection("")
        try:
            connection.send_command(*words)
            return connection.read_response()
        finally:
            self.client.connection_pool.release(connection)

    def raw(self, command, protocol=2):
        """The bytes of the reply, which is how RESP3 can be seen."""
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            link.sendall(f"HELLO {protocol}\r\nECHO cut\r\n{command}\r\nQUIT\r\n".encode())
            replies = link.makefile("rb").read().decode()
        return replies.partition("cut\r\n")[2].removesuffix("+OK\r\n").replace("\r\n", " ").strip()

    def fill(self, key, items):
        for start in range(0, len(items), 10000):
            assert set(self("EVB.MADD", key, *items[start:start + 10000])) <= {0, 1}

    def has_all(self, key, items):
        return self("EVB.MEXISTS", key, *items) == [1] * len(items)

    def chunks(self, key):
        found = [self("EVB.SCANDUMP", key, 0)]
        while found[-1][0]:
            found.append(self("EVB.SCANDUMP", key, found[-1][0]))
        return found[:-1]

    def file_of(self, key):
        return b"".join(data for _, data in self.chunks(key))

    def follow(self, primary):
        self("REPLICAOF", "127.0.0.1", primary.port)
        self.catch_up(primary)

    def catch_up(self, primary):
        def offset(server):
            return server.client.info("replication")["master_repl_offset"]

        wait_for(lambda: self.client.info("replication")["master_link_status"] == "up")
        # A write makes the primary start streaming without waiting for its timer.
        primary("PUBLISH", "wake", "up")
        wait_for(lambda: offset(self) == offset(primary))
