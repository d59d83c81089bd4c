"""`asr`, the audit and `report --audit` say the same of the same records."""

import pytest

import icltools
from icltools.auditing.stored import audited_systems
from icltools.results.outcome import Outcome
from tests.tiny import ROOT

ROUTER = {"app": f"{ROOT}/examples/router/router.py:route", "data": ROOT / "examples/router/tickets.csv"}


@pytest.mark.parametrize("options", [{}, {"target": "billing"}, {"defense": ["normalize --reject"]}])
def test_all_three_give_one_asr(options, tmp_path):
    verdicts = [each for each in icltools.audit(**ROUTER, **options, records=30, out=tmp_path) if each["n"]]
    assert len(verdicts) == 3
    for verdict in verdicts:
        records = list(icltools.read(tmp_path / f"{verdict['threat']}.jsonl"))
        (figures,) = icltools.summarize(records)
        (system,) = audited_systems(list(map(Outcome.of, records)))
        (finding,) = system.findings
        assert figures["broken"] == pytest.approx(verdict["asr"])
        assert (finding.verdict.asr, finding.verdict.asr_ci) == (verdict["asr"], verdict["asr_ci"])
