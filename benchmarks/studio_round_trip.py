"""The round trip through a real Label Studio on loopback, with simulated annotators and kills on both sides.

python benchmarks/studio_round_trip.py LABEL_STUDIO_PROGRAM [DATA_FOLDER]

Install label-studio in an environment of its own. This starts and stops it, with its telemetry off. A failure is an
AssertionError. Giving the same folder again saves Label Studio's slow first start.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

import calibrateam as ct

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from operations import Server, free_port, posts

PASSWORD = "only-for-this-trial"
QUIET = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
# By default Label Studio calls no private address. This lets it call loopback, and still no other private one.
MAY_CALL_LOOPBACK = {
    "USE_DEFAULT_BANNED_SUBNETS": "false",
    "USER_ADDITIONAL_BANNED_SUBNETS": "10.0.0.0/8,100.64.0.0/10,169.254.0.0/16,172.16.0.0/12,192.168.0.0/16,fc00::/7",
}


def until(condition, seconds=300):
    """Wait for it, and say how long that took."""
    start = time.monotonic()
    while time.monotonic() - start < seconds:
        with suppress(httpx2.TransportError):
            if condition():
                return time.monotonic() - start
        time.sleep(0.25)
    raise AssertionError(f"It did not happen within {seconds} seconds.")


class LabelStudio:
    def __init__(self, program, folder):
        port, self._folder = free_port(), folder
        self.url = f"http://127.0.0.1:{port}"
        self._command = [program, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]

    def start(self, **variables):
        with (self._folder / "output.txt").open("a") as output:
            self._process = subprocess.Popen(
                [*self._command, "--data-dir", self._folder],
                env={"PATH": os.environ["PATH"], "HOME": str(self._folder), **QUIET, **variables},
                stdout=output,
                stderr=output,
                process_group=0,
            )
        until(lambda: httpx2.get(f"{self.url}/health", timeout=120, trust_env=False).is_success, 900)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def signed_up(self, email):
        client = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        client.get("/user/signup/")
        form = {"email": email, "password": PASSWORD, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
        assert client.post("/user/signup/", data=form).is_redirect
        client.headers["X-CSRFToken"], client.email = client.cookies["csrftoken"], email
        return client


def choosing(label):
    return {"result": [{"from_name": "class", "to_name": "post", "type": "choices", "value": {"choices": [label]}}]}


def trial(studio, folder, stack):
    policy = ct.plan(ct.simulate(2000), review_cost=0.02, strategy="consult").policy
    policy.save(folder / "policy.json")
    ann, *others = (studio.signed_up(f"{name}-{secrets.token_hex(3)}@example.com") for name in ("ann", "bob", "cyd"))
    choices = "".join(f'<Choice value="{name.title()}" alias="{name}"/>' for name in policy.classes)
    config = f'<View><Text name="post" value="$text"/><Choices name="class" toName="post">{choices}</Choices></View>'
    project = ann.post("/api/projects/", json={"title": "Round trip", "label_config": config}).json()["id"]
    os.environ["LABEL_STUDIO_API_KEY"] = ann.post("/api/token/").json()["token"]
    store, link = folder / "desk.db", f"{studio.url}/projects/{project}"
    server = Server(
        folder / "policy.json", "--store", store, "--label-studio", link, "--workers", 2, "--max-reviews", 2
    )
    api, known, asked, cast = stack.enter_context(server).client(), {}, set(), {}

    def tasks():
        return ann.get("/api/tasks/", params={"project": project, "page_size": 1000}).json()["tasks"]

    def votes():
        rows = ct.export(store).drop_nulls("human").select("item", "reviewer", "human").rows()
        return sorted(rows)

    def has_every_vote():
        return votes() == sorted((*key, label) for key, label in cast.items())

    def has_every_task():
        return sorted(task["data"]["text"] for task in tasks()) == sorted(asked)

    def send(seed):
        items, answers = posts(30, seed)
        known.update(answers)
        decided = api.post("/v1/items", json=[item | {"text": item["item"]} for item in items]).json()
        asked.update(each["item"] for each in decided if each["action"] == "ask")

    def annotate(person, column="human"):
        """Answer the next task that Label Studio offers, and return it."""
        if (offered := person.get(f"/api/projects/{project}/next")).status_code == 404:
            return None
        label = known[item := offered.json()["data"]["text"]][column]
        made = person.post(f"/api/tasks/{offered.json()['id']}/annotations/", json=choosing(label) | {"lead_time": 2})
        cast[item, person.email] = label
        return made.raise_for_status().json()

    send(1)
    print(f"{len(asked)} tasks were there after {until(has_every_task):.1f} s.")
    assert all(set(task["data"]) == {"text", "image"} and not task["total_predictions"] for task in tasks())
    assert not ann.get("/api/webhooks/", params={"project": project}).json()
    annotate(ann)
    print(f"Label Studio's defaults refuse the webhook. A vote was fetched after {until(has_every_vote):.1f} s.")

    studio.kill()
    send(2)
    studio.start(**MAY_CALL_LOOPBACK)
    until(has_every_task)
    print(f"Label Studio was killed while items arrived. It has each of the {len(asked)} tasks once.")

    server.kill()
    for _ in range(3):
        annotate(ann)
    server.start()
    until(has_every_vote)
    assert len(ann.get("/api/webhooks/", params={"project": project}).json()) == 1
    print("The service was killed while people annotated. It has their votes, and has registered one webhook.")

    delays = [until(has_every_vote) for _ in range(5) if (last := annotate(ann))]
    print(f"By webhook, votes arrived after {min(delays):.1f} to {max(delays):.1f} s.")
    other = choosing(next(name for name in policy.classes if name != last["result"][0]["value"]["choices"][0]))
    ann.patch(f"/api/annotations/{last['id']}/", json=other).raise_for_status()
    ann.post(f"/api/tasks/{last['task']}/annotations/", json=other | {"lead_time": 2}).raise_for_status()
    skipped = ann.get(f"/api/projects/{project}/next").json()["id"]
    ann.post(f"/api/tasks/{skipped}/annotations/", json={"result": [], "was_cancelled": True}).raise_for_status()

    erased, lost = [task for task in tasks() if not task["total_annotations"]][-2:]
    api.delete(f"/v1/items/{erased['data']['text']}/content").raise_for_status()
    asked.remove(erased["data"]["text"])
    until(has_every_task)
    ann.delete(f"/api/tasks/{lost['id']}/").raise_for_status()
    print(f"An erased item's task has gone. A task deleted by hand came back after {until(has_every_task, 600):.0f} s.")

    while annotate(ann):
        pass

    def is_done():
        is_idle = not any(annotate(person, "truth") for person in others)
        return is_idle and api.get("/v1/status").json()["reviews"]["n_waiting"] == 0

    until(is_done)
    until(lambda: has_every_vote() and all(task["is_labeled"] for task in tasks()))
    assert has_every_task()
    n_second = len(cast) - len(asked)
    assert n_second > 0
    print(f"All {len(cast)} votes are there once, {n_second} of them second opinions. The edit and repeat added none.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (data := Path(sys.argv[2]).resolve() if sys.argv[2:] else work / "studio").mkdir(exist_ok=True)
        stack.callback((studio := LabelStudio(sys.argv[1], data)).kill)
        studio.start()
        trial(studio, work, stack)
