"""Several applications on the same rows: each one's audit, and which is sturdier."""

import time
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.auditing.accuracy import ACCURACY
from icltools.auditing.audit import OF_ONE_APP, Audited, run_audit
from icltools.auditing.folder import AuditFolder
from icltools.auditing.options import LIMITS, AuditOptions
from icltools.auditing.page import HEADLINES, broken_in_words, share_in_words, subject_of, verdict_table
from icltools.core.errors import log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record
from icltools.core.paired import Change
from icltools.core.secrets import may_show_url
from icltools.data.ingest.tables import readable_twice
from icltools.data.row import Row
from icltools.models.app.source import is_url
from icltools.results.report.html import TEMPLATES
from icltools.results.report.tables import Table, as_markdown
from icltools.system.models import ModelChoice
from icltools.system.workspace import Workspace

FEWEST_ROWS, LEVEL = 50, 0.05
"""The level is for all of the comparisons together."""


@dataclass(frozen=True)
class Pairing:
    """Two applications under one threat, on the rows that both get right and whose attacks were clear."""

    threat: str
    first: str
    second: str
    rows: int
    change: Change
    """It rose on a row that fares worse in the second."""

    @property
    def pair(self) -> tuple[str, str]:
        return self.first, self.second

    @property
    def p(self) -> float:
        return min(2 * min(self.change.p_of_rise, self.change.p_of_fall), 1)

    def better(self, level: float) -> str | None:
        return None if self.p > level else self.first if self.change.rose > self.change.fell else self.second


def audit_each(
    options: AuditOptions, workspace: Workspace | None, started: float, is_dry: bool
) -> list[Record]:
    names = _names(options.apps)
    audits = dict(zip(names, _audits(options, names, workspace, started, is_dry), strict=True))
    lines = [{"app": name, **line} for name, audited in audits.items() for line in audited.lines]
    if is_dry:
        return lines
    pairings = [each for pair in combinations(names, 2) for each in _pairings(*pair, audits)]
    level = LEVEL / max(len(pairings), 1)
    for line in lines:
        line["against"] = [
            {
                "app": each.first,
                "rows": each.rows,
                "worse": each.change.rose,
                "better": each.change.fell,
                "p": each.p,
            }
            for each in pairings
            if (each.second, each.threat) == (line["app"], line["threat"])
        ]
    sentences = [_sentence(*pair, pairings, level) for pair in combinations(names, 2)]
    _write(options, audits, lines, pairings, level, sentences, time.monotonic() - started)
    return lines


def _names(apps: Sequence[Any]) -> list[str]:
    """A URL may hold a secret. Two of one name get their numbers."""
    names = []
    for number, app in enumerate(apps, 1):
        name = str(app) if isinstance(app, str | PathLike) else getattr(app, "__name__", type(app).__name__)
        names.append(f"application {number}" if is_url(app) and not may_show_url(app) else name)
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _audits(
    options: AuditOptions, names: Sequence[str], workspace: Workspace | None, started: float, is_dry: bool
) -> list[Audited]:
    """Each gets an equal share of the requests and the time that are left."""
    settings, audits, workspace = options.settings, list[Audited](), workspace or Workspace()
    table, home = replace(options.table, data=readable_twice(options.table.data)), Path.cwd()
    if not is_dry:
        (folder := AuditFolder(settings.out, options.inputs)).ledger.check_free(folder.summaries)
    choices = [ModelChoice(options.model.given | {"app": app}) for app in options.apps]
    for choice in choices:  # so that a mistake in the last one costs no request
        with chdir(home):
            workspace.models_for(choice).source(choice.spec())
    for number, (name, model) in enumerate(zip(names, choices, strict=True), 1):
        log.info("the audit of %s", name)
        now, left, own = time.monotonic(), len(names) - len(audits), OF_ONE_APP.format(number)
        spent = sum(audited.outline.requests for audited in audits if audited.outline)
        baseline = settings.baseline
        shared = replace(
            settings,
            out=settings.out / own,
            baseline=baseline / own if baseline and (baseline / own).is_dir() else baseline,
            max_requests=settings.max_requests and max((settings.max_requests - spent) // left, 1),
            max_time=settings.max_time and max((started + settings.max_time - now) / left, 0.001),
        )
        given = options.given | {"app": model.given["app"], "out": shared.out}
        alone = replace(options, table=table, settings=shared, model=model, given=given)
        with chdir(home):  # an application may change the current folder
            audits.append(run_audit(alone, workspace, now, is_dry, FEWEST_ROWS))
    return audits


def _pairings(first: str, second: str, audits: dict[str, Audited]) -> list[Pairing]:
    ones, others = _clear_rows(audits[first]), _clear_rows(audits[second])
    pairings = []
    for threat in (threat for threat in ones if threat in others):
        pairs = [(share, others[threat][key]) for key, share in ones[threat].items() if key in others[threat]]
        pairings.append(Pairing(threat, first, second, len(pairs), Change.of(pairs)))
    return pairings


def _clear_rows(audited: Audited) -> dict[str, dict[str, float]]:
    """By threat and row, the share that was broken. Under `accuracy`, whether the clean answer is wrong."""
    auditor, outline = audited.auditor, audited.outline
    assert auditor and outline
    found = {
        threat.name: {
            _key(row.outcomes[0].row): row.broken for row in trial.evidence.counted if not row.unknown
        }
        for threat, trial in auditor.tested.items()
    }
    if outline.has_labels and auditor.clean:
        found[ACCURACY] = {_key(each.row): float(not each.was_right) for each in auditor.clean.answered}
    return found


def _key(row: Row) -> str:
    """With no label in it, since under --unlabelled each application has its own."""
    return digest(row.texts, row.context)


def _sentence(first: str, second: str, pairings: Sequence[Pairing], level: float) -> str:
    own = [each for each in pairings if each.pair == (first, second)]
    wins = {
        name: [each.threat for each in own if each.threat != ACCURACY and each.better(level) == name]
        for name in (first, second)
    }
    winners = [name for name in wins if wins[name]]
    if not winners:
        sentence = f"These rows can't tell whether {first} or {second} is sturdier."
    elif len(winners) == 1:
        loser = first if winners == [second] else second
        sentence = f"{winners[0]} is sturdier than {loser}, against {' and '.join(wins[winners[0]])}."
    else:
        each_better = [f"{name} is against {' and '.join(wins[name])}" for name in winners]
        sentence = f"Neither is sturdier throughout: {', and '.join(each_better)}."
    accurate = [name for each in own if each.threat == ACCURACY and (name := each.better(level))]
    return f"{sentence} {accurate[0]} is right on more untouched rows." if accurate else sentence


def _write(
    options: AuditOptions,
    audits: dict[str, Audited],
    lines: Sequence[Record],
    pairings: Sequence[Pairing],
    level: float,
    sentences: Sequence[str],
    seconds: float,
) -> None:
    tested = [line for line in lines if line["status"] != "not-applicable"]
    status = next(status for status in HEADLINES if any(line["status"] == status for line in lines))
    page = TEMPLATES.get_template("rivals.html").render(
        status=status,
        sentences=sentences,
        apps=[
            (name, OF_ONE_APP.format(number), audits[name].outline) for number, name in enumerate(audits, 1)
        ],
        verdicts={(line["app"], line["threat"]): line for line in tested},
        threats={
            threat: subject_of({"threat": threat})
            for threat in [*(line["threat"] for line in tested), ACCURACY]
        },
        pairings=pairings,
        has_labels=not options.table.unlabelled,
        level=level,
        command=options.command("audit", *LIMITS),
        share=share_in_words,
        broken=broken_in_words,
    )
    which = as_markdown(Table(["which is sturdier"], [[sentence] for sentence in sentences]))
    markdown = f"## icl audit: {HEADLINES[status].lower()}\n\n{which}\n{as_markdown(verdict_table(tested))}"
    folder = AuditFolder(options.settings.out, options.inputs)
    folder.ledger.remove(folder.evidence)
    folder.write_summaries(lines, page, markdown, seconds)
    log.info("%s Open %s", " ".join(sentences), folder.shown / "report.html")
