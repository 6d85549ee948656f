"""`rollout.Conversation`."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from PIL import Image

from rollout.actions.parser import ActionCall, parse_calls
from rollout.config.schema import PromptConfig
from rollout.config.validation import validate
from rollout.core.errors import ActionError, ConfigError, describe
from rollout.core.messages import Messages, as_png, data_url, encoded_as, media_type_of
from rollout.core.text import storable
from rollout.core.types import Decision, ModelCall, Platform
from rollout.models.prompter import Prompt, Prompter, Turn
from rollout.models.replies import without_reasoning

#: The action for a conversation that no longer fits. It truncates the episode, which is scored.
CONTEXT_FULL = "end_episode('context_full')"
_CUT_OFF = "The reply was cut off at the token limit."
_KEYS = {"axtree": "axtree_txt", "screenshot": "screenshot", "set_of_marks": "set_of_marks"}


class Conversation:
    """One episode's talk with a model. It turns observations into messages, and replies into
    actions, and calls no model itself.

        conversation = Conversation("qwen3-vl", context="append")
        reply = my_model(conversation.messages(obs))
        obs, *_ = session.step(conversation.decision(reply))

    The options are the keys of `policy` that shape a prompt.

    `format` is a format's name or class, and `backend` names the back end whose actions are
    offered. The options are `context`, `screenshots`, `inputs`, `history`, `template`,
    `min_pixels` and `max_pixels`. Make a new conversation for each episode.
    """

    def __init__(
        self, format: Any = "calls", *, backend: str | Platform = "browser", **options: Any
    ) -> None:
        config = validate(PromptConfig, {"format": format, **options})
        self._begin(Prompter.of(config), _platform(backend))

    @classmethod
    def _of(cls, prompter: Prompter, platform: Platform) -> "Conversation":
        """For the engine, whose prompter has been checked on the driver."""
        conversation = cls.__new__(cls)
        conversation._begin(prompter, platform)
        return conversation

    def _move_to(self, platform: Platform) -> None:
        """For a session, whose conversation may be made before its task has chosen a device."""
        if platform != self._platform and not self._turns:
            self._begin(self._prompter, platform)

    def _begin(self, prompter: Prompter, platform: Platform) -> None:
        self._prompter, self._platform = prompter, platform
        self._format = prompter.format(platform.is_phone) if prompter.format else None
        for key in ("min_pixels", "max_pixels"):
            if limit := getattr(prompter.config, key):
                setattr(self._format, key, limit)
        self._turns: list[Turn] = []
        self._is_waiting = False
        self._prompts: Iterator[Prompt] = iter(())
        self._sent: Messages = []
        #: What was left out of the last prompt, if anything.
        self.shortened: str | None = None

    def messages(self, observation: Mapping[str, Any]) -> Messages:
        """The prompt for this observation, in OpenAI's form, with pictures as data URLs."""
        if self._is_waiting:  # the last call got no reply
            self._turns.pop()
        self._turns.append(self._turn(observation))
        self._is_waiting = True
        self._prompts = self._prompter.prompts(self._turns)
        self._sent, self.shortened = next(self._prompts)
        return self._sent

    def shorter(self) -> Messages | None:
        """Returns a prompt in place of one that was too long. If nothing more can be left out,
        it returns None, and you step with `end_episode('context_full')`.
        """
        if (prompt := next(self._prompts, None)) is None:
            return None
        self._sent, self.shortened = prompt
        return self._sent

    def action(self, reply: str, cut_off: bool = False) -> str:
        """Our action for the model's reply. One that does not parse gives an action error.

        `cut_off`: the reply ended at the token limit.
        """
        return self.decision(reply, cut_off).action

    def decision(self, reply: str, cut_off: bool = False, **details: Any) -> Decision:
        """The action, with the call to be stored. `details` are further fields of a `ModelCall`.

        Pass `reasoning` and `tool_calls` if your server gives them apart from the reply.

        `reply` and `cut_off` are as for `action`.
        """
        if not self._is_waiting:
            raise RuntimeError("there is no prompt to reply to: call messages() first")
        call = ModelCall(messages=self._sent, response=reply, **details)
        if self._format and call.tool_calls:
            whole = self._format.with_tool_calls(reply or "", call.tool_calls)
            reply = call.response = storable(whole)
        turn, self._is_waiting = self._turns[-1], False
        turn.reply, turn.action = reply, self._read(without_reasoning(reply), cut_off)
        if call.reasoning and self._keeps_reasoning:
            turn.reply = (
                f"<think>\n{call.reasoning.strip()}\n</think>\n\n{without_reasoning(reply)}"
            )
        if self._prompter.config.context == "window":
            for old in self._turns[: -self._prompter.screenshots]:
                old.pictures = []
        return Decision(turn.action, calls=[call])

    @property
    def _keeps_reasoning(self) -> bool:
        """An appended prompt has to hold all that the model has written."""
        is_appended = self._prompter.config.context == "append"
        return is_appended and bool(self._format and self._format.tool_responses != "never")

    def _turn(self, seen: Mapping[str, Any]) -> Turn:
        inputs, platform = self._prompter.config.inputs, self._platform
        for kind in inputs:
            if seen.get(_KEYS[kind]) is None:
                raise ConfigError(f"`inputs` has {kind}. Add it to `observation`.")
        self._size = (0, 0)
        pictures = [self._picture(seen[kind]) for kind in inputs if kind != "axtree"]
        goal = seen.get("goal_object", ())
        notes = [*seen.get("notes", ()), *(self._format.notes(seen) if self._format else ())]
        variables = {
            "actions": platform.actions,
            "backend": platform.name,
            "platform": platform.description,
            "goal": seen["goal"],
            # The chat opens with a greeting and the goal.
            "chat": tuple(seen.get("chat_messages", ())[1 + len(goal) :]),
            "last_action_error": seen["last_action_error"],
            "tabs": tuple(seen.get("open_pages_urls", ())),
            "url": seen["url"],
            "notes": tuple(map(storable, notes)),
            "axtree": seen["axtree_txt"] if "axtree" in inputs else None,
            "marks": "set_of_marks" in inputs,
            "width": self._size[0],
            "height": self._size[1],
        }
        goal_images = [_goal_image(part) for part in goal if part["type"] == "image_url"]
        system_prompt = self._format.system_prompt() if self._format else None
        is_tool_response = bool(self._format and self._format.tool_responses == "always") or (
            self._keeps_reasoning and any("</think>" in turn.reply for turn in self._turns)
        )
        return Turn(variables, pictures, goal_images, system_prompt, is_tool_response)

    def _picture(self, given: Any) -> str:
        """As a URL, in the size that the format asks for."""
        if hasattr(given, "png"):
            given = given.encoded()
        encoded = given if isinstance(given, bytes) else None
        image = Image.open(io.BytesIO(encoded)) if encoded else Image.fromarray(given)
        self._size = self._format.resize(*image.size) if self._format else image.size
        if self._format:
            self._format.screen, self._format.picture = image.size, self._size
        media_type = media_type_of(encoded or b"")
        if self._format and (box := self._format.zoom):
            part = image.convert("RGB").crop(box)
            scale = min(self._size[0] / part.width, self._size[1] / part.height)
            part = part.resize((math.ceil(part.width * scale), math.ceil(part.height * scale)))
            return data_url(encoded_as(part, media_type))
        if self._size == image.size:
            return data_url(encoded or as_png(image))
        resized = image.convert("RGB").resize(self._size, Image.Resampling.BICUBIC)
        return data_url(encoded_as(resized, media_type))

    def _read(self, answer: str, cut_off: bool) -> str:
        if self._format is None:
            return self._read_calls(answer, cut_off)
        self._format.zoom = None
        try:
            if cut_off:
                raise ActionError(_CUT_OFF)
            return self._format.parse(answer)
        except Exception as error:  # or a reply that trips the parser would void its episode
            reason = str(error) if isinstance(error, ActionError) else describe(error)
            return str(ActionCall("invalid_reply", (reason[:2000],)))

    def _read_calls(self, answer: str, cut_off: bool) -> str:
        if cut_off and answer.count("```") < 2:
            return _CUT_OFF  # the calls in it may be ones that the model was still weighing
        try:
            known = re.findall(r"^(\w+)\(", self._platform.actions, re.MULTILINE)
            return "\n".join(map(str, parse_calls(answer, known)))
        except ActionError as error:
            if re.search(
                "end_episode|mouse_triple_click", answer
            ):  # which the prompt does not offer
                return str(ActionCall("invalid_reply", (str(error),)))
            return answer  # the environment tells the model what is wrong with it


def _platform(backend: str | Platform) -> Platform:
    if isinstance(backend, Platform):
        return backend
    if find_spec("rollout.backends") is None:
        raise ConfigError(
            "the client knows a task's actions from its server. Use session.conversation()."
        )
    from rollout.backends.registry import find_backend
    from rollout.config.schema import EnvConfig

    return find_backend(backend).platform(EnvConfig())


def _goal_image(part: Mapping[str, Any]) -> dict[str, Any]:
    image = part["image_url"]
    return {"type": "image_url", "image_url": {"url": image} if isinstance(image, str) else image}
