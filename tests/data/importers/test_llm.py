import math
import re

import numpy as np
import pandas as pd
import pytest
from exports import log_of, noted, scores_of, written

import calibrateam as ct
from calibrateam import InputError


def step(token, top=None):
    top = top or {token: 1}
    entries = [{"token": text, "logprob": math.log(p), "bytes": list(text.encode())} for text, p in top.items()]
    return {"token": token, "logprob": math.log(top[token]), "top_logprobs": entries}


def completion(*steps):
    message = {"role": "assistant", "content": "".join(one["token"] for one in steps)}
    choice = {"index": 0, "message": message, "logprobs": {"content": list(steps)}, "finish_reason": "stop"}
    return {"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice]}


YES = step("Yes", {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.15})


NO = step("No", {"No": 0.9, "Yes": 0.1})


def message(*steps, **fields):
    return {"type": "message", "content": [{"type": "output_text", "logprobs": list(steps)}]} | fields


def gemini(one, result, chosen, top, logprob):
    listed = [{"token": each["token"], logprob: each["logprob"]} for each in one["top_logprobs"]]
    steps = {chosen: [listed[0], {"token": "\n"}], top: [{"candidates": listed}, {"candidates": [{"token": "\n"}]}]}
    return {"candidates": [{"content": {"parts": [{"text": "Yes\n"}]}, result: steps}]}


def reply(*parts):
    """A completion from steps, and from text of which the model was sure."""
    sure = (map(step, re.findall(r"\s*\w+|[^\w]+", part)) if isinstance(part, str) else [part] for part in parts)
    return completion(*(each for steps in sure for each in steps))


@pytest.mark.parametrize(
    "cell",
    [
        completion(YES, step(".")),
        completion(step('{"'), step("label"), step('":"'), YES, step('"}')),
        completion(step("Answer"), step(":"), step(" **"), YES),
        completion(YES, step(":"), step(" No"), step(" doubt")),
        reply("<think>No? No. Label: No</think>\n\n", YES),
        reply("<|channel|>analysis<|message|>No.<|end|><|channel|>final<|message|>", YES),
        reply('```json\n{"why": "No", "confidence": 1, "note": "it says \\"x\\": No", "ok": {"is": "', YES, '"}}```'),
        reply('{"english": "No", "label": ["', YES, '"]}'),
        reply("{'toxic': '", YES, "'}"),
        reply("Reasoning: No threat is made.\n**Toxic**: ", YES),
        reply("It is rude, so the answer is ", YES, "."),
        reply("The text is rude.\n\n", YES),
        reply("<reason>No</reason><toxic>", YES, "</toxic>"),
        reply(YES, " it is, and no mistake."),
        reply("<seed:think>Label: No</seed:think>", YES),
        reply("<|channel>thought\nNo\n<channel|>", YES),
        reply("No doubt is possible.\n\n", YES),
        reply("I would classify this as **", YES, "**."),
        {"content": "Yes", "response_metadata": {"logprobs": {"content": [YES]}}},
        YES | {"top_logprobs": [*YES["top_logprobs"], {"token": "x", "logprob": None}]},
        gemini(YES, "logprobs_result", "chosen_candidates", "top_candidates", "log_probability"),
        gemini(YES, "logprobsResult", "chosenCandidates", "topCandidates", "logProbability"),
        {"output": [message(NO, phase="commentary"), message(YES, phase="final_answer")]},
        completion(YES)["choices"][0]["logprobs"],
        YES["top_logprobs"],
        {"output": [{"type": "reasoning"}, {"content": [{"type": "output_text", "logprobs": [YES]}]}]},
        {"tokens": ["Yes"], "top_logprobs": [{x["token"]: x["logprob"] for x in YES["top_logprobs"]}]},
        {"tokens": ["Yes"], "token_logprobs": [math.log(0.6)], "top_logprobs": [{"No": math.log(0.2)}]},
    ],
)
def test_tokens_are_merged_into_classes_and_missing_mass_is_reported(cell):
    table = scores_of([cell], ["yes", "no"])
    assert table.frame.to_dicts() == [pytest.approx({"p_no": 0.25, "p_yes": 0.75})]
    assert "went to no class: 20.00% on average" in " ".join(table.notes)


def test_the_user_names_one_of_several_fields():
    cell = reply('{"english": "', NO, '", "result": {"toxic": "', YES, '"}}')
    assert "'english', 'result.toxic' each hold a class" in scores_of([cell], ["yes", "no"]).frame["why_unscored"][0]
    for question, expected in (("toxic", 0.75), ("result.toxic", 0.75), ("out.toxic", 0.75), ("English", 0.1)):
        assert scores_of([cell], ["yes", "no"], question).numbers("p_yes") == pytest.approx([expected])
    assert "in the field 'result.toxic'" in scores_of([cell], ["yes", "no"], "toxic").notes[0]
    assert "no field 'rude'" in scores_of([cell], ["yes", "no"], "rude").frame["why_unscored"][0]


def partial(text, **fields):
    return {"token": "".join(f"\\x{byte:x}" for byte in text), "bytes": list(text)} | fields


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step("1", {"1": 0.6, "-": 0.4})], {"-1": 0.4, "1": 0.6}),
        ([step("-", {"1": 0.4, "-": 0.6}), step("1")], {"-1": 0.6, "1": 0.4}),
        (
            ["Answer:", step(" ", {" ": 0.7, " -": 0.3}), step("1", {"1": 0.9, "0": 0.1})],
            {"-1": 0.3, "0": 0.07, "1": 0.63},
        ),
        ([step("1", {"1": 0.8, "2": 0.2}), step("0", {"0": 0.75, ".": 0.25})], {"1": 0.2, "10": 0.6, "2": 0.2}),
        ([step("Not", {"Not": 0.7, "Spam": 0.3}), " spam"], {"not spam": 0.7, "spam": 0.3}),
        ([step("Spam", {"Not": 0.3, "Spam": 0.7})], {"not_spam": 0.3, "spam": 0.7}),
        ([step("Spam", {"H": 0.3, "Spam": 0.7})], {"ham": 0.3, "spam": 0.7}),
        ([step("class"), step("_a", {"_a": 0.8, "_b": 0.2})], {"class_a": 0.8, "class_b": 0.2}),
        (
            [step("spam", {"spam": 0.5, "ham": 0.5}), step(" link", {" link": 0.8, "\n": 0.2})],
            {"ham": 0.5, "spam": 0.1, "spam link": 0.4},
        ),
        ([step("good", {"good": 0.8, "very": 0.2})], {"good": 0.8, "very good": 0.1, "very bad": 0.1}),
        ([step("**", {"**": 0.5, '"': 0.3, "b": 0.2}), step("a", {"a": 0.75, "b": 0.25})], {"a": 0.6, "b": 0.4}),
        ([step("Neg", {"Neg": 0.8, "Pos": 0.2})], {"negative": 0.8, "positive": 0.2}),
        (
            [
                partial(
                    "是".encode()[:2],
                    logprob=math.log(0.8),
                    top_logprobs=[partial("否".encode()[:2], logprob=math.log(0.2))],
                ),
                partial("是".encode()[2:], logprob=0, top_logprobs=[]),
            ],
            {"是": 0.8, "否": 0.2},
        ),
    ],
)
def test_a_class_that_spans_tokens_gets_its_probability_by_the_chain_rule(steps, expected):
    [row] = scores_of([reply(*steps)], list(expected)).frame.to_dicts()
    assert row == pytest.approx({f"p_{name}": share for name, share in expected.items()})


def test_an_unlisted_class_gets_no_more_than_it_can_have():
    cell = reply(step("Neg", {"Neg": 0.8, "Pos": 0.1, "The": 0.04}), "ative")
    table = scores_of([cell], ["negative", "neutral", "positive"])
    assert table.frame.row(0) == pytest.approx(np.array([0.8, 0.04, 0.1]) / 0.94)
    assert "a class is not among the listed tokens" in table.notes[-1]


def test_an_answer_without_alternatives_gives_a_confidence():
    reply = completion({"token": "no", "logprob": math.log(0.7), "top_logprobs": []})
    legacy = {"tokens": ["no"], "token_logprobs": [math.log(0.7)], "top_logprobs": None}
    ollama = {"done": True, "logprobs": [{"token": "no", "logprob": math.log(0.7)}, {"token": ".", "logprob": 0}]}
    assert scores_of([reply, legacy, ollama], ["yes", "no"]).frame.rows() == [("no", pytest.approx(0.7))] * 3


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("A close call, but I pick B.", "AB"),
        ("No doubt about it, I say yes.", ["no", "yes"]),
        ("1. It is short.\n2. It is calm.\nSo I give 0", "01"),
        ("This is not spam.", ["ham", "spam"]),
        ("This is spam only in form.", ["ham", "spam"]),
    ],
)
def test_a_class_that_only_opens_a_sentence_or_a_list_is_no_answer(text, classes):
    assert "not one of the classes" in scores_of([reply(text)], list(classes)).frame["why_unscored"][0]


def test_a_reply_as_python_prints_it_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"column 'out', row 1: .*model_dump_json"):
        scores_of(["ChatCompletion(id='c', choices=[Choice(logprobs=ChoiceLogprobs(content=[]))])"], "ab")


SPAM = reply(step("spam", {"spam": 0.8, "ham": 0.2}))
HAM = reply(step("ham", {"spam": 0.1, "ham": 0.9}))
REFUSAL = {"choices": [{"finish_reason": "stop", "message": {"content": None, "refusal": "No."}, "logprobs": None}]}


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        (REFUSAL, "refused"),
        ({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}, "refused"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "refused"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "refused"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "refused"),
        ({"error": {"message": "Rate limit reached"}}, "request failed"),
        (None, "no reply"),
        ("timeout", "'timeout', which is no reply"),
        (reply(step("Not", {"Not": 0.9, "Spam": 0.1}), " spam"), "'Not spam' is not one of the classes"),
        (reply('{"label": "unsure", "first_thought": "spam"}'), "unsure.* is not one of the classes"),
        (reply('{"label": ["spam", "ham"]}'), "not one of the classes"),
        *((reply(text), "not one of") for text in ("Spam-free", "spam or ham", "Spam: no", "Spam? Hardly", "Spammy")),
        (reply("Spam words abound but this is ham"), "not one of"),
        (reply("<think>spam"), "within its reasoning"),
        ({"output": [{"type": "reasoning"}, message(step("spam"), phase="commentary")]}, "before its final answer"),
        (reply({"token": "spam", "logprob": -9999.0, "top_logprobs": step("ham")["top_logprobs"]}), "-9999"),
        (reply(step("spam", {"Sorry": 0.99, "spam": 1e-3, "ham": 1e-7})), "under 20% of the probability"),
        ({"choices": [{"logprobs": None, "finish_reason": "stop"}]}, "Ask with logprobs=true"),
        ({"output": [message()]}, "include="),
        ([{"token": "spam", "logprob": 0.9}, {"token": "ham", "logprob": 0.1}], "natural logarithms"),
        ({"tokens": ["ham"], "token_logprobs": [-0.1], "top_logprobs": [{"spam": None}]}, "incomplete"),
    ],
)
def test_a_bad_reply_is_left_out_and_named(cell, reason):
    log = log_of(pd.DataFrame({"item": list("abc"), "out": [cell, SPAM, HAM], "truth": ["ham", "spam", "ham"]}))
    assert log.probs[:, 1] == pytest.approx([0.8, 0.1])
    assert re.search(rf"No scores for 1 item \('a'\), first in row 1 of the log, because .*{reason}", noted(log))


def test_a_log_is_refused_where_many_replies_name_no_class_but_not_for_refusals():
    truth = ["spam", "ham"] * 10
    with pytest.raises(InputError, match=r"row 15: 6 of 20 replies.*'Not spam' is not one of"):
        log_of(pd.DataFrame({"out": [SPAM] * 14 + [reply("Not spam")] * 6, "truth": truth}))
    assert len(log_of(pd.DataFrame({"out": [REFUSAL] * 12 + [SPAM] * 8, "truth": truth}))) == 8
    with pytest.raises(InputError, match=r"no item has scores.*refused"):
        log_of(pd.DataFrame({"out": [REFUSAL] * 20, "truth": truth}))
    with pytest.raises(InputError, match="two classes or more"):
        log_of(pd.DataFrame({"out": [SPAM]}))


def test_replies_with_a_label_for_each_row_are_refused_before_they_are_scored():
    with pytest.raises(InputError, match="5,000 different labels in 5,000 rows"):
        log_of(pd.DataFrame({"out": [SPAM] * 5000, "truth": range(5000)}))


def batch_line(item, body, status=200):
    return {"id": "r", "custom_id": item, "response": body and {"status_code": status, "body": body}, "error": None}


def test_batch_output_keeps_custom_ids_and_counts_failures_that_were_not_made_good(tmp_path):
    lines = [batch_line("a", None), batch_line("b", {"x": 1}, 429), batch_line("007", SPAM), batch_line("c", None)]
    path = written(tmp_path, [*lines, batch_line("c", HAM)], "output.jsonl")
    log = log_of([path, pd.DataFrame({"item": ["a", "007", "c"], "truth": ["ham", "spam", "ham"]})])
    assert (log.items.ids.to_list(), log.probs[:, 1].tolist()) == (["007", "c"], pytest.approx([0.8, 0.1]))
    assert re.search(r"2 items \('a', 'b'\), first in line 1 .* the request failed", noted(log))


def test_a_batch_may_come_with_its_file_of_errors(tmp_path):
    output = written(tmp_path, [batch_line("a", SPAM), batch_line("b", HAM)], "output.jsonl")
    errors = written(tmp_path, [batch_line("c", None)], "errors.jsonl")
    log = log_of([output, errors, pd.DataFrame({"item": list("abc"), "truth": ["spam", "ham", "ham"]})])
    assert log.probs[:, 1] == pytest.approx([0.8, 0.1])
    assert "('c'), first in line 1 of" in noted(log)


def test_replies_saved_one_a_line(tmp_path):
    lines = [SPAM | {"truth": "spam", "item": 1}, REFUSAL | {"item": 2}, HAM | {"truth": "ham", "item": 3}]
    assert log_of(written(tmp_path, lines, "replies.jsonl")).probs[:, 1] == pytest.approx([0.8, 0.1])


def test_an_estimate_leaves_out_bad_replies_and_keeps_its_chunks(tmp_path):
    parts = {"1": [REFUSAL] * 3 + [SPAM, HAM, SPAM, HAM, HAM], "2": [REFUSAL] * 4}
    for part, cells in parts.items():
        lines = [{"item": f"{part}-{n}", "out": cell, "truth": ["ham", "spam"][n % 2]} for n, cell in enumerate(cells)]
        written(tmp_path, lines, f"{part}.jsonl")
    estimate = ct.estimate(str(tmp_path / "*.jsonl"), chunk=4).to_dict()
    assert [chunk["n_items"] for chunk in estimate["chunks"]] == [1, 4]
    assert "the model refused" in " ".join(estimate["notes"])


@pytest.fixture(scope="module", params=["with other tokens", "without"])
def replied(request):
    """Simulated replies over three classes, and a policy that was planned on them."""
    rng, classes, rows = np.random.default_rng(0), ["eggs", "ham", "spam"], []
    for item in range(200):
        probs = 0.97 * rng.dirichlet([0.4] * 3) + 0.01
        answer = step(classes[probs.argmax()], dict(zip(classes, probs, strict=True)))
        answer |= {"top_logprobs": []} if request.param == "without" else {}
        truth = rng.choice(classes, p=probs)
        cell = reply('{"guess": "ham", "kind": "', answer, '"}')
        rows.append({"item": item, "out": cell, "truth": truth, "human": truth if rng.random() < 0.95 else "ham"})
    return rows, ct.plan(pd.DataFrame(rows), budget=0.05, columns={"question": "kind"}).policy


def test_an_item_with_a_bad_reply_goes_to_review(tmp_path, replied):
    rows, policy = replied
    bad = ["timeout", REFUSAL, reply('{"kind": "unsure"}')]
    items = [{"item": n, "out": cell} for n, cell in enumerate([*bad, *(row["out"] for row in rows)])]
    policy.apply_to_file(written(tmp_path, items, "items.jsonl"), tmp_path / "decided.csv", budget=3 / 203)
    for decided in (policy.apply(pd.DataFrame(items), budget=3 / 203), pd.read_csv(tmp_path / "decided.csv")):
        assert list(decided["action"]) == ["ask"] * 3 + ["auto"] * 200
    with pytest.raises(InputError, match=r"no item has scores.*refused"):
        ct.estimate(pd.DataFrame(items[1:2]), reference=pd.DataFrame(rows), columns={"question": "kind"})


def test_a_single_refusal_is_decided_by_a_person(replied):
    assert replied[1].decide({"item": "a", "out": REFUSAL})["action"] == "ask"
