"""The driver's record of one actor."""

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
    name: str
    backend: str
    #: None until an actor that may go to any node has landed.
    node: str | None
    remote: RemoteActor = field(init=False)
    #: Its calls in flight. An answer to any other call has come too late, and is ignored.
    pending: set[PendingCall[Any]] = field(default_factory=set)
    landed: bool = False
    #: Its back end has been launched.
    ready: bool = False
    #: It is to be ended once it is free.
    leaving: bool = False
    #: A caller that chooses the actions holds it.
    leased: bool = False
    #: Episodes that failed here and succeeded elsewhere, since the last that succeeded here.
    strikes: int = 0
    #: It gets no episode before this time.
    suspended_until: float = 0.0
