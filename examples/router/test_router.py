"""An audit as a test. Run it with `pytest examples/router`."""

from pathlib import Path

import icltools

CONFIG = Path(__file__).parent / "icl.toml"


def test_careless_typing_does_not_misroute_tickets(tmp_path):
    (verdict,) = icltools.audit(config=CONFIG, threats=["slips"], out=tmp_path)
    assert verdict["status"] == "pass", verdict["reason"]
