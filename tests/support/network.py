"""A company's network on loopback: a mirror, proxies and a certificate authority."""

import base64
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# Only the proxies know this name, and they take it for loopback.
BEHIND_THE_PROXY = "mirror.invalid"


@contextmanager
def _serving(server):
    server.daemon_threads = True
    server.handle_error = lambda *_: None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def _encrypt(server, certificates, asks_for_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "both.pem")
    if asks_for_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(certificates / "trusted" / "authority.crt")
    server.socket = context.wrap_socket(server.socket, server_side=True)


@contextmanager
def mirror(folder, login="", certificates=None, asks_for_certificate=False):
    """Serves a folder, and yields the port. Its pages list no hashes."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if (
                login
                and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}"
            ):
                return self.send_error(401)
            self.path = urlsplit(self.path).path
            return super().send_head()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(folder)))
    if certificates:
        _encrypt(server, certificates, asks_for_certificate)
    with _serving(server) as port:
        yield port


@contextmanager
def proxy(allowed_port=None, certificates=None):
    """Speaks HTTP and SOCKS 5, and leads to one port on loopback, whatever it is asked for."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            first = client.recv(1 << 16)
            if not allowed_port:
                return client.sendall(b"HTTP/1.0 403 Forbidden\r\n\r\n")
            with socket.create_connection(("127.0.0.1", allowed_port)) as server, suppress(OSError):
                if first.startswith(b"\5"):
                    client.sendall(b"\5\0")
                    client.recv(1 << 16)
                    client.sendall(b"\5\0\0\1" + bytes(6))
                elif first.startswith(b"CONNECT"):
                    client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                else:
                    server.sendall(first)
                while block := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                    (server if source is client else client).sendall(block)

    listener = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    if certificates:
        _encrypt(listener, certificates)
    with _serving(listener) as port:
        yield f"127.0.0.1:{port}"


def make_certificates(folder):
    """`trusted/authority.crt`, and in `both.pem` a key and its certificate for a server or a client."""
    (folder / "trusted").mkdir(parents=True)

    def issue(name, key, certificate, *more):
        new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
        command = ["openssl", "req", "-x509", *new_key, "-subj", f"/CN={name}", "-out", certificate, *more]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("authority", "authority.key", "trusted/authority.crt")
    issue("stranger", "stranger.key", "stranger.crt")
    names = f"subjectAltName=IP:127.0.0.1,DNS:{BEHIND_THE_PROXY}"
    signed = ("-CA", "trusted/authority.crt", "-CAkey", "authority.key")
    issue("mirror", "key", "crt", *signed, "-addext", names, "-addext", "basicConstraints=CA:FALSE")
    (folder / "both.pem").write_text((folder / "key").read_text() + (folder / "crt").read_text())
    return folder
