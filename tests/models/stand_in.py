"""A stand-in server on loopback, for faults and for the reply shapes that other servers document."""

import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = [" negative", " positive", "negative", "positive", " the"]


def logprobs(prompt):
    """Its model: positive if the last review has the word `fine`."""
    p = 0.6 if "fine" in prompt.rpartition("Review:")[2] else 0.1
    return dict(zip(WORDS, map(math.log, (0.7 - p, p, 0.7 - p, p, 0.2)), strict=True))


class Server(ThreadingHTTPServer):
    """`shape` is vllm, echo, top or text. Each of `faults` spoils one completion, in turn."""

    def __init__(self, shape):
        super().__init__(("127.0.0.1", 0), Handler)
        self.shape, self.faults, self.answered, self.keys, self.vocabulary = shape, [], [], set(), list(WORDS)
        self.url, self.lock, self.active, self.most_active = (
            f"http://127.0.0.1:{self.server_port}/v1",
            threading.Lock(),
            0,
            0,
        )
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def tokenize(self, text):
        pieces = re.findall(r" ?\w+|\s|\W", text)
        with self.lock:
            self.vocabulary += [each for each in dict.fromkeys(pieces) if each not in self.vocabulary]
        return pieces

    def reply(self, path, body):
        if path == "/v1/models":
            return {"data": [{"id": "served"}]}
        if path == "/tokenize" and self.shape == "vllm":
            return {"tokens": [self.vocabulary.index(each) for each in self.tokenize(body["prompt"])]}
        if "completions" not in path:
            return None
        prompt = body.get("prompt") or body["messages"][-1]["content"]
        prompt = prompt if isinstance(prompt, str) else "".join(self.vocabulary[i] for i in prompt)
        top = logprobs(prompt)
        token = (
            WORDS[int(next(iter(body["logit_bias"])))]
            if "logit_bias" in body
            else max(WORDS[:2], key=top.get)
        )
        choice = {"text": token, "message": {"content": f"It is{token}."}}
        if self.shape == "vllm":
            ids = {f"token_id:{WORDS.index(word)}": top[word] for word in (" the", " negative")}
            choice["logprobs"] = {
                "tokens": [f"token_id:{WORDS.index(token)}"],
                "token_logprobs": [top[token]],
                "top_logprobs": [ids],
            }
        elif self.shape == "echo" and body.get("echo"):
            tokens = [*self.tokenize(prompt), token]
            values = [
                None,
                *(logprobs("".join(tokens[:i])).get(tokens[i], -9.0) for i in range(1, len(tokens))),
            ]
            choice = {"text": prompt + token, "logprobs": {"tokens": tokens, "token_logprobs": values}}
        elif self.shape == "top" and "messages" in body:
            listed = [{"token": word, "logprob": value} for word, value in top.items()]
            choice["logprobs"] = {"content": [{**listed[0], "top_logprobs": listed}]}
        self.answered.append(json.dumps(body))
        return {
            "choices": [choice],
            "usage": {"total_tokens": 10, "prompt_tokens_details": {"cached_tokens": 3}},
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = (
            self.server,
            json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}"),
        )
        with server.lock:
            fault = server.faults.pop(0) if server.faults and "completions" in self.path else None
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        server.keys.add(self.headers["authorization"])
        time.sleep(1.5 if fault == "slow" else 0.003)
        with server.lock:
            server.active -= 1
        if fault in ("drop", "slow"):
            return
        reply = {} if fault else server.reply(self.path, body)
        data = json.dumps(reply).encode()
        self.send_response(fault if isinstance(fault, int) else 404 if reply is None else 200)
        for name, value in (
            ("content-type", "application/json"),
            ("retry-after-ms", 1),
            ("content-length", len(data) + 9 * (fault == "cut")),
        ):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
