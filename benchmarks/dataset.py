"""The time to a first episode and the driver's memory, with one task and with a large file."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from tests.support.site import Site

ROWS, ROUNDS = 300_000, 3
DRIVER = """
import json, resource, sys, time
started = time.time()
import rollout
config = {"tasks": [json.loads(sys.argv[1])], "seeds": 1, "policy": "random", "max_steps": 1}
episodes = rollout.run(config, "output=null", "browser.actors=1")
first = next(episodes)
print(first.started_at - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
episodes.close()
"""


def write_files(folder, url):
    goal = "Find the price of item {} in the catalogue, and tell me what it costs with delivery."
    rows = [
        {
            "id": f"{n:06}",
            "goal": goal.format(n),
            "start_url": url,
            "answer": str(n),
            "level": "easy",
        }
        for n in range(ROWS)
    ]
    (folder / "one.jsonl").write_text(json.dumps(rows[0]))
    (folder / "all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "all.json").write_text(json.dumps(rows))
    table = pd.DataFrame(rows)
    table.to_csv(folder / "all.csv", index=False, quoting=csv.QUOTE_MINIMAL)
    table.to_parquet(folder / "all.parquet")


def main():
    with tempfile.TemporaryDirectory() as name, Site() as site:
        site.pages["/"] = "<button>Go</button>"
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, name, site.url()], check=True)
        cases = [
            ("one.jsonl", None),
            *((f"all.{x}", 100) for x in ("jsonl", "json", "csv", "parquet")),
        ]
        for file, sample in [*cases, ("all.jsonl", None)]:
            entry = json.dumps({"dataset": f"{name}/{file}", "sample": sample})
            runs = [
                subprocess.check_output([sys.executable, "-c", DRIVER, entry])
                for _ in range(ROUNDS)
            ]
            figures = sorted(tuple(map(float, each.split()[-2:])) for each in runs)
            seconds, megabytes = figures[ROUNDS // 2]
            print(f"{file}, sample {sample}: first episode at {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else main()
