"""DARD's attacks on a pool's own rows, and the variants that they give."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from icltools.attacks.attacker import Attacker
from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Goal, apply
from icltools.core.errors import UserError, located, log
from icltools.core.files import sole_writer
from icltools.core.jsonl import Reader, Record, place_of, until_a_stop, write
from icltools.core.scheduler import Steps
from icltools.data.records import last_stage, seed_for, setup_of
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.system.defenses import dard
from icltools.system.job import Job, job
from icltools.system.resume import Finish, carry_on, keeping_replies, partial_of
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import Demos, System
from icltools.system.workspace import RecordedSystems, Workspace


class Augmentation:
    """Attacks a pool's rows, and puts each success into the pool as a variant of its row.

    With `queries`, only the rows that those retrieve are attacked. `counts` says what was added.
    """

    def __init__(
        self,
        records: Iterable[Mapping[str, Any]],
        attackers: Sequence[Attacker],
        systems: RecordedSystems,
        partners: Pool | None = None,
        queries: Iterable[Mapping[str, Any]] | None = None,
        keep_going: bool = False,
    ) -> None:
        self.records, self.attackers, self.keep_going = list(records), attackers, keep_going
        self.systems = systems
        self.pool = Pool.of(self.records)
        self.partners = partners or self.pool
        if self.partners.task.essentials != self.pool.task.essentials:
            raise UserError(f"--pool is of another task than the input; give a pool of {self.pool.task.name}")
        self.rows = [self.pool.task.row(record) for record in self.records]
        # Under `icl map` the input is a chunk of the partners' pool, and the queries retrieve from the whole.
        is_part = {row.text for row in self.rows} <= {row.text for row in self.partners.rows}
        whole = self.partners if is_part else self.pool
        only = None if queries is None else retrieved_texts(queries, whole)

        def wanted(row: Row) -> bool:
            return not row.source_id and (only is None or row.text in only)

        self.chosen = {row.id for row in self.rows if wanted(row)}
        if not any(map(wanted, whole.rows)):
            raise UserError(
                "no row of the input is to be attacked; check that --for was retrieved from this pool"
            )
        self.counts: Counter[str] = Counter()

    def jobs(self) -> Iterator[Job]:
        for record, row in zip(self.records, self.rows, strict=True):
            if row.id in self.chosen:
                yield from (self._job(attacker, record, row) for attacker in self.attackers)

    def merged(self, attacked: Iterable[Record]) -> Iterator[Record]:
        """Each row, then its variants."""
        attacked, known = iter(attacked), {row.id for row in self.rows}
        for record, row in zip(self.records, self.rows, strict=True):
            yield {"id": row.id, **record}
            results = list(islice(attacked, len(self.attackers))) if row.id in self.chosen else []
            self.counts.update(
                "errors" if "error" in result else result["attack"]["status"] for result in results
            )
            for variant in dard.variants(record, row, results):
                if variant["id"] not in known:
                    self.counts[last_stage(variant, "augment-dard")["recipe"]] += 1
                    yield variant

    def save(self, finish: Finish, out: Path) -> None:
        """The attacks stay beside `out`, since a rerun needs to know which of them failed."""
        attacks, unfinished = out.with_name(out.name + ".attacks"), partial_of(out)
        with sole_writer(out), keeping_replies(self.systems.models, out):
            if out.exists() and not (attacks.exists() or unfinished.exists()):
                raise UserError(f"{out} exists, and {attacks.name} is not beside it; give another --out")
            carry_on(self.jobs(), finish, unfinished, attacks, self.systems)
            write(self.merged(Reader(attacks)), out)

    def log_counts(self) -> None:
        counts, names = self.counts, dict.fromkeys(each.recipe.name for each in self.attackers)
        log.info(
            "added %d variants to %d rows (%s); "
            "of %d attacks, %d failed, %d met a row already wrong, %d were errors",
            sum(counts[name] for name in names),
            len(self.rows),
            ", ".join(f"{name} {counts[name]}" for name in names),
            len(self.chosen) * len(self.attackers),
            *(counts[status] for status in ("failed", "skipped", "errors")),
        )

    def _job(self, attacker: Attacker, record: Mapping[str, Any], row: Row) -> Job:
        seed = seed_for(record, attacker.aim.seed)
        built, options = attacker.build(seed)
        if built.edits_demos or built.edits_pool:
            raise UserError(f"{attacker.recipe.name} does not edit the query, so it makes no variants")
        # The default partners are left out of the key, so that a longer input carries a run on.
        key = self.pool.task.label_key
        identity = (
            row.to_json(),
            self.pool.task.definition,
            self.partners is self.pool or self.partners.identity,
        )
        demos = [] if built.blind else [dard.partner(row, self.partners, seed).to_json(key)]
        setup = {**setup_of(record), "stages": [{"stage": "partner", "seed": seed}]}
        query = {**row.to_json(key), "task": self.pool.task.name, "demos": demos, "setup": setup}
        if built.blind:
            return job(
                query, attacker.stage(options), {}, partial(_blindly, built, seed), self.keep_going, identity
            )
        return attacker.job(self.systems(query), query, self.keep_going, identity)


def _blindly(built: Attack, seed: int, record: Record) -> Steps[Record]:
    """A baseline's variant counts whatever a model would make of it, so none is asked."""
    yield from ()
    assert built.blind is not None
    example = Example.of(record)
    edits = built.blind(Attempt(example, Goal(example.query.label), lambda _: [], seed))
    return {**record, **apply(example, edits).query.fields, "attack": {"status": "success", "clean": {}}}


def retrieved_texts(queries: Iterable[Mapping[str, Any]], pool: Pool) -> set[str]:
    """The texts of the queries' demos. A query that has none gets those of `icl retrieve`'s defaults."""
    usual = Demos(Spec(METHODS, "bm25"), Shots.of(None, None), pool)
    bm25 = cache(lambda: Workspace().start(System(pool.task, demos=usual)).retriever)
    texts = set()
    for query in until_a_stop(queries):
        with located(place_of(query)):
            row = pool.task.row(query)
            demos = pool.task.demos(query) if "demos" in query else bm25()([(row, row)])[0]
            texts |= {demo.text for demo in demos}
    return texts
