"""Every configuration key, with its default."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    field_validator,
    model_validator,
)

from rollout.config.choices import AnyChoice, TaskChoice
from rollout.config.migrations import FORMAT_VERSION
from rollout.config.validation import StrictModel
from rollout.config.values import (
    BaseUrl,
    Count,
    KeyVariable,
    Names,
    Numeric,
    OneOrMany,
    Seconds,
    Seed,
    UrlPatterns,
    Version,
)

ActorCount = Count | Literal["auto"]
ObservationKind = Literal["axtree", "screenshot", "dom", "set_of_marks"]
Observations = Annotated[list[ObservationKind], OneOrMany]


MOST_EPISODES_PER_ACTOR = 128
_CPUS_WHILE_WAITING = 0.08


#: The keys of each type of policy. The first one implies the type.
_POLICY_KEYS = {
    "python": ["target", "options", "timeout_s"],
    "rllib": ["checkpoint", "explore"],
    "command": "command model base_url api_key_env timeout_s max_concurrent options".split(),
    "openai": (
        "model base_url api_key_env timeout_s max_concurrent format context screenshots inputs "
        "history template min_pixels max_pixels options"
    ).split(),
}
_REQUEST_KEYS = {"temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop"}


class PromptConfig(StrictModel):
    """The keys of `policy` that shape a conversation with a model."""

    format: str | Callable[..., Any] = "calls"
    context: Literal["window", "append"] = "window"
    screenshots: Count | None = None
    inputs: Annotated[list[Literal["axtree", "screenshot", "set_of_marks"]], OneOrMany] = ["axtree"]
    history: Annotated[int, Field(ge=0), Numeric] = 5
    template: str | None = None
    min_pixels: Count | None = None
    max_pixels: Count | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_vision_format_sees(cls, data: Any) -> Any:
        is_vision = isinstance(data, dict) and data.get("format", "calls") != "calls"
        return {"inputs": ["screenshot"], **data} if is_vision else data


class PolicyConfig(PromptConfig):
    type: Literal["heuristic", "python", "random", "oracle", "openai", "command", "rllib"] = (
        "heuristic"
    )
    target: str | Callable[..., Any] | None = None
    command: str | list[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = None
    options: dict[str, Any] = {}
    checkpoint: str | None = None
    explore: bool = False
    model: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    base_url: BaseUrl | Annotated[list[BaseUrl], Field(min_length=1)] | None = None
    api_key_env: KeyVariable | None = None
    timeout_s: Seconds = 120.0
    max_concurrent: Count = 64

    @model_validator(mode="before")
    @classmethod
    def _infer_type(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"type": data}
        for key in sorted(_REQUEST_KEYS & data.keys()) if isinstance(data, dict) else ():
            raise ValueError(f"`{key}` is for the model's server. Set policy.options.{key}.")
        for kind, keys in _POLICY_KEYS.items():
            if isinstance(data, dict) and data.get(keys[0]) is not None:
                return {"type": kind, **data}
        return data

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        # 'command' comes last, so that a key which it shares is named as one of 'openai'.
        for kind, keys in sorted(_POLICY_KEYS.items(), key=lambda each: each[0] == "command"):
            for key in keys:
                is_set = getattr(self, key) != type(self).model_fields[key].default
                if is_set and key not in _POLICY_KEYS.get(self.type, ()):
                    raise ValueError(f"`{key}` belongs to type '{kind}', not '{self.type}'.")
        return self

    @property
    def calls_a_server(self) -> bool:
        return self.type in ("openai", "command")


class RewardComponentConfig(StrictModel):
    type: str
    weight: Annotated[float, Numeric] = 1.0
    name: str | None = None
    options: dict[str, Any] = {}


class RewardConfig(StrictModel):
    reward_components: list[RewardComponentConfig] = Field(
        default_factory=lambda: [RewardComponentConfig(type="task")]
    )


#: Their tasks have step limits of their own, which the default would cut short.
_SUITES_WITH_LIMITS = {"android-world", "mobilegym"}


class Viewport(StrictModel):
    width: Annotated[Count, Field(le=16384)]
    height: Annotated[Count, Field(le=16384)]


class BackendConfig(StrictModel):
    """The keys that every back end has."""

    actors: ActorCount = "auto"
    cpus_per_actor: Annotated[float, Field(ge=0.01)] = 0.66
    action_subsets: Names | None = None

    def extra_subsets(self) -> dict[str, bool]:
        """Returns the subsets of actions that other keys switch on or off."""
        return {}


Frames = Literal["auto", "on_demand", "continuous"]


class Emulation(StrictModel):
    """The keys of one of Playwright's devices."""

    viewport: Viewport | None = None
    screen: Viewport | None = None
    user_agent: str | None = None
    device_scale_factor: Annotated[float, Field(ge=0.1, le=8), Numeric] = 1.0
    is_mobile: bool = False
    has_touch: bool = False
    #: It is always Chromium.
    default_browser_type: str | None = None


def _wacz_name(path: str) -> str:
    if "://" in path or not path.lower().endswith(".wacz"):
        raise ValueError("expected a local file whose name ends in .wacz.")
    return str(Path(path).expanduser().absolute())  # an actor may work in another folder


class BrowserConfig(BackendConfig):
    clock: Literal["real", "virtual"] = "real"
    clock_step_ms: Annotated[int, Field(ge=0, le=10**9), Numeric] = 1000
    network: Literal["live", "record", "replay"] = "live"
    har_dir: str = "recordings"
    emulate: str | Emulation | None = None
    cdp: bool = False
    cdp_trusted: Names = []
    executable: str | None = None
    headless: bool = True
    allowed_hosts: Names | None = None
    dialogs: Literal["dismiss", "accept", "agent"] = "dismiss"
    settle_s: Seconds = 3.0
    block: UrlPatterns = []
    settle_ignore: UrlPatterns = []
    frames: Frames = "auto"
    reuse_pages: bool = True
    episodes_per_actor: Annotated[Count, Field(le=MOST_EPISODES_PER_ACTOR)] | Literal["auto"] = 1
    screenshot_format: Literal["png", "jpeg", "webp"] = "png"
    screenshot_quality: Annotated[Count, Field(le=100)] = 85
    screenshot_scale: Annotated[float, Field(ge=0.1, le=4), Numeric] = 1.0
    retry_with_force: bool = False
    marking: Literal["auto", "basic", "full"] = "auto"
    tree: Literal["whole", "viewport"] = "whole"
    recycle_episodes: Count = 500
    max_downloads: Annotated[int, Field(ge=0), Numeric] = 100
    max_download_mb: Annotated[float, Field(ge=0), Numeric] = 500.0
    viewport: Viewport | None = None
    slow_mo: Annotated[float, Field(ge=0)] | None = None
    timeout: Annotated[float, Field(ge=0)] | None = None
    locale: str | None = None
    timezone_id: str | None = None
    tags_to_mark: Literal["standard_html", "all"] = "standard_html"
    pre_observation_delay: Annotated[float, Field(ge=0)] = 0.0
    record_archive: Annotated[str, AfterValidator(_wacz_name)] | None = None
    record_video_dir: str | None = None
    record_trace_dir: str | None = None
    pw_chromium_kwargs: dict[str, Any] = {}
    pw_context_kwargs: dict[str, Any] = {}

    @model_validator(mode="after")
    def _fit_for_devtools(self) -> Self:
        if self.cdp and self.is_shared:
            raise ValueError(
                "with `cdp`, an episode needs a browser of its own. "
                "Use `actors`, and leave episodes_per_actor at 1."
            )
        if self.cdp and self.clock == "virtual":
            raise ValueError("with `cdp`, pages run on the real clock. Leave `clock` out.")
        if self.cdp:
            self.default_to(dialogs="agent", frames="continuous")
        return self

    def extra_subsets(self) -> dict[str, bool]:
        return {"dialog": self.dialogs == "agent"}

    @property
    def is_shared(self) -> bool:
        return self.episodes_per_actor != 1

    def for_checkpoints(self) -> Self:
        """A checkpoint does not record its marking, so all have the first one unless told."""
        return self.model_copy(update={"marking": "basic"}) if self.marking == "auto" else self

    def default_to(self, **values: object) -> None:
        """Set those of these keys that were not given."""
        for key in values.keys() - self.model_fields_set:
            setattr(self, key, values[key])


class AndroidConfig(BackendConfig):
    cpus_per_actor: Annotated[float, Field(ge=0.01)] = 2.0
    devices: Names = []
    adb_keys: Names = []
    sdk: str | None = None
    avd: str | None = None
    emulator_args: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []
    boot_s: Seconds = 300.0
    reset: Literal["steps", "snapshot"] = "steps"
    settle_s: Annotated[float, Field(ge=0)] = 1.0
    away_steps: Count = 3
    ui_server: bool = True

    @field_validator("devices")
    @classmethod
    def _addresses(cls, devices: list[str]) -> list[str]:
        for device in devices:
            host, _, port = device.rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 65536):
                raise ValueError(f"'{device}' is not host:port. emulator-5554 is localhost:5555.")
        return list(dict.fromkeys(devices))

    @model_validator(mode="after")
    def _workable(self) -> Self:
        if self.devices and self.reset == "snapshot":
            raise ValueError("reset=snapshot needs an emulator of our own, not `devices`.")
        return self

    @property
    def launch_s(self) -> float:
        """A new AVD's first boot, its own, and copying the AVD and saving a snapshot."""
        boots = 1 if self.devices else 2
        return boots * self.boot_s + (300 if self.reset == "snapshot" else 30)


class Limits(StrictModel):
    step_s: Seconds = 30.0
    reset_s: Seconds | None = None
    episode_s: Seconds = 600.0
    retries: Annotated[int, Field(ge=0), Numeric] = 2
    commit_s: Seconds = 10.0
    per_host: Count | None = None
    broken_reward: Annotated[float, Field(allow_inf_nan=False), Numeric] | None = None

    @property
    def reset_deadline_s(self) -> float:
        return self.reset_s or 4 * self.step_s

    # An actor keeps the deadlines above itself. Those below, which leave it time to tear down and
    # to answer, catch an actor that no longer can.

    @property
    def step_call_s(self) -> float:
        return 2 * self.step_s + 5

    @property
    def reset_call_s(self) -> float:
        return self.reset_deadline_s + self.step_call_s

    def script_call_s(self, steps: int, pause_s: float = 0.0) -> float:
        return self.reset_call_s + steps * (self.step_s + pause_s)


class RayConfig(StrictModel):
    address: str | None = None
    resources: dict[str, Annotated[float, Field(ge=0)]] = {}
    autoscaling: bool | Literal["auto"] = "auto"


class NumericConfig(StrictModel):
    form: Literal["elements", "pixels"] = "elements"
    max_elements: Annotated[Count, Field(le=1024)] = 32
    max_texts: Annotated[Count, Field(le=32)] = 4
    image_size: Annotated[Count, Field(le=1024)] = 84
    grid: Annotated[Count, Field(le=256)] = 16


class TrainConfig(StrictModel):
    algorithm: Literal["PPO", "APPO", "BC", "MARWIL"] = "PPO"
    iterations: Count = 20
    target_success: Annotated[float, Field(gt=0, le=1)] | None = None
    checkpoint_every: Count = 1
    envs: Count = 4
    seed: Seed = 0
    data: str | None = None
    evaluate: bool = True
    rllib: dict[str, Any] = {}

    @model_validator(mode="after")
    def _data_is_for_offline_algorithms(self) -> Self:
        if (self.algorithm in ("BC", "MARWIL")) != bool(self.data):
            raise ValueError("BC and MARWIL, and only they, need `data` from `rollout export`.")
        return self


class ServeConfig(StrictModel):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), Numeric] = 8800
    max_connections: Count = 1024
    max_groups: Count = 1024
    wait_s: Seconds = 300.0
    lease_s: Seconds = 600.0
    keep_s: Seconds = 3600.0
    models: Names = []
    max_staleness: Version | None = None
    replace_failed: bool = False
    skip_uniform: bool = False


class EnvConfig(StrictModel):
    """The keys that shape one environment, wherever it runs."""

    max_steps: Count | None = None
    observation: Observations = ["axtree", "screenshot", "dom"]
    terminate_on_infeasible: bool = True
    reward_function: RewardConfig = Field(default_factory=RewardConfig)
    browser: BrowserConfig = Field(default_factory=BrowserConfig)
    android: AndroidConfig = Field(default_factory=AndroidConfig)
    #: The keys of registered back ends, by name. Each checks its own.
    backends: dict[str, dict[str, Any]] = {}
    limits: Limits = Field(default_factory=Limits)


def _starter_tasks() -> list[AnyChoice]:
    return [
        TaskChoice(id=f"miniwob.{each}") for each in ("click-button", "enter-text", "login-user")
    ]


class RunConfig(EnvConfig):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    imports: Names = []
    tasks: Annotated[list[AnyChoice], OneOrMany, Field(min_length=1)] = Field(
        default_factory=_starter_tasks
    )
    seeds: Annotated[Count, Field(le=2**32)] | Annotated[list[Seed], Field(min_length=1)] = 3
    group_size: Count = 1
    max_steps: Count | None = 30
    observation: Observations = ["axtree", "screenshot"]
    policy: PolicyConfig = Field(default_factory=PolicyConfig)
    numeric: NumericConfig = Field(default_factory=NumericConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    serve: ServeConfig = Field(default_factory=ServeConfig)
    ray: RayConfig = Field(default_factory=RayConfig)
    output: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = "auto"
    retry_failed: bool = False
    sweep: dict[str, Any] = {}

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: int | list[int]) -> int | list[int]:
        if isinstance(seeds, list) and len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice. To repeat episodes, set group_size.")
        return seeds

    @model_validator(mode="after")
    def _room_for_waiting_actors(self) -> Self:
        if (episodes := self.browser.episodes_per_actor) == "auto":
            self.browser.default_to(cpus_per_actor=1.0)
        elif self.policy.type == "openai":
            self.browser.default_to(cpus_per_actor=min(1.0, episodes * _CPUS_WHILE_WAITING))
        return self

    @model_validator(mode="after")
    def _room_for_suites_own_limits(self) -> Self:
        suites = {getattr(choice, "suite", None) for choice in self.tasks}
        if suites & _SUITES_WITH_LIMITS and "max_steps" not in self.model_fields_set:
            if suites - _SUITES_WITH_LIMITS:
                raise ValueError(
                    "some of the tasks have step limits of their own, of up to 120, and the others "
                    "have none. Set max_steps, which caps them all."
                )
            self.max_steps = None
        if suites & _SUITES_WITH_LIMITS and "episode_s" not in self.limits.model_fields_set:
            self.limits.episode_s = 3600.0
        return self

    @property
    def call_limit(self) -> int:
        """An episode makes one model call at a time, so this many may be under way."""
        return self.policy.max_concurrent if self.policy.calls_a_server else sys.maxsize

    @property
    def episode_call_s(self) -> float:
        """The policy's last call may begin just before `episode_s` is up."""
        last_call_s = self.policy.timeout_s if self.policy.type in ("python", "openai") else 0
        limits = self.limits
        if self.policy.type == "command":  # a step may come before that call too
            last_call_s = self.policy.timeout_s + limits.step_call_s
        return max(limits.episode_s, limits.reset_deadline_s) + last_call_s + limits.step_call_s

    @property
    def seed_list(self) -> Sequence[int]:
        return range(self.seeds) if isinstance(self.seeds, int) else self.seeds
