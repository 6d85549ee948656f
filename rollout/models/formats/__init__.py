"""The ways in which vision models write their actions."""

from rollout.models.formats.anthropic_computer import AnthropicComputer
from rollout.models.formats.base import ReplyFormat
from rollout.models.formats.fara import Fara
from rollout.models.formats.openai_computer import OpenAiComputer
from rollout.models.formats.qwen import Qwen3, Qwen25, Qwen35
from rollout.models.formats.ui_tars import UiTars, UiTars15

FORMATS: dict[str, type[ReplyFormat]] = {
    "qwen2.5-vl": Qwen25,
    "qwen3-vl": Qwen3,
    "qwen3.5": Qwen35,
    "fara": Fara,
    "ui-tars": UiTars,
    "ui-tars-1.5": UiTars15,
    "openai-computer": OpenAiComputer,
    "anthropic-computer": AnthropicComputer,
}
