"""The `openai` policy, as an actor builds it."""

from types import SimpleNamespace

from rollout.config.schema import RunConfig
from rollout.core.types import Platform, Step
from rollout.policies.base import PolicyContext
from rollout.policies.chat_model import chat_model_factory


def chat_policy(keys):
    """Gives a function from an observation to a decision."""
    config = RunConfig.model_validate({"policy": keys})
    spec = SimpleNamespace(group_id="0", group_index=0, attempt=0, base_url=None, policy_options={})
    settings = SimpleNamespace(platform=Platform("browser", "a browser", "", is_phone=False))
    policy = chat_model_factory(config, [])(PolicyContext(spec, None, settings, bool))
    return lambda observation: policy.act(observation, Step(0))
