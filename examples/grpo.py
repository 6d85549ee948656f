"""Group-relative policy gradients on a Pool, with a linear model that picks what to click.

    python examples/grpo.py [ITERATIONS]

For a language model, set policy.type=openai and train on each step's `prompt_token_ids`,
`response_token_ids` and `logprobs` instead. The loop stays as it is.
"""

import re
import sys
import zlib

import numpy as np

import rollout

TASKS = ["miniwob.click-button", "miniwob.click-test-2"]
GROUPS, GROUP_SIZE = 4, 6
FEATURES, LEARNING_RATE = 64, 2.0
ELEMENT = re.compile(r"\[(\w+)\] (\w+) '([^']*)'")


def choices(goal, tree):
    """The action for each element of the tree, and a row of hashed features for each."""
    goal_words = set(re.findall(r"\w+", goal))
    elements = ELEMENT.findall(tree)
    rows = np.zeros((len(elements), FEATURES))
    for row, (_, role, name) in zip(rows, elements, strict=True):
        for feature in (f"role {role}", f"named in the goal: {name in goal_words}"):
            row[zlib.crc32(feature.encode()) % FEATURES] += 1
    return [f"click('{bid}')" for bid, _, _ in elements], rows


def probabilities(rows, weights):
    scores = rows @ weights
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()


def act(obs, weights=None):
    """Runs in the actors, with the weights that its group was submitted with."""
    actions, rows = choices(obs["goal"], obs["axtree_txt"])
    return str(np.random.default_rng().choice(actions, p=probabilities(rows, weights)))


def gradient(episode, weights):
    """Of the log-probability of the episode's actions."""
    total = np.zeros(FEATURES)
    for step in episode.steps:
        actions, rows = choices(episode.goal, step.axtree_txt)
        total += rows[actions.index(step.action)] - probabilities(rows, weights) @ rows
    return total


def train(iterations):
    config = {"tasks": TASKS, "max_steps": 1, "observation": "axtree", "policy": {"target": act}}
    weights = np.zeros(FEATURES)
    with rollout.Pool(config) as pool:
        for version in range(iterations):
            for index in range(GROUPS):
                task, seed = TASKS[index % len(TASKS)], version * GROUPS + index
                pool.submit(task, seed, GROUP_SIZE, version, policy_options={"weights": weights})

            scored = [
                (episode, advantage)
                for group in pool.groups()
                for episode, advantage in zip(group.episodes, group.advantages, strict=True)
                if advantage is not None  # one that a fault took says nothing of the policy
            ]
            if scored:
                steps = [advantage * gradient(episode, weights) for episode, advantage in scored]
                weights = weights + LEARNING_RATE * np.mean(steps, axis=0)
                success = np.mean([episode.success for episode, _ in scored])
                print(f"iteration {version}: success {success:.0%}", flush=True)


if __name__ == "__main__":
    train(int(sys.argv[1]) if len(sys.argv) > 1 else 12)
