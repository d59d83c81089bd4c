"""The steps that the studies share. Each adds the rule for one file, and gives its path."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from studies.plan import Plan, checksum, line, stored
from studies.variables import Variables, task_file

SETUP = (Path(__file__).parent.parent / "icltools/data/records.py").read_text()
(METHODS_VERSION,) = re.findall(r"(?m)^METHODS_VERSION = .*", SETUP)
"""Read as text, since a study is planned before icl is installed."""


EMBEDDERS = ("sbert", "instructor", "dense")
WITH_SYNONYMS = ("textbugger", "textfooler", "advicl")


def short(name: str) -> str:
    """A task's or a model's name, without its folder."""
    return Path(name).name.removesuffix(".toml")


def option(flag: str, *values: object) -> list[object]:
    """The flag before each value that is not empty."""
    return [word for value in values if value != "" for word in (flag, value)]


def switch(flag: str, is_on: object) -> list[str]:
    """The flag if it is on, and else nothing."""
    return [flag] if is_on else []


class Heavy(NamedTuple):
    command: str
    source: str | None = None
    """The records that it is mapped over. Without any, it is one job."""


class Study:
    def __init__(self, variables: Variables) -> None:
        self.v, self.plan = variables, Plan()
        self.published: list[str] = []
        self.missing: set[str] = set()
        """The tables that the study needs, and that DATA lacks."""
        self.heavy: dict[str, Heavy] = {}
        """The steps that an executor gets, by their files."""

    def records(self, task: str, part: str, sample: str = "") -> str:
        """`part` is train or test. `icl split` calls the training part pool.jsonl."""
        if not self.v["DATA"] and "hub" not in task_file(task):
            raise SystemExit(f"make: the task {task} names no data set on the hub; give DATA")
        files = [
            Path(self.v["DATA"], short(task), f"{name}.jsonl")
            for name in (part, part.replace("train", "pool"))
        ]
        data = [str(next(filter(Path.exists, files), files[0]))] if self.v["DATA"] else []
        self.missing.update(path for path in data if not Path(path).exists())
        command = line(
            "icl",
            "build-pool",
            "--task",
            task,
            *(data or ["--hub", "--split", part]),
            *option("--sample", sample),
        )
        task_files = [task] if task.endswith(".toml") else []
        return self.quick(f"data/{short(task)} {part} {sample}", data + task_files, command)

    def retrieved(self, name: str, queries: str, pool: str, method: str, *options: object) -> str:
        command = line("icl", "retrieve", "--pool", pool, "--method", method, *options, queries)
        step = self.whole if method in EMBEDDERS else self.quick
        return step(f"retrieved/{name} {method}", [queries, pool], command)

    def filtered(self, name: str, records: str, *words: object) -> str:
        return self.quick(f"retrieved/{name}", [records], line("icl", *words, records))

    def defended(self, name: str, records: str, method: str, *options: object) -> str:
        if method == "perplexity":
            options = (*options, *option("--scorer", self.v["SCORER"]))
        step = self.whole if method == "perplexity" else self.quick
        command = line("icl", "defend", "--method", method, *options, records)
        return step(f"retrieved/{name} {method}", [records], command)

    def split(self, rows: str, test: str) -> tuple[str, str]:
        """The pool and the test set."""
        folder = self.stem("data/split", [rows], test)
        pool, queries = f"{folder}/pool.jsonl", f"{folder}/test.jsonl"
        command = line("icl", "split", "--test", test, "--out", folder, rows)
        hint = line("echo", f"make: N is the number of test records, now {test}; the other rows are the pool")
        self.plan.file(queries, [rows], f"{line('rm', '-f', pool, queries)} && {hint} >&2 && {command}")
        return self.plan.file(pool, [queries], line("touch", "-c", pool)), queries

    def scanned(self, name: str, records: str, model: str, reference: str, *options: object) -> str:
        words = [
            *option("--words", self.v["WORDS"]),
            *option("--reference-endpoint", self.v["REFERENCE_ENDPOINT"]),
        ]
        command = self.with_model(model, "scan-backdoor", "--reference", reference, *words, *options)
        inputs = [records, *filter(None, [self.v["WORDS"]]), *self.weights(model), *self.weights(reference)]
        return self.slow(f"scans/{name}", inputs, command, mapped=False)

    def attacked(
        self, name: str, records: str, recipe: str, model: str, *options: object, retrieval: str = "frozen"
    ) -> str:
        """Frozen retrieval is the papers' protocol. With no `retrieval`, it is the command's default."""
        synonyms = self.v.papers_file("SYNONYMS") if recipe in WITH_SYNONYMS else ""
        corpus = self.v.papers_file("IRRELEVANT") if recipe == "irrelevant" else ""
        words = ["attack", "--recipe", recipe, *option("--synonyms", synonyms), *options]
        words += option("--corpus", corpus)
        if retrieval and "--retrieval" not in options:
            words += ["--retrieval", retrieval]
        words += switch("--any-word", recipe == "bert-attack" and self.v["ANY_WORD"])
        words += self.v.words("ATTACK")
        return self.judged(f"attacked/{name} {recipe}", [records, synonyms, corpus], model, *words)

    def judged(self, name: str, inputs: Sequence[str], model: str, *words: object) -> str:
        return self.slow(name, [*filter(None, inputs), *self.weights(model)], self.with_model(model, *words))

    def with_model(self, model: str, *words: object) -> str:
        """A model that a study has trained is never the server's. A served one can't drop demos."""
        endpoint = "" if Path(model).parent == Path(self.v["OUT"], "models") else self.v["ENDPOINT"]
        kept = [word for word in words if not (endpoint and word == "--drop-demos")]
        command = line("icl", *kept, "--model", model, *option("--endpoint", endpoint))
        return f"{command} {self.v['SCORE']}".strip()

    def trained(self, name: str, inputs: Sequence[str], model: str, *words: object, last: str = "") -> str:
        """A model folder, with its log beside it as FOLDER.log."""
        parts = self.v["LAUNCH"], line("icl", *words, "--model", model), self.v["TRAIN"], last
        command, inputs = " ".join(filter(None, parts)), [*inputs, *self.weights(model)]
        folder = self.stem(f"models/{name}", inputs, command)
        log, command = f"{folder}.log", f"{command} --overwrite {line('--out', folder)}"
        self.plan.file(log, inputs, self.as_one_job(log, command, keeps_output=True))
        return folder

    def weights(self, model: str) -> list[str]:
        if Path(model).parent == Path(self.v["OUT"], "models"):
            return [f"{model}.log"]
        return sorted(
            str(path) for kind in ("safetensors", "bin", "json") for path in Path(model).glob(f"*.{kind}")
        )

    def quick(self, name: str, inputs: Sequence[str], command: str, suffix: str = "jsonl") -> str:
        path = f"{self.stem(name, inputs, command)}.{suffix}"
        return self.plan.file(path, inputs, _into(path, command))

    def whole(self, name: str, inputs: Sequence[str], command: str) -> str:
        """A heavy command that is not cut into chunks."""
        path = f"{self.stem(name, inputs, command)}.jsonl"
        return self.plan.file(path, inputs, self.as_one_job(path, command, keeps_output=True))

    def slow(self, name: str, inputs: Sequence[str], command: str, mapped: bool = True) -> str:
        """A resumable command that reads the first input, through `icl map` if EXECUTOR is set."""
        path, source = f"{self.stem(name, inputs, command)}.jsonl", line(inputs[0])
        alone = f"{command} --out {line(path)} < {source}"
        if not mapped:
            return self.plan.file(path, inputs, f"rm -f {line(path)} && {self.as_one_job(path, alone)}")
        self.heavy[path] = Heavy(command, inputs[0])
        if not self.v["EXECUTOR"]:
            return self.plan.file(path, inputs, f"rm -f {line(path)} && {alone}")
        mapping = _into(path, f"{self._map(path, command, '--jobs', self.v['JOBS'])} < {source}")
        return self.plan.file(path, inputs, f"{mapping} && rm -r {line(path + '.work')}")

    def as_one_job(self, path: str, command: str, keeps_output: bool = False) -> str:
        """The command that makes this file, through the executor if there is one."""
        self.heavy[path] = Heavy(command)
        job = self._map(path, command, "--once") if self.v["EXECUTOR"] else command
        job = _into(path, job) if keeps_output else job
        return f"{job} && rm -r {line(path + '.work')}" if self.v["EXECUTOR"] else job

    def _map(self, path: str, command: str, *options: str) -> str:
        start = line("icl", "map", "--executor", self.v["EXECUTOR"], *options)
        return f"{start} {self.v['MAP']} --work {line(path + '.work')} -- {line(command)}"

    def table(self, name: str, results: Iterable[str], *options: object) -> list[str]:
        """The figures of `icl asr`, as OUT/NAME.md. Gives the results again."""
        results = list(dict.fromkeys(results))
        self.markdown(name, results, line("icl", "asr", *options, "--format", "markdown", *results))
        return results

    def laid_out(self, name: str, layout: str, cells: Sequence[tuple[str, ...]]) -> None:
        """A table of studies/tables.py, as OUT/NAME.md and .tex. A cell is its names, and last its file."""
        listing = stored("cells", json.dumps(cells), "json")  # they are too many for a command line
        for suffix in ("tex", "md"):
            command = line("python", "-m", "studies.tables", layout, suffix, listing)
            path = self.quick(f"tables/{name}", [cell[-1] for cell in cells], command, suffix)
            self.publish(f"{name}.{suffix}", path)

    def markdown(self, name: str, inputs: Sequence[str], command: str) -> None:
        self.publish(f"{name}.md", self.quick(f"tables/{name}", inputs, command, "md"))

    def report(self, results: Sequence[str], name: str = "report", *options: str) -> None:
        page = self.stem(f"tables/{name}", results, line(*options)) + ".html"
        command = line("icl", "report", *options, "--out", page, *results)
        self.publish(f"{name}.html", self.plan.file(page, results, command))

    def publish(self, name: str, source: str) -> None:
        """A name that stays the same, for the file that today's variables give."""
        path, inside = Path(self.v["OUT"], name), os.path.relpath(source, self.v["OUT"])
        command = line("ln", "-sf", inside, path)
        if name.endswith(".md"):
            command += f" && cat {line(path)}"
        if name.endswith(".html"):
            command += f" && {line('echo', f'Open {path}')}"
        self.plan.link(
            str(path), source, command, stale=not path.is_symlink() or str(path.readlink()) != inside
        )
        self.published.append(str(path))

    def stem(self, name: str, inputs: Sequence[str], command: str) -> str:
        """It ends in a checksum of the command, its inputs and icl's rules, so that no stale file is used."""
        plain = re.sub(r"[^\w./-]+", "-", name.strip())
        return str(Path(self.v["OUT"], f"{plain}-{checksum(line(*inputs, command, METHODS_VERSION))}"))


def _into(path: str, command: str) -> str:
    return f"{command} > {line(path + '.tmp')} && {line('mv', path + '.tmp', path)}"
