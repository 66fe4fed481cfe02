"""Writes the files beside this one, by exporting small projects from a running Label Studio (these: 1.23.2).

    python export.py http://127.0.0.1:8080 LEGACY_TOKEN

The notes, scores and votes are made up.
"""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

KIND = '<Choices name="kind" toName="text"><Choice value="ham"/><Choice value="spam"/></Choices>'
OTHERS = """
<Taxonomy name="topic" toName="text">
  <Choice value="money"><Choice value="loan"/></Choice><Choice value="pets"/>
</Taxonomy>
<Labels name="span" toName="text"><Label value="word"/></Labels>
<Choices name="tone" toName="text" perRegion="true"><Choice value="rude"/><Choice value="kind"/></Choices>
<TextArea name="remark" toName="text"/>"""


def call(path, body=None):
    url, token = sys.argv[1:]
    headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
    with urlopen(Request(f"{url}/api/{path}", body and json.dumps(body).encode(), headers)) as reply:
        return reply.read()


def post(path, **body):
    return json.loads(call(path, body))


def result(name, tag, value, **more):
    return {"from_name": name, "to_name": "text", "type": tag, "value": value, **more}


def kind(choice, **more):
    return [result("kind", "choices", {"choices": [choice]}, **more)]


def project(controls, tasks):
    number = post("projects/", title="Notes", label_config=f'<View><Text name="text" value="$text"/>{controls}</View>')[
        "id"
    ]
    return number, json.loads(call(f"projects/{number}/import?return_task_ids=true", tasks))["task_ids"]


def note(item, choice, truth, score=None, version="v1", **more):
    prediction = {"model_version": version, "result": kind(choice)} | ({} if score is None else {"score": score})
    return {"data": {"text": f"note {item}", "item": item, "truth": truth}, "predictions": [prediction], **more}


def annotate(task, results, **more):
    post(f"tasks/{task}/annotations/", result=results, lead_time=2.5, **more)


def prediction_of(task):
    return json.loads(call(f"tasks/{task}/"))["predictions"][0]["id"]


def save(number, name, *forms):
    for form in forms:
        if form == "snapshot":
            options = {"predictions": {"only_id": False}, "annotations__completed_by": {"only_id": False}}
            snapshot = post(f"projects/{number}/exports/", serialization_options=options)["id"]
            text = call(f"projects/{number}/exports/{snapshot}/download?exportType=JSON")
        else:
            text = call(f"projects/{number}/export?exportType={form}&download_all_tasks=true")
        ending = {"JSON": ".json", "JSON_MIN": "-min.json", "CSV": ".csv", "snapshot": "-snapshot.json"}[form]
        Path(__file__).with_name(name + ending).write_bytes(text)


def main():
    notes = [note("a", "ham", "ham", 0.9), note("b", "ham", "spam", 0.6), note("c", "spam", "spam", 0.8)]

    number, (a, b, c) = project(KIND, notes)
    for task, choice in ((a, "ham"), (a, "spam"), (b, "spam")):
        annotate(task, kind(choice, origin="manual"))
    annotate(b, [], was_cancelled=True)
    save(number, "blind", "JSON", "JSON_MIN", "CSV", "snapshot")

    number, (a, b, c) = project(KIND, notes)
    annotate(a, kind("ham", origin="prediction"), parent_prediction=prediction_of(a))
    annotate(b, kind("spam", origin="prediction-changed"), parent_prediction=prediction_of(b))
    post(f"dm/actions?id=predictions_to_annotations&project={number}", selectedItems={"all": False, "included": [c]})
    save(number, "prefilled", "JSON")

    imported = [
        note("a", "ham", "ham", annotations=[{"result": kind("spam")}]),
        note("b", "spam", "spam", version="v2"),
    ]
    save(project(KIND, imported)[0], "imported", "snapshot")

    number, (a, b, c) = project(KIND + OTHERS, notes)
    for task, choice, topic in ((a, "ham", ["pets"]), (b, "spam", ["money", "loan"])):
        span = {"start": 0, "end": 4, "text": "note"}
        others = [
            result("topic", "taxonomy", {"taxonomy": [topic]}),
            result("span", "labels", span | {"labels": ["word"]}, id="r"),
            result("tone", "choices", span | {"choices": ["rude"]}, id="r"),
            result("remark", "textarea", {"text": [f"seen {task}"]}),
        ]
        annotate(task, kind(choice) + others)
    save(number, "questions", "JSON_MIN", "CSV", "snapshot")


if __name__ == "__main__":
    main()
