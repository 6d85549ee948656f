"""What the formats of hosted models share. Their services describe the tools themselves."""

from rollout.models.formats.pointing import PointingFormat

_PROMPT = """\
You operate {device} to carry out the user's task. The screen shows nothing else, and nobody can \
answer a question, so act without asking. When you are done, reply with your answer and no call."""
EMPTY_REPLY = "The reply has no action and no answer."


class HostedFormat(PointingFormat):
    """Its `max_pixels` stays below the size at which the service would shrink a picture, since the
    model's coordinates would then be others."""

    def system_prompt(self) -> str:
        return _PROMPT.format(device="a phone" if self.is_phone else "a web page")
