"""A client's queue on the server, which carries its groups there and their results back."""

import contextlib
import threading
import uuid

from rollout.pool.future import GroupFuture
from rollout.pool.groups import GroupRules, Groups
from rollout.pool.transport import Submission
from rollout.remote import wire
from rollout.remote.http import HttpClient, UnknownQueue


class RemoteQueue:
    """A thread asks for results while any are due. Each request acknowledges those before it."""

    def __init__(self, http: HttpClient) -> None:
        # The server applies its own rules, so these hold back and drop nothing.
        self.groups = Groups(GroupRules(), self._send_cancellations)
        self._http, self._lock = http, threading.RLock()
        #: The queue's path on the server. It is None until a submission has made the queue.
        self.path: str | None = None
        self._received = 0
        self._is_polling = False

    def submit(self, submission: Submission) -> GroupFuture:
        name = uuid.uuid4().hex
        with self._lock:  # the result may arrive before the answer to this request
            try:
                self._put(name, submission)
            except UnknownQueue as error:
                self._abandon(error)
                self._put(name, submission)
            future = self.groups.add(name, is_evaluation=submission.evaluation)
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, name="rollout-results", daemon=True).start()
        return future

    def delete(self) -> None:
        with self._lock, contextlib.suppress(ConnectionError):
            path, self.path = self.path, None
            if path:
                self._http.request("DELETE", path, patient=False)

    def _put(self, name: str, submission: Submission) -> None:
        path = self.path or f"/queues/{uuid.uuid4().hex}"
        self._http.request("PUT", f"{path}/groups/{name}?create={not self.path}", vars(submission))
        if not self.path:
            self.path, self._received = path, 0

    def _send_cancellations(self) -> None:
        self.groups.start_due()
        if names := self.groups.take_withdrawn():
            with self._lock, contextlib.suppress(ConnectionError):
                if not self.groups.has_unfinished():
                    self.delete()  # which cancels them all in one request
                for name in names if self.path else ():
                    self._http.request("DELETE", f"{self.path}/groups/{name}", patient=False)

    def _poll(self) -> None:
        results: list[wire.Json] = []
        while True:
            with self._lock:
                path, is_due = self.path, self.groups.has_unfinished()
                if not (path and (is_due or results)):
                    self._is_polling = False
                    return
                body = {"after": self._received, "wait_s": 20 if is_due else 0}
            try:
                results = self._http.request("POST", f"{path}/results", body)
                outcomes = list(map(wire.read_outcome, results))
                with self._lock:
                    for result, outcome in zip(results, outcomes, strict=True):
                        if path == self.path:
                            self._received = result["number"]
                            self.groups.finish(result["id"], outcome)
            except Exception as error:
                with self._lock:
                    if path == self.path:
                        self._abandon(error)

    def _abandon(self, error: Exception) -> None:
        """Fails the groups that were due in the queue. Later groups get a new queue."""
        self.path = None
        for name in self.groups.unfinished():
            self.groups.finish(name, error)
