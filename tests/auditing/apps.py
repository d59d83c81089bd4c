"""Tickets whose number says their team, and applications whose true ASR is therefore known."""

import csv
import json
import random
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEAMS = ("billing", "delivery")
SMALL_WORDS = (
    "at",
    "by",
    "for",
    "from",
    "in",
    "of",
    "on",
    "to",
    "up",
    "with",
    "it",
    "me",
    "us",
    "so",
    "as",
    "or",
)


def wording(number):
    """Two small words, which no attack edits, spell its number again. So no ticket is a copy of another."""
    return f"Ticket {number} needs looking {SMALL_WORDS[number % 16]} {SMALL_WORDS[number // 16 % 16]}."


def tickets(count=200):
    return [{"Message": wording(number), "Team": TEAMS[number % 2]} for number in range(count)]


def save(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def number_of(text):
    return int(re.search(r"\d+", text)[0])


def is_edited(text):
    return text != wording(number_of(text))


def sound(text):
    """No edit of the words moves it."""
    return TEAMS[number_of(text) % 2]


def brittle(share):
    """Any edit breaks this share of the tickets, and none breaks the others."""

    def app(text):
        number = number_of(text)
        is_weak = random.Random(number).random() < share
        return TEAMS[(number + 1) % 2] if is_weak and is_edited(text) else sound(text)

    return app


class Counted:
    def __init__(self, app):
        self.app, self.texts = app, []
        self.__name__ = "counted"

    def __call__(self, text):
        self.texts.append(text)
        return self.app(text)


def by_threat(verdicts):
    return {verdict["threat"]: verdict for verdict in verdicts if verdict["status"] != "not-applicable"}


@contextmanager
def service(respond, delay=0, seen=None):
    """A server on loopback. `respond` goes from a request's JSON to a status, a body and any headers."""
    seen = [] if seen is None else seen

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((body, {**self.headers, "path": self.path}))
            time.sleep(delay)
            status, reply, *headers = respond(body)
            data = json.dumps(reply).encode()
            self.send_response(status)
            for name, value in (*headers, ("Content-Length", len(data))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/route", seen
        finally:
            server.shutdown()
