"""Steps a second of 24 actors on real Chromium, with a model that takes 2 s a call."""

import time

import rollout
from tests.support.model_server import ModelServer

ACTORS, CALL_S, SECONDS = 24, 2, 40


def main():
    with ModelServer("fill('16', 'text')", delay=CALL_S) as server:
        config = {"tasks": "miniwob.login-user", "seeds": 10_000, "max_steps": 5, "output": None}
        seen, started = set(), None
        for episode in rollout.run(config, {"policy": server.policy}, f"browser.actors={ACTORS}"):
            assert episode.action_errors == 0 and episode.attempts == 1
            seen.add(episode.actor)
            if len(seen) == ACTORS:
                started = started or (time.perf_counter(), len(server.seen))
                if (seconds := time.perf_counter() - started[0]) > SECONDS:
                    rate = (len(server.seen) - started[1]) / seconds
                    break
    print(f"{rate:.1f} steps/s: {rate * CALL_S / ACTORS:.0%} of the ideal {ACTORS / CALL_S:.0f}")


if __name__ == "__main__":
    main()
