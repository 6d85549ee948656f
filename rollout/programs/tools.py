"""An episode's actions as MCP tools."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.requests import Request

from rollout.actions.sets import ActionSet
from rollout.core.errors import ActionError, suggest
from rollout.core.messages import data_url, pictures_in
from rollout.core.types import Transition

OVER = "The episode is over."
_OBSERVE = types.Tool(
    name="observe",
    description="Show the goal and the screen. This takes no step.",
    input_schema={"type": "object", "properties": {}},
)


class ToolEpisode(Protocol):
    """Both calls raise ActionError once the episode has ended."""

    @property
    def action_set(self) -> ActionSet: ...

    async def observe(self) -> Transition: ...

    async def act(self, action: str) -> Transition: ...


class Tools(StreamableHTTPASGIApp):
    """An ASGI app, which answers while `session_manager.run()` is open. It checks no caller."""

    def __init__(self, episode_of: Callable[[Request], ToolEpisode]) -> None:
        self._episode_of = episode_of
        server = Server("gui-rollout", on_list_tools=self._list, on_call_tool=self._call)
        super().__init__(StreamableHTTPSessionManager(server, json_response=True, stateless=True))

    async def _list(self, context: Any, params: Any) -> types.ListToolsResult:
        offered = self._episode_of(context.request).action_set.types
        tools = [
            types.Tool(name=name, description=inspect.getdoc(x.method), input_schema=x.schema)
            for name, x in offered.items()
            if x.listed or name == "end_episode"
        ]
        return types.ListToolsResult(tools=[_OBSERVE, *tools])

    async def _call(self, context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        episode = self._episode_of(context.request)
        try:
            if call.name == _OBSERVE.name:
                return _shown(await episode.observe(), is_look=True)
            return _shown(await episode.act(_action_of(call, episode.action_set)), is_look=False)
        except ActionError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)


def _action_of(call: types.CallToolRequestParams, actions: ActionSet) -> str:
    """A wrong call costs a step, as a reply that cannot be read does."""
    arguments = call.arguments or {}
    if call.name not in actions.types:
        reason = f"There is no tool {call.name!r:.80}. {suggest(call.name[:80], actions.types)}"
    elif odd := [name for name in arguments if not name.isidentifier()]:
        reason = f"{call.name} has no argument {odd[0]!r:.80}."
    else:
        return f"{call.name}({', '.join(f'{key}={x!r}' for key, x in arguments.items())})"
    return f"invalid_reply({reason!r})"


def _shown(transition: Transition, is_look: bool) -> types.CallToolResult:
    """Nothing of the reward or of the task's info, which a policy is not shown either."""
    seen = transition.observation
    error = "" if is_look else seen["last_action_error"]
    said = [each["message"] for each in seen["chat_messages"] if each["role"] == "user"]
    lines = [
        f"Goal: {seen['goal']}" if is_look else "",
        *(f"The user has said: {text}" for text in said if text not in seen["goal"]),
        error and f"Error: {error}",
        OVER if transition.over else "",
        f"Address: {seen['url']}",
        *(() if "axtree_txt" in seen else seen.get("notes", ())),
        seen.get("axtree_txt"),
    ]
    content: list[Any] = [_text("\n".join(filter(None, lines)))]
    urls = pictures_in(list(seen["goal_object"])) if is_look else []
    if picture := seen.get("set_of_marks") or seen.get("screenshot"):
        urls.append(data_url(picture.encoded()))
    for head, _, data in (url.partition(";base64,") for url in urls):
        if data:
            content.append(types.ImageContent(data=data, mime_type=head.removeprefix("data:")))
    return types.CallToolResult(content=content, is_error=bool(error))


def _text(text: str) -> types.TextContent:
    return types.TextContent(text=text)
