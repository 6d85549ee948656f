"""What clients send."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, JsonValue

from rollout.config.validation import StrictModel
from rollout.config.values import BaseUrl, Count, Seconds, Seed, Version

MAX_GROUP_SIZE = 1024
TaskId = Annotated[str, Field(max_length=1000)]


class Reset(BaseModel):
    """Other keys are ignored, since trainers pass whole rows of their data sets."""

    task: TaskId | None = Field(None, validation_alias=AliasChoices("task", "task_name"))
    seed: Seed | None = None
    task_kwargs: dict[str, JsonValue] = {}
    wait_s: Seconds | None = None
    records: bool = Field(False, description="Send the whole episode with its last step.")


class Action(BaseModel):
    action_str: str = Field(description="One or more calls, such as click('12').")
    info: JsonValue = Field(None, description="Stored as the step's policy_info.")
    calls: list[dict[str, Any]] = Field([], description="Stored as the step's model_calls.")


class _Body(StrictModel):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a model that is built late


class Submission(_Body):
    task: TaskId
    seed: Seed
    size: Annotated[Count, Field(le=MAX_GROUP_SIZE)] | None = None
    policy_version: Version | None = None
    task_kwargs: dict[str, JsonValue] = {}
    policy_options: dict[str, JsonValue] = {}
    base_url: BaseUrl | list[BaseUrl] | None = None


class Poll(_Body):
    after: Version = Field(default=0, description="The number of the last result that has arrived.")
    wait_s: float = Field(default=20, ge=0, le=60)


class NewVersion(_Body):
    version: Version
