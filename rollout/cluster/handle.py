"""The driver's records of an actor, and of its slots."""

from dataclasses import dataclass, field
from typing import Any, Generic

from rollout.cluster.base import RemoteActor, Reply
from rollout.cluster.calls import Value


@dataclass(eq=False)
class PendingCall(Generic[Value]):
    reply: Reply[Value]
    allowed_s: float
    deadline: float


@dataclass(eq=False)
class ActorHandle:
    """One process with its browser or device. It lives for as long as it has a slot."""

    name: str
    backend: str
    #: None until an actor that may go to any node has landed.
    node: str | None
    #: What it has asked Ray for, and when.
    reserved: dict[str, float] = field(default_factory=dict)
    asked_at: float = 0.0
    remote: RemoteActor = field(init=False)
    slots: list["Slot"] = field(default_factory=list)
    landed: bool = False
    #: Its slots take no more episodes.
    leaving: bool = False

    @property
    def ready(self) -> bool:
        return any(slot.ready for slot in self.slots)


@dataclass(eq=False)
class Slot:
    """An actor's room for one episode at a time."""

    actor: ActorHandle
    number: int
    #: Its calls in flight. An answer to any other call has come too late, and is ignored.
    pending: set[PendingCall[Any]] = field(default_factory=set)
    #: Its back end has been launched.
    ready: bool = False
    #: A caller that chooses the actions holds it.
    leased: bool = False
    #: Episodes that failed here and succeeded elsewhere, since the last that succeeded here.
    strikes: int = 0
    #: It gets no episode before this time.
    suspended_until: float = 0.0

    @property
    def backend(self) -> str:
        return self.actor.backend

    @property
    def node(self) -> str | None:
        return self.actor.node
