from app import help_customer, refund


def test_a_refund_waits_for_its_sign_off(sealflow_app):
    run = sealflow_app.run(help_customer, {"message": "Order A-3 arrived broken"})
    assert run.status == "awaiting_approval" and not sealflow_app.calls_to(refund)

    run = sealflow_app.approve(run, user_id="ada")
    assert sealflow_app.verify(run).output == "Refunded 900 EUR for order A-3."


def test_an_unknown_order_is_not_refunded(sealflow_app):
    run = sealflow_app.run(help_customer, {"message": "Order A-9 arrived broken"})
    assert run.output == "I cannot find order A-9."
