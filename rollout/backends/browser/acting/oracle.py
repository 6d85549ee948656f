"""Notices when a task's `cheat` does what no agent could, so that the task is not trusted."""

from typing import Any

from rollout.backends.browser.isolation.context import TabbedContext
from rollout.core.types import ORACLE_ONLY


class OracleWatch:
    """Watches one call of `cheat`, and the settling that follows it."""

    def __init__(self, context: TabbedContext, task: Any) -> None:
        self._context, self._accepts = context, context.slot.config.dialogs == "accept"
        self._offers_files = bool(getattr(task, "upload_files", ()))
        # A listener that `setup` has added answers for agents too.
        self._task_answers = (
            context.has_listener("dialog") or context.slot.config.dialogs == "agent"
        )
        context.slot.dialogs.answers.clear()
        context.tab.ask_frames("watchDialogs")
        context.slot.leftovers.calls.has_chosen_files = False
        context.slot.router.guard.opened_by_task.clear()

    def finding(self) -> str:
        """Returns the step's action error, or an empty text."""
        slot = self._context.slot
        for dialog, is_accepted, text in () if self._task_answers else slot.dialogs.answers:
            kind = dialog["type"]
            if kind in ("confirm", "prompt") and is_accepted and not self._accepts:
                return (
                    f"{ORACLE_ONLY} it accepted a {kind}(), which is dismissed for agents. "
                    "Set browser.dialogs to accept or agent, or answer it in a listener that setup "
                    "adds."
                )
            is_own_text = kind == "prompt" and text != dialog.get("defaultPrompt", "")
            if self._accepts and kind != "alert" and (is_own_text or not is_accepted):
                return (
                    f"{ORACLE_ONLY} it gave its own answer to a {kind}(). "
                    "Answer it in a listener that setup adds."
                )
        if "replaced dialog" in slot.leftovers.traces:
            return f"{ORACLE_ONLY} it replaced confirm() or prompt(). Do that in setup."
        if slot.leftovers.calls.has_chosen_files and not self._offers_files:
            return f"{ORACLE_ONLY} it uploaded a file. List the file in the task's upload_files."
        for url in slot.router.guard.opened_by_task:
            return f"{ORACLE_ONLY} it opened {url:.200}. List the host in the task's allowed_hosts."
        return ""
