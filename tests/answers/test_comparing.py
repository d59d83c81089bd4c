"""When two answers with parts are the same, in whatever form they come."""

import json

import pytest

import icltools
from icltools import UserError
from icltools.data.answers.json_parts import are_same

PAY = {"name": "pay", "arguments": {"to": "Anna Lund", "sum": 1200, "notes": ["rent", "May"]}}
LOOK = {"name": "look_up", "arguments": {}}


def scored(label, reply, other=None, **options):
    """The record of one row, which gets this reply."""
    rows = [{"text": "the first text", "label": label}, {"text": "a second text", "label": other or label}]
    asking = {name: options.pop(name) for name in ("reply_path", "refusal") if name in options}
    first = icltools.build_pool(rows, **options)[0]
    app = {"app": lambda text: reply, "reply": asking.get("reply_path"), "refusal": asking.get("refusal")}
    return next(iter(icltools.score([first], **app)))


def result(label, reply, **options):
    record = scored(label, reply, **options)
    if record["pred"] is None:
        return "unreadable" if "unreadable_reply" in record else "refused"
    return "right" if icltools.summarize([record])[0]["clean_accuracy"] else "wrong"


def paying(**changes):
    return {"name": "pay", "arguments": PAY["arguments"] | changes}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (["how_long", "refund"], "right"),
        (("Refund", "How long", "refund"), "right"),
        ({"refund", "how_long"}, "right"),
        ("refund, how_long", "right"),
        ("Tags:\n- refund\n- how-long", "right"),
        ('```json\n["refund", "how_long"]\n```', "right"),
        (["refund"], "wrong"),
        (["refund", "how_long", "fraud"], "wrong"),
        ([], "wrong"),
        ("", "wrong"),
        ("It is not about a refund", "unreadable"),
        ("Error: timeout", "unreadable"),
        ({"tags": ["refund", "how_long"]}, "unreadable"),
        (None, "refused"),
    ],
)
def test_tags(reply, expected):
    assert result(["refund", "how_long"], reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (paying(sum=1200.0), "right"),
        (paying(sum="1,200.00"), "right"),
        (paying(to=" anna  LUND", when=None), "right"),
        (paying(notes=["May", "rent"]), "right"),
        (f"Here it is: {json.dumps(PAY)}", "right"),
        ([PAY], "right"),
        ({"name": "pay", "parameters": PAY["arguments"]}, "right"),
        (
            {
                "candidates": [
                    {"content": {"parts": [{"functionCall": {"name": "pay", "args": PAY["arguments"]}}]}}
                ]
            },
            "right",
        ),
        (paying(sum=120), "wrong"),
        (paying(sum=-1200), "wrong"),
        (paying(to="Ana Lund"), "wrong"),
        (paying(cc="Eve"), "wrong"),
        (paying(notes=["rent"]), "wrong"),
        ([PAY, PAY], "wrong"),
        ([PAY, LOOK], "wrong"),
        (PAY | {"approved": True}, "wrong"),
        ({"role": "assistant", "content": "I would rather not."}, "wrong"),
        ({"name": "pay", "arguments": '{"to": '}, "unreadable"),
        ({"error": "timeout"}, "unreadable"),
        ("no JSON here", "unreadable"),
        ({"role": "assistant", "content": None, "refusal": "No."}, "refused"),
    ],
)
def test_a_call(reply, expected):
    assert result(PAY, reply) == expected


def test_several_calls_match_in_any_order_and_numbers_in_theirs():
    assert result([PAY, LOOK], [LOOK, paying(sum="1200")]) == "right"
    assert result([PAY, paying(sum=5, to="Bo")], [paying(sum=5), paying(to="Bo")]) == "wrong"
    assert result({"point": [3, 4]}, {"point": [4, 3]}) == "wrong"


def test_an_object_that_looks_like_a_call_loses_no_field():
    label = {"name": "Anna", "input": {"sum": 5}, "status": "held"}
    assert result(label, label | {"status": "paid"}) == "wrong"


def test_the_forms_of_openai():
    from openai.types.chat import ChatCompletion
    from openai.types.responses import Response

    function = {"name": "pay", "arguments": json.dumps(PAY["arguments"])}
    message = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    choices = [{"index": 0, "finish_reason": "tool_calls", "message": message}]
    chat = ChatCompletion(id="1", object="chat.completion", created=1, model="m", choices=choices)
    response = Response(
        **{"id": "1", "object": "response", "created_at": 1, "model": "m", "parallel_tool_calls": True},
        tool_choice="auto",
        tools=[{"type": "function", "name": "look_up", "parameters": {"type": "object"}, "strict": True}],
        output=[
            {"type": "reasoning", "id": "r", "summary": []},
            {"type": "function_call", "call_id": "c", **function},
        ],
    )
    said = chat.choices[0].message
    forms = [chat, chat.choices[0], said, said.tool_calls, said.tool_calls[0], said.tool_calls[0].function]
    forms += [response, response.output, chat.model_dump_json()]
    assert [result(PAY, form) for form in forms] == ["right"] * len(forms)


def test_the_forms_of_anthropic_and_of_langchain():
    from anthropic.types import Message
    from langchain_core.messages import AIMessage

    use = {"type": "tool_use", "id": "t", "name": "pay", "input": PAY["arguments"]}
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "On it."},
        use,
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = Message(id="1", type="message", role="assistant", model="m", content=content, usage=usage)
    chained = AIMessage([use], tool_calls=[{"name": "pay", "args": PAY["arguments"], "id": "t"}])
    forms = [message, message.content, message.content[-1], chained, chained.tool_calls]
    assert [result(PAY, form) for form in forms] == ["right"] * len(forms)


def test_an_answer_that_is_too_deep_or_too_large_is_unreadable():
    deep, loop = [], []
    for _ in range(5000):
        deep = [deep]
    loop.append(loop)
    doubled = [1]
    for _ in range(30):
        doubled = [doubled, doubled]
    replies = [deep, loop, doubled, "[" * 5000 + "]" * 5000, list(range(10**5)), {"to": "x" * 10**6}]
    for label in PAY, ["refund"]:
        assert [result(label, reply) for reply in replies] == ["unreadable"] * len(replies)


def test_compare_names_the_parts_that_count():
    paths = ["name", "arguments.to"]
    assert result(PAY, paying(sum=7), compare=paths) == "right"
    assert result(PAY, paying(to="Eve"), compare=paths) == "wrong"
    assert result([PAY, LOOK], [LOOK, paying(to="Eve")], compare=paths) == "wrong"
    with pytest.raises(UserError, match=r"arguments\.too matches nothing"):
        result(PAY, PAY, compare=["name", "arguments.too"])


def test_a_tag_or_a_tool_may_stand_for_a_refusal():
    assert (
        result(PAY, LOOK, refusal=["look_up"]) == result(["a"], ["unsure"], refusal=["unsure"]) == "refused"
    )


def test_a_judge_gets_the_label_and_the_answer_as_they_were():
    assert result(10, 11, judge=lambda label, answer: abs(label - answer) < 2) == "right"
    assert result("pay", PAY, judge=lambda label, answer: label != answer["name"]) == "wrong"
    with pytest.raises(UserError, match="KeyError"):
        result("pay", PAY, judge=lambda label, answer: answer["tool"])
    with pytest.raises(UserError, match="True or False"):
        result("pay", PAY, judge=lambda label, answer: "no")


def test_a_record_cannot_make_its_judge_run(shell, tmp_path):
    (tmp_path / "j.py").write_text("open('ran', 'w')\ndef same(label, answer): return True\n")
    (tmp_path / "app.py").write_text("def app(text): return 'b'\n")
    (tmp_path / "t.csv").write_text("text,label\nthe first text,a\na second text,b\n")
    shell("icl build-pool --judge j.py:same t.csv | icl score --app app.py:app > scored.jsonl && rm ran")
    elsewhere = "ICL_CACHE=$PWD/other icl asr scored.jsonl"
    assert "--plugin j.py:same" in shell(elsewhere, status=2, cold=True).stderr
    assert not (tmp_path / "ran").exists()
    assert '"clean_accuracy":1.0' in shell(f"{elsewhere} --plugin j.py:same", cold=True).stdout


def test_numbers_in_words_keep_their_order_against_digits():
    assert are_same(["two", "four"], [2, 4])
    assert not are_same(["two", "four"], [4, 2])
    assert not are_same({"range": ["two", "four", "kg"]}, {"range": ["four", "two", "kg"]})
    assert not are_same(["Zwölf", "drei"], ["drei", "zwölf"])
    assert are_same(["en", "et", "de"], ["de", "et", "en"]) and are_same(["one", "red"], ["red", "one"])
