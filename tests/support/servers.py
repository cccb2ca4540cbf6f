"""PostgreSQL and Redis from the machine's binaries, on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PASSWORD = "s3cret-for-tests"


def postgres_bin():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else []
    found += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return found[0].parent if found else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    # This clock is one that freezegun leaves alone.
    end = time.clock_gettime(time.CLOCK_MONOTONIC) + seconds
    while not (result := condition()):
        if time.clock_gettime(time.CLOCK_MONOTONIC) > end:
            raise TimeoutError(f"{condition} did not hold within {seconds} s")
        time.sleep(0.02)
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def end(child):
    child.kill()
    child.wait()


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="envhealth-server-"))
        self.process = None
        self.identity = {}

    def start(self):
        if self.process is None:
            with (self.folder / "log").open("ab") as log:
                self.process = subprocess.Popen(
                    self.command(), cwd=self.folder, stdout=log, stderr=log, **self.identity
                )
            wait_until(self._is_up)

    def stop(self):
        if self.process is not None:
            self.thaw()
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.destroy()

    def destroy(self):
        self.stop()
        shutil.rmtree(self.folder)

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def _signal_all(self, number):
        self.process.send_signal(number)
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def _is_up(self):
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        try:
            self.ping()
        except Exception:
            return False
        return True


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, *options, auth="scram-sha-256"):
        super().__init__()
        self.options = options
        secret = self.folder / "password"
        secret.write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            user = pwd.getpwnam("nobody")
            self.identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.folder, secret):
                os.chown(path, user.pw_uid, user.pw_gid)
        initdb = [postgres_bin() / "initdb", "-N", "-Ddata", "-Uenvhealth", "-EUTF8", "--locale=C"]
        subprocess.run(
            [*initdb, f"--auth={auth}", f"--pwfile={secret}"],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **self.identity,
        )

    def command(self):
        listen = [f"-p{self.port}", "-h127.0.0.1", "--unix_socket_directories="]
        return [postgres_bin() / "postgres", "-Ddata", *listen, *self.options]

    def url(self, name="habitat", password=PASSWORD):
        return f"postgres://envhealth:{password}@127.0.0.1:{self.port}/{name}"

    def connect(self, name="habitat", password=PASSWORD):
        import psycopg

        writable = "-c default_transaction_read_only=off"
        return psycopg.connect(self.url(name, password), autocommit=True, options=writable)

    def sql(self, statement, name="postgres"):
        with self.connect(name) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def ping(self):
        self.sql("SELECT 1")

    def drop_connections(self):
        self.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'habitat'"
        )

    @contextmanager
    def read_only(self):
        self.sql("ALTER DATABASE habitat SET default_transaction_read_only = on")
        try:
            yield
        finally:
            self.sql("ALTER DATABASE habitat RESET default_transaction_read_only")
            self.drop_connections()

    @contextmanager
    def wrong_password(self):
        with self.connect("postgres") as connection:
            connection.execute("ALTER ROLE envhealth PASSWORD 'another'")
            try:
                yield
            finally:
                connection.execute(f"ALTER ROLE envhealth PASSWORD '{PASSWORD}'")

    @contextmanager
    def inbox_locked(self):
        with self.connect() as connection, connection.transaction():
            connection.execute("LOCK envhealth_notification IN ACCESS EXCLUSIVE MODE")
            yield


class Redis(Server):
    def __init__(self, *options):
        super().__init__()
        self.options = options

    def command(self):
        listen = ["--port", str(self.port), "--bind", "127.0.0.1", "--requirepass", PASSWORD]
        return ["redis-server", *listen, "--save", "", *self.options]

    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def connect(self):
        import redis

        return redis.Redis.from_url(self.url(), socket_timeout=30)

    def call(self, *command):
        with self.connect() as client:
            return client.execute_command(*command)

    def ping(self):
        self.call("PING")

    @contextmanager
    def out_of_memory(self):
        self.call("CONFIG SET", "maxmemory", 1)
        try:
            yield
        finally:
            self.call("CONFIG SET", "maxmemory", 0)

    @contextmanager
    def read_only(self):
        self.call("REPLICAOF", "127.0.0.1", free_port())
        try:
            yield
        finally:
            self.call("REPLICAOF", "NO", "ONE")

    @contextmanager
    def wrong_password(self):
        with self.connect() as client:
            client.config_set("requirepass", "another")
            try:
                yield
            finally:
                client.config_set("requirepass", PASSWORD)


class Sentinel(Redis):
    def __init__(self, primary):
        super().__init__()
        (self.folder / "sentinel.conf").write_text(
            f"sentinel monitor primary 127.0.0.1 {primary.port} 1\n"
            f"sentinel auth-pass primary {PASSWORD}\n"
        )

    def command(self):
        listen = ["--port", str(self.port), "--bind", "127.0.0.1"]
        return ["redis-server", "sentinel.conf", "--sentinel", *listen]

    def url(self):
        return f"redis://127.0.0.1:{self.port}"


@contextmanager
def silent_port():
    """A port that takes connections and never answers, as a hung server's does."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
