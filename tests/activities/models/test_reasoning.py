import pytest

from sealflow.activities.model_messages import Part
from sealflow.activities.models.reasoning import with_thoughts_apart


@pytest.mark.parametrize(
    ("text", "thought", "answer"),
    [
        ("It is 4\n</think>\n\nFour", "It is 4", "Four"),
        ("It is 4</think>Four", "It is 4", "Four"),
        ('A guess is {"a": 1}. </think> {"a": 2}', 'A guess is {"a": 1}.', '{"a": 2}'),
        ("so four </think>\nFour", "so four", "Four"),
        ("</think>\nFour", "", "Four"),
        ("Hmm.</think>End a thought with </think> always.", "Hmm.", "End a thought with </think> always."),
        (" <thinking>It is 4</thinking>Four", "It is 4", "Four"),
        ("[THINK]It is 4[/THINK]Four", "It is 4", "Four"),
        ("◁think▷It is 4◁/think▷Four", "It is 4", "Four"),
    ],
)
def test_a_marked_thought_is_set_apart(text, thought, answer):
    expected = [Part("thinking", thought)] * bool(thought) + [Part("text", answer)]
    assert with_thoughts_apart([Part("text", text)]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The user wants a refund. Let me think about it.",
        "The model writes </think> when it is done.",
        "The closing tag is </think>",
        "Split at `</think>` and keep the rest.",
        "Like this:\n```\nthought\n</think>\nanswer\n```",
        "A reply such as <think>a</think>b has two parts.",
        '{"log": "done.</think>next"}',
        "<thinking> is a tag that is never closed here.",
    ],
)
def test_an_answer_that_only_speaks_of_thinking_is_kept_whole(text):
    assert with_thoughts_apart([Part("text", text)]) == [Part("text", text)]


def test_a_tag_is_part_of_the_answer_if_the_server_has_set_the_thought_apart():
    parts = [Part("thinking", "Hmm"), Part("text", "Write this.\n</think>\nThen answer.")]
    assert with_thoughts_apart(parts) == parts
