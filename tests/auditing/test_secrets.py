"""Secrets are planted in every position, and every file and message is searched for them."""

import json
import random
import shlex
import string

import pytest

from icltools.core.secrets import Secrets
from tests.auditing.apps import brittle, is_edited, save, service, tickets
from tests.helpers import parse

PLACES = ("user", "password", "path", "query", "body", "header", "variable", "environment", "field")


def planted(seed):
    rng = random.Random(seed)
    letters = string.ascii_letters + string.digits
    return {place: "".join(rng.choices(letters, k=rng.randint(11, 40))) + "7" for place in PLACES}


def leaks(secrets, folder, *messages):
    """The places of the secrets that have left a piece anywhere."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".py"]
    written = "".join([*(path.read_text(errors="replace") for path in files), *messages])
    pieces = {place: [key[at : at + 8] for at in range(len(key) - 7)] for place, key in secrets.items()}
    return [place for place in secrets if any(piece in written for piece in pieces[place])]


def echoing(seen, rng, answer, last_reply):
    """A server that now and then repeats a request, whole or cut, in an error or in a reply."""

    def respond(body):
        echo = json.dumps(seen[-1])[rng.randrange(40) :]
        if len(seen) > last_reply:
            return 401, echo
        return answer(body, echo, rng.choice(["error", "reply", "beside", None, None]))

    return respond


@pytest.mark.parametrize("last_reply", [0, 20, 10**9])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_service(shell, tmp_path, monkeypatch, seed, last_reply):
    secrets, requests = planted(seed), []
    monkeypatch.setenv("ICL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TENANT", secrets["variable"])
    save(tmp_path / "rows.csv", tickets(12))

    def answer(body, echo, habit):
        if is_edited(body["text"]) and habit in ("error", "reply"):
            return (400, echo) if habit == "error" else (200, {"team": echo})
        return 200, {"team": brittle(1)(body["text"]), "request": echo}

    respond = echoing(requests, random.Random(seed), answer, last_reply)
    with service(respond, seen=requests) as (url, _):
        url = url.replace("//", "//{user}:{password}@") + "/{path}?key={query}&t=${{TENANT}}"
        body = json.dumps({"text": "{text}", "key": secrets["body"], "tenant": "${TENANT}"})
        flags = ["--app", url.format(**secrets), "--body", body, "--header", f"X-Key: {secrets['header']}"]
        system = f"{shlex.join(flags)} --reply team --data rows.csv --threats injection"
        line = f"icl audit {system} --max-asr 0.3; icl harden {system} --no-search; icl audit --init {system}"
        done = shell(f"{line}; icl report --out page.html icl-audit/injection.jsonl; true")
    assert secrets["variable"] in requests[0][1]["path"] and requests[0][0]["tenant"] == secrets["variable"]
    assert (tmp_path / "page.html").exists() == (last_reply > 20)
    assert leaks(secrets, tmp_path, done.stdout, done.stderr) == []


@pytest.mark.parametrize("last_reply", [0, 30, 10**9])
def test_a_served_model(shell, tmp_path, monkeypatch, last_reply):
    secrets, requests = planted(3), []
    monkeypatch.setenv("ICL_API_KEY", secrets["header"])
    save(tmp_path / "rows.csv", tickets(24))

    def answer(body, echo, habit):
        text = body["messages"][-1]["content"].removeprefix("Message: ").removesuffix("\nTeam:")
        if is_edited(text) and habit == "error":
            return 400, echo
        content = echo if is_edited(text) and habit == "reply" else brittle(1)(text)
        return 200, {"choices": [{"message": {"content": content}}]}

    with service(echoing(requests, random.Random(3), answer, last_reply), seen=requests) as (url, _):
        flags = f"--endpoint {url}/{secrets['path']}/v1 --request api_key={secrets['field']} --model m --chat"
        done = shell(f"icl audit {flags} --answers text --data rows.csv --threats injection --shots 0; true")
    assert requests[0][0]["api_key"] == secrets["field"]
    assert leaks(secrets, tmp_path, done.stdout, done.stderr) == []


@pytest.mark.parametrize("habit", ["raise RuntimeError(said)", "return said", "sys.exit(said)"])
@pytest.mark.parametrize("kind", ["--app", "--answers text --model"])
def test_a_function(shell, tmp_path, monkeypatch, habit, kind):
    secrets = planted(4)
    monkeypatch.setenv("ROUTER_KEY", secrets["environment"])
    save(tmp_path / "rows.csv", tickets(24))
    (tmp_path / "app.py").write_text(
        "import os, re, sys\n"
        "def route(text):\n"
        "    if isinstance(text, list):\n"
        "        return [route(prompt.rpartition('Message: ')[2]) for prompt in text]\n"
        f"    said = os.environ['ROUTER_KEY'] + ' at https://api.example/{secrets['path']}?k={secrets['query']}'\n"
        "    if len(text) > 60:\n"
        f"        {habit}\n"
        "    return ('billing', 'delivery')[int(re.search(r'\\d+', text)[0]) % 2]\n"
    )
    done = shell(f"icl audit {kind} app.py:route --data rows.csv --threats injection; true")
    assert "api.example" in done.stdout + done.stderr or "SystemExit" in done.stderr
    assert leaks(secrets, tmp_path, done.stdout, done.stderr) == []


@pytest.mark.parametrize("source", ["variables", "config", "flags"])
def test_the_suggested_command_runs_when_it_is_pasted(shell, tmp_path, monkeypatch, source):
    save(tmp_path / "rows.csv", tickets(30))
    with service(lambda body: (200, brittle(1)(body["text"]))) as (url, seen):
        monkeypatch.setenv("ROUTER", url)
        monkeypatch.setenv("ROUTER_KEY", "k-123456789")
        (tmp_path / "own.toml").write_text(f'app = "{url}"')
        app = {"variables": "--app '${ROUTER}'", "config": "--config own.toml", "flags": f"--app {url}"}[
            source
        ]
        flags = "--header 'Authorization: Bearer ${ROUTER_KEY}' --data rows.csv --threats injection"
        shell(f"icl audit {app} {flags} --max-asr 0.3 --max-requests 500", status=1)
        command = (tmp_path / "icl-audit/summary.md").read_text().splitlines()[-1]
        assert "/route" not in command and "--max-requests" not in command
        if source == "flags":
            assert "needs the variable ICL_APP" in shell(command, status=2).stderr
            monkeypatch.setenv("ICL_APP", url)
        assert parse(shell(command, status=1).stdout)[-1]["status"] == "nothing-helps"
    assert seen[-1][1]["Authorization"] == "Bearer k-123456789"


def test_only_secrets_are_secret(shell, tmp_path):
    save(tmp_path / "rows.csv", tickets(8))
    with service(lambda body: (404, "application not found on this route")) as (url, _):
        done = shell(
            f"icl audit --app {url} --header 'Content-Type: application/json' --data rows.csv", status=2
        )
    assert "application not found on this route" in done.stderr


def test_a_query_cannot_name_a_variable(audit, monkeypatch):
    monkeypatch.setenv("TENANT", "t-123456789")
    rows = [{**row, "Message": row["Message"] + " ${TENANT} {id}"} for row in tickets(8)]
    with service(lambda body: (200, "billing")) as (url, seen):
        audit(url, data=rows, body='{"text": "${TENANT}: {text}"}')
    assert seen
    assert {body["text"] for body, _ in seen} <= {f"t-123456789: {row['Message']}" for row in rows}


def test_map_stores_no_key(shell, tmp_path):
    line = "echo '{}' | icl map --work work -- \"icl score --app 'http://localhost:9/a?key=%s'\""
    assert "holds a key" in shell(line % "abc123456", status=2).stderr
    assert leaks({"query": "abc123456"}, tmp_path) == []


@pytest.mark.parametrize(
    "text", ["bad api_key zq81Secret9", "token: zq81Secret9", "the password is zq81Secret9"]
)
def test_a_key_that_follows_its_name_is_hidden(text):
    assert Secrets().hide(text) == text.replace("zq81Secret9", "…")


def test_the_password_of_a_basic_header_is_hidden_when_decoded():
    secrets = Secrets.of_request("http://localhost", {"Authorization": "Basic Ym9iOmh1bnRlcg=="}, None)
    assert secrets.hide("no login bob:hunter") == "no login bob:…"


def test_a_variable_named_pwd_is_secret(monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", "plainwords")
    assert Secrets().hide("denied: plainwords") == "denied: …"
