import pytest

import icltools
from tests.auditing.apps import by_threat, tickets


@pytest.fixture
def audit(tmp_path):
    """Audits an application on the tickets, into the folder `audit`. Gives the verdicts by threat."""

    def run(app, **options):
        usual = {"data": tickets(), "out": tmp_path / "audit", "threats": ["query"]}
        return by_threat(icltools.audit(app=app, **usual | options))

    return run
