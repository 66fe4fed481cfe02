"""A stand-in for Label Studio on loopback.

Its replies are those in label_studio_payloads.json, which the open-source edition 1.23.2 sent, with the values changed.
benchmarks/studio_round_trip.py runs against the real one.
"""

import json
import re
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

SENT = json.loads((Path(__file__).parent / "label_studio_payloads.json").read_text(encoding="utf-8"))
PERSONAL_TOKEN, LEGACY_TOKEN = "a.personal.token", "a-legacy-token"
USERS = {1: "ann@example.com", 2: "bob@example.com", 3: "cyd@example.com"}


def stamp():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


class MockStudio:
    def __init__(self, labels):
        self.tasks, self.webhooks, self.users, self.calls = {}, {}, dict(USERS), []
        self.is_down, self.refuses_webhooks, self.access = False, False, "first"
        self.on_import = self.add
        self._ids, self._lock = count(1), threading.RLock()
        self.configure({"class": labels})
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
                request = self.command, url.path, dict(parse_qsl(url.query)), json.loads(body or "null")
                status, reply = answer(*request, self.headers.get("authorization"))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

            do_GET = do_POST = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/projects/1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def configure(self, questions, shown="text"):
        [control] = SENT["project"]["parsed_label_config"].values()
        self.project = SENT["project"] | {
            "label_config": f'<View><Text name="post" value="${shown}"/></View>',
            "parsed_label_config": {name: control | {"labels": list(labels)} for name, labels in questions.items()},
        }

    def add(self, tasks):
        with self._lock:
            for task in tasks:
                own = {"id": (key := next(self._ids)), "annotations": [], "updated_at": stamp()}
                self.tasks[key] = SENT["task"] | {"meta": {}, "overlap": 1, "is_labeled": False} | task | own
        return 201, SENT["import"]

    def offered_to(self, user):
        """The tasks in a person's stream."""
        with self._lock:
            unseen = (t for t in self.tasks.values() if all(a["completed_by"] != user for a in t["annotations"]))
            return [task for task in unseen if not task["is_labeled"]]

    def annotate(self, task, user, *choices, **fields):
        """Without a choice it is a skip. Returns the webhook's body."""
        [result] = SENT["webhook"]["annotation"]["result"]
        results = [result | {"from_name": "class", "value": {"choices": list(choices)}}] * bool(choices)
        own = {"task": task["id"], "completed_by": user, "result": results, "was_cancelled": not choices}
        with self._lock:
            annotation = SENT["webhook"]["annotation"] | own | {"id": next(self._ids)} | fields
            task["annotations"] = [
                *(each for each in task["annotations"] if each["id"] != annotation["id"]),
                annotation,
            ]
            skips_count = self.project["skip_queue"] == "IGNORE_SKIPPED"
            done = {each["completed_by"] for each in task["annotations"] if skips_count or not each["was_cancelled"]}
            task.update(is_labeled=len(done) >= task["overlap"], updated_at=stamp())
        return SENT["webhook"] | {"annotation": annotation}

    def _answer(self, method, path, query, body, authorization):
        self.calls.append((method, path))
        if self.is_down:
            return 502, None
        if path == "/api/token/refresh/":
            return (200, {"access": self.access}) if body == {"refresh": PERSONAL_TOKEN} else (401, SENT["bad_token"])
        if authorization not in (f"Bearer {self.access}", f"Token {LEGACY_TOKEN}"):
            return 401, SENT["bad_token"]
        key = int(found[0]) if (found := re.search("[0-9]+", path)) else None
        with self._lock:
            match method, re.sub("[0-9]+", "N", path):
                case "GET", "/api/projects/N/" if key == 1:
                    return 200, self.project
                case "POST", "/api/projects/N/import" if key == 1:
                    return self.on_import(body)
                case "GET", "/api/tasks/":
                    return 200, SENT["listing"] | {"tasks": self._listed(query)}
                case "PATCH", "/api/tasks/N/" if key in self.tasks:
                    self.tasks[key].update(body, updated_at=stamp())
                    return 200, self.tasks[key]
                case "DELETE", "/api/tasks/N/" if self.tasks.pop(key, None):
                    return 204, None
                case "GET", "/api/users/N/" if key in self.users:
                    return 200, SENT["user"] | {"id": key, "email": self.users[key]}
                case "GET", "/api/webhooks/":
                    return 200, list(self.webhooks.values())
                case "POST" | "PATCH", "/api/webhooks/" | "/api/webhooks/N/":
                    if self.refuses_webhooks:
                        return 403, SENT["refused_webhook"]
                    key = key or next(self._ids)
                    self.webhooks[key] = SENT["registered"] | body | {"id": key}
                    return 200, self.webhooks[key]
        return 404, SENT["not_found"]

    def _listed(self, parameters):
        query, tasks = json.loads(parameters["query"]), list(self.tasks.values())
        if "selectedItems" in query:
            return [task for task in tasks if task["id"] in query["selectedItems"]["included"]]
        for each in query["filters"]["items"]:
            assert each["operator"] == "greater"
            tasks = [task for task in tasks if task[each["filter"].removeprefix("filter:tasks:")] > each["value"]]
        # A real one may be set to give smaller pages than are asked for.
        return [{name: task[name] for name in parameters["include"].split(",")} for task in tasks[:7]]
