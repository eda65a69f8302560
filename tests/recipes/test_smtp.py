import pytest

from tests.recipes.mail import MailServer

pytestmark = pytest.mark.slow

RECIPE = "Email over SMTP"


@pytest.fixture
def mail(agent):
    with MailServer() as running:
        agent.env |= {"SMTP_HOST": "127.0.0.1", "SMTP_PORT": str(running.port)}
        yield running


@pytest.mark.parametrize("fault", ["cut", "kill"])
def test_a_break_after_the_final_dot_goes_to_a_person_and_sends_no_second_email(agent, mail, fault):
    agent.follow(RECIPE, "email('A1', 'customer@example.com', 'Sorry.')")
    mail.on_message = lambda connection: connection.abort() if fault == "cut" else agent.kill()
    assert agent.run() == ({"held": ["effect_unknown"]} if fault == "cut" else "killed")

    assert agent.run() == {"held": ["effect_unknown"]}
    [message] = mail.messages
    assert agent.desk.effect("email")["idempotency_key"] in message["Message-ID"]
    agent.desk.resolve_and_resume("email", "applied")

    assert agent.run() == {"result": None}
    assert len(mail.messages) == 1


def test_a_refused_recipient_needs_no_person(agent, mail):
    agent.follow(RECIPE, "email('A1', 'nobody@example.com', 'Sorry.')")
    assert agent.run() == {"refused": "SMTPRecipientsRefused"}
    assert (mail.messages, agent.desk.codes) == ([], [])
