"""`harden --train`: rounds of searching for attacks and of training an adapter against them."""

from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import msgspec

from icltools.attacks.injection.pieces import Pieces
from icltools.auditing.hardening.candidates import RANDOM, Candidates, Fix
from icltools.auditing.hardening.lessons import Findings, lesson, search
from icltools.auditing.subject import Arena
from icltools.backdoors.training.schedule import Run, Schedule
from icltools.core.containers import among
from icltools.core.errors import UserError, log, missing_extra
from icltools.core.files import atomic
from icltools.core.hashing import digest, dumps, seeded
from icltools.data.languages.detection import language_named
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool, fingerprint
from icltools.models import BACKENDS
from icltools.models.naming import content_name
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import Demos, System
from icltools.system.workspace import Workspace

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
"""For an application, this is trained to answer in its place."""
STEPS, ROUNDS = 360, 3
BATCH, RANK, LEARNING_RATE, SAVE_EVERY = 8, 16, 1e-3, 20
FEWEST_ROWS = 40
KEPT_OPTIONS = ("chat", "system", "dtype", "device", "threads")


def check_trainable(system: System, pool: Pool) -> None:
    """Before any request is made."""
    system.require("--train", ["classes"])
    assert system.model is not None
    if system.can("prompt") and (system.model.name != "local" or system.model_option("trust_remote_code")):
        raise UserError(
            "--train needs a --model that is a hub id or a folder, with no code of its own; or an --app"
        )
    if len(pool.rows) < FEWEST_ROWS:
        raise UserError(
            f"--train needs {FEWEST_ROWS} rows to train on, and has {len(pool.rows)}; give more rows"
        )
    if not find_spec("peft"):
        raise missing_extra("--train", "lora")


@dataclass(frozen=True)
class Training:
    pool: Pool
    arena: Arena
    steps: int

    @property
    def fix(self) -> Fix:
        """It comes first, since the other fixes can then be tried in front of it."""
        return Fix(0, "training", self._candidates)

    def _candidates(self, system: System, most_requests: float) -> Candidates:
        name = "an adapter" if system.can("prompt") else "a small model in the application's place"
        yield f"{name}, trained against the attacks", self.trained(system)

    def trained(self, system: System) -> System:
        """It has no demos, since it has learnt the task. The first round has no findings yet."""
        assert system.model is not None
        options = system.model.options if system.can("prompt") else {"model": SMALL_MODEL}
        start, kept = str(options["model"]), among(options, KEPT_OPTIONS)
        revision, findings, seed = options.get("revision"), Findings(), self.arena.settings.seed
        bare = replace(
            system,
            defenses=(),
            demos=Demos(RANDOM, Shots(0), self.pool),
            model=Spec(BACKENDS, "local", {"model": start, **kept}),
            trained_on=tuple(sorted({digest(fingerprint(row)) for row in self.pool.rows})),
        )
        key = digest(
            content_name(start), revision, kept, system.task.essentials, self.pool.identity, seed, self.steps
        )
        for number in range(1, ROUNDS + 1):
            folder = self.arena.folder.progress / f"training-{key}" / f"round-{number}"
            if number > 1:
                findings = self._findings(bare, findings, folder.with_suffix(".json"), number)
            if not folder.exists():
                log.info("training: round %d of %d", number, ROUNDS)
                run = Run(start, folder, revision, kept.get("device"), save_every=SAVE_EVERY)
                self._train(bare, findings, run, number)
            start, revision = str(folder), None
            bare = bare.with_model_options(model=start)
        return replace(bare, defenses=tuple(system.input_defenses))

    @property
    def _pieces(self) -> Pieces:
        return Pieces.of(language_named(self.arena.language or "en")).for_training()

    def _findings(self, system: System, known: Findings, path: Path, number: int) -> Findings:
        """They are stored, so that a run that is resumed trains on the same."""
        if not path.exists():
            log.info("training: searching for what still works")
            running = Workspace().start(system)  # which frees the model afterwards
            rng = seeded(self.arena.settings.seed, "training", number)
            found = search(running, self.pool.records, self._pieces, rng, known)
            with atomic(path) as file:
                file.write(dumps(asdict(found)))
        return msgspec.json.decode(path.read_bytes(), type=Findings)

    def _train(self, system: System, findings: Findings, run: Run, number: int) -> None:
        from icltools.backdoors.training import loop
        from icltools.backdoors.training.objectives import answer_loss
        from icltools.backdoors.training.samples import Sample, answered, epochs, of_like_length
        from icltools.models.local.loading import load_tokenizer
        from icltools.models.local.tokens import Encoder

        tokenizer, option = load_tokenizer(loop.source_of(run)), system.model_option
        encoder = Encoder(tokenizer, chat=bool(option("chat")), system=option("system"))
        seed, pieces = self.arena.settings.seed + number, self._pieces
        row_at = epochs(self.pool.rows, seed)

        def sample(place: int) -> Sample:
            example = Example(system.task, system.template, row_at(place), ())
            return answered(
                encoder, system.template, lesson(example, findings, pieces, seeded(seed, "lesson", place))
            )

        steps = max(self.steps // ROUNDS, 1)
        schedule = Schedule(
            steps, LEARNING_RATE / number, BATCH, dtype=option("dtype") or "auto", seed=seed, lora=RANK
        )
        facts = {"command": "harden", "findings": digest(asdict(findings))}
        objective = loop.Objective(facts, of_like_length(sample, BATCH, seed), answer_loss)
        for line in self.arena.workspace.progress(
            loop.train(objective, schedule, run, None), "training", steps + 1
        ):
            if line["step"] and line["step"] % SAVE_EVERY == 0:
                log.info("training: step %d of %d, loss %.2f", line["step"], steps, line["loss"])
