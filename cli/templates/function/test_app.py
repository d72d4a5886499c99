import pytest
from app import pay, refund
from services import BOOKS


@pytest.fixture(autouse=True)
def empty_books(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_large_refund_waits_for_an_approval(sealflow_app):
    run = sealflow_app.run(refund, {"order": "A-3"})
    assert run.status == "awaiting_approval" and not BOOKS.exists()

    run = sealflow_app.approve(run, user_id="ada")
    assert sealflow_app.verify(run).output == "We have refunded 900 EUR for order A-3."


def test_a_crash_just_after_the_payment_does_not_pay_twice(sealflow_app):
    sealflow_app.crash(after=pay)
    run = sealflow_app.run(refund, {"order": "A-1"})

    assert run.status == "completed"
    assert BOOKS.read_text().count("paid") == 1
