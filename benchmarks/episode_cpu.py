"""CPU time for a MiniWoB++ episode, beside BrowserGym's: same Chromium, tasks and actions."""

from statistics import median

from sides import run_side, scripted_episodes

ROUNDS = 3


def main():
    episodes = scripted_episodes(seeds=10)
    few = {task: played[:2] for task, played in episodes.items()}
    # Episodes differ in length, so every side plays the same ones; the quicker just repeats them.
    repeated = {task: played * 8 for task, played in few.items()}
    contenders = {
        "BrowserGym, sleeps off": lambda: run_side("browsergym", "cost", few),
        "gui-rollout, every observation": lambda: run_side("rollout", "cost", repeated),
        "gui-rollout, tree alone": lambda: run_side(
            "rollout", "cost", repeated, observation=["axtree"]
        ),
    }
    results = {"BrowserGym, defaults": [run_side("browsergym", "cost", few, sleeps=True)]}
    for _ in range(ROUNDS):  # in turns, so that the machine's drift falls on all alike
        for name, measure in contenders.items():
            results.setdefault(name, []).append(measure())
    baseline = median(each["cpu_ms"] for each in results["BrowserGym, sleeps off"])
    print(f"{'an episode':<32}{'CPU ms':>8}{'wall ms':>9}{'success':>9}{'less CPU':>10}")
    for name, rounds in results.items():
        cpu, wall, success = (median(each[key] for each in rounds) for key in rounds[0])
        print(f"{name:<32}{cpu:>8.0f}{wall:>9.0f}{success:>9.0%}{baseline / cpu:>9.1f}x")


if __name__ == "__main__":
    main()
