import copy

import pytest

from rollout import AbstractReward, AgentHistoryItem, ConfigError, EpisodeFailure, RewardFunction

CLICK = AgentHistoryItem(timestep=0, action="click")


class FileIntegrity(AbstractReward, discriminator="test-file-integrity"):
    """Written in PrimAITE's style, forward reference and all."""

    config: "FileIntegrity.ConfigSchema"
    location_in_state: list[str] = [""]
    reward: float = 0.0

    class ConfigSchema(AbstractReward.ConfigSchema):
        type: str = "test-file-integrity"
        file_name: str

    def calculate(self, state, last_action_response):
        self.reward += state["info"][self.config.file_name]
        return self.reward


def function(kind, **options):
    return RewardFunction.from_config({"reward_components": [{"type": kind, "options": options}]})


def paid(reward, key, values):
    return [reward.update({key: value}, CLICK) for value in values]


def test_weighted_sum_records_each_component():
    listed = [
        {"type": "task"},
        {"type": "action-penalty", "weight": 0.25},
        {"type": "task", "weight": 2},
    ]
    reward, item = RewardFunction.from_config({"reward_components": listed}), CLICK.model_copy()
    assert reward.update({"task_reward": 1}, item) == item.reward == 2.75
    assert reward.current_components == {"task": 1, "action-penalty": -0.25, "task#2": 2}
    reward.update({"task_reward": 0}, item)
    assert (reward.current_reward, reward.total_reward) == (-0.25, 2.5)


def test_a_config_is_left_alone_and_builds_fresh_state_each_time():
    config = {"reward_components": [{"type": "test-file-integrity", "options": {"file_name": "a"}}]}
    original = copy.deepcopy(config)
    for _ in range(2):
        assert paid(RewardFunction.from_config(config), "info", [{"a": 1}] * 2) == [1, 2]
    assert config == original


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"type": "url-mach"}, "Did you mean 'url-match'"),
        ({"type": "test-file-integrity", "filename": "a"}, "Did you mean 'file_name'"),
        ({"type": "test-file-integrity"}, "file_name: this key is required"),
        ({"type": "url-match", "pattern": "("}, "not a regular expression"),
        ({"type": "screen-text"}, "either `text` or `pattern`"),
        ({"type": "state-value", "path": "a", "terminal": True}, "needs `equals`"),
        ({"type": "function", "target": "math:sqr"}, "Did you mean 'sqrt'"),
    ],
)
def test_bad_options_are_named(config, complaint):
    with pytest.raises(ConfigError, match=complaint):
        AbstractReward.from_config(config)


def test_a_discriminator_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="already belongs"):

        class Again(AbstractReward, discriminator="task"):
            pass


def test_a_condition_pays_once_unless_it_is_sticky():
    urls = ["a", "goal", "a", "goal"]
    assert paid(function("url-match", pattern="go"), "url", urls) == [0, 1, 0, 0]
    assert paid(function("url-match", pattern="go", sticky=True), "url", urls) == [0, 1, 1, 1]
    assert paid(function("screen-text", text="1+1"), "screen_text", ["11", "1+1"]) == [0, 1]


def test_state_value():
    infos = [{"n": [2]}, {"n": [5]}]
    assert paid(function("state-value", path="info.n.0"), "info", infos) == [2, 5]
    assert paid(function("state-value", path="info.n.0", delta=True), "info", infos) == [2, 3]
    assert paid(function("state-value", path=["info", "n"], equals=[5]), "info", infos) == [0, 1]
    gone = [{"n": 2}, {}]
    assert paid(function("state-value", path="info.n", sticky=True), "info", gone) == [2, 2]
    assert paid(function("state-value", path="info.n", default=0), "info", gone) == [2, 0]
    with pytest.raises(EpisodeFailure, match="Did you mean 'count'"):
        paid(function("state-value", path="info.cont"), "info", [{"count": 1}])


def test_time_and_penalties():
    assert paid(function("elapsed-time", after_s=2), "elapsed_time", [1, 3, 7]) == [0, -1, -4]
    failed = AgentHistoryItem(timestep=0, action="click", response={"status": "failure"})
    assert [function("invalid-action-penalty").update({}, x) for x in (CLICK, failed)] == [0, -1]
    assert function("action-penalty").update({}, AgentHistoryItem(timestep=0, action="noop")) == 0


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "1"])
def test_only_a_finite_number_is_a_reward(value):
    with pytest.raises(EpisodeFailure, match="not a finite number"):
        function("function", target=lambda state, item: value).update({}, CLICK)
