from pathlib import Path
from urllib.parse import urlsplit

import pytest
from function import settle
from tools import LETTERS

CLAIM = "Claim 4711 by Ada (en), policy P-100: a pipe burst, and the repair cost 12000 EUR"


@pytest.fixture(params=[settle, Path(__file__).with_name("flow.yaml")], ids=["function", "drawn"])
def process(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def booked():
    return [line.split()[0] for line in Path("books.txt").read_text().splitlines()]


def confirm(app):
    app.api("POST", urlsplit(app.calls_to("pay")[-1].arguments["notify"]).path, {"settled": True})


def test_a_manager_decides_after_two_days_of_reminders(sealflow_app, process):
    run = sealflow_app.run(process, {"text": CLAIM})
    sealflow_app.advance(days=2)
    sealflow_app.approve(run, user_id="bo", groups=["managers"])
    confirm(sealflow_app)
    verified = sealflow_app.verify(run)
    assert verified.output == "We have paid 12000 EUR for claim 4711."
    assert len(verified.of("request_reminded")) == 10


def test_a_failed_check_books_nothing(sealflow_app, process):
    run = sealflow_app.run(process, {"text": CLAIM.replace("Ada", "Mallory")})
    assert "sanctions list" in run.error and not Path("books.txt").exists()


def test_a_payment_that_is_never_confirmed_is_undone(sealflow_app, process):
    run = sealflow_app.run(process, {"text": CLAIM.replace("12000", "80")})
    sealflow_app.advance(days=3)
    assert sealflow_app.verify(run).status == "failed"
    assert booked() == ["reserve", "pay", "recall", "release"]


def test_a_retry_after_a_failed_letter_neither_asks_nor_pays_again(sealflow_app, process, monkeypatch):
    run = sealflow_app.approve(sealflow_app.run(process, {"text": CLAIM.replace("(en)", "(fr)")}))
    confirm(sealflow_app)
    monkeypatch.setitem(LETTERS, "fr", "Nous avons payé {amount} EUR.")
    assert sealflow_app.verify(sealflow_app.retry(run)).output == "Nous avons payé 12000 EUR."
    assert booked() == ["reserve", "pay"]
