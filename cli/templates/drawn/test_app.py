from pathlib import Path

import app

FLOW = Path(app.__file__).with_name("flow.yaml")


def test_a_small_discount_needs_no_approval(sealflow_app):
    run = sealflow_app.run(FLOW, {"product": "lamp", "percent": 10})
    assert sealflow_app.verify(run).output == "Your price is 108.00 EUR."


def test_a_rejected_discount_is_not_quoted(sealflow_app):
    run = sealflow_app.run(FLOW, {"product": "lamp", "percent": 50})
    assert run.status == "awaiting_approval"

    assert sealflow_app.reject(run, user_id="ada").status == "failed"
    assert not sealflow_app.calls_to(app.write_quote)
