"""Hands out ports on loopback that no other copy has, in any process."""

import random
import socket

from rollout.core.errors import Cause, EpisodeFailure, FailureKind

#: Above those of Ray's workers, and below those that the system gives to connections.
_PORTS = range(20_000, 32_768)
_TRIES = 1000


def claim_port() -> socket.socket:
    """Returns a UDP socket whose port number is free for TCP. The claim lasts while it is open.

    A port that was merely free could go to two copies, and two episodes would then share one.
    """
    for port in random.SystemRandom().sample(_PORTS, _TRIES):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            return claim
    raise EpisodeFailure(FailureKind.SITE, "no port is free for an app", Cause.MACHINE)
