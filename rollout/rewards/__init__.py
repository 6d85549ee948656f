"""Reward components and their weighted sum. Importing this registers the built-in ones."""

from rollout.rewards import builtin as builtin
from rollout.rewards import judge as judge
