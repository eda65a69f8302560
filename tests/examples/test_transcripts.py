import json
from pathlib import Path

import pytest

from examples.airline.transcripts import Unreadable, read

SAMPLE = Path(__file__).parents[2] / "examples" / "airline" / "sample.jsonl"
TEXT = SAMPLE.read_text(encoding="utf-8")
RECORDS = [json.loads(line) for line in TEXT.splitlines()]
CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "pay", "arguments": "{}"}}]}


@pytest.fixture
def read_back(tmp_path):
    def save_and_read(content):
        path = tmp_path / "runs.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path)

    return save_and_read


def test_each_call_gets_its_own_result_though_ids_repeat_and_results_are_out_of_order():
    rebooking, parallel = read(SAMPLE)

    bookings = [call.result for call in rebooking.calls.values() if call.tool == "book_reservation"]
    assert bookings == ['{"reservation_id": "R1"}', '{"reservation_id": "R2"}']
    assert [(call.tool, call.refused) for call in parallel.calls.values()] == [
        ("update_reservation_flights", True),
        ("update_reservation_baggages", False),
    ]


FORMS = {
    "byte order marks": "".join(f"\ufeff{line}\n" for line in TEXT.splitlines()),
    "UTF-16": TEXT.encode("utf-16"),
    "CRLF and blank lines": TEXT.replace("\n", "\r\n\r\n"),
    "an array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "a Markdown fence": f"```jsonl\n{TEXT}```\n",
    "roles in capitals": TEXT.replace('"assistant"', '"Assistant "'),
    "ids as text": TEXT.replace('"task_id": 1', '"task_id": "1"'),
    "tau-bench's field": TEXT.replace('"messages"', '"traj"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_ways_to_save_a_file_read_the_same(read_back, form):
    assert read_back(FORMS[form]) == read(SAMPLE)


def test_a_refusal_given_in_parts_is_still_a_refusal(read_back):
    result = {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "Error: no"}]}

    [transcript] = read_back(json.dumps([CALL, result]))

    assert transcript.calls[1].refused


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no conversation"),
        (TEXT + '{"messages": [', "line 3, column 15: not JSON"),
        (TEXT + "\n7", "line 4: a conversation needs `messages`"),
        (TEXT.encode("cp1252"), "save the file as UTF-8"),
        ("[" * 100_000, "nesting too deep"),
        ('[{"role": "robot"}]', "message 1 has the role 'robot'"),
        ('[{"role": "tool"}]', "message 1 is the result of no tool call"),
        ('[{"role": "assistant", "tool_calls": [{}]}]', "message 1 needs `tool_calls`"),
        ('[{"role": "assistant", "content": [{"type": "tool_use"}]}]', "another format"),
        (json.dumps([CALL]), "message 1 calls 'pay', but no result follows"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(read_back, content, cause):
    with pytest.raises(Unreadable, match=cause):
        read_back(content)
