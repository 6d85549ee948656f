"""An agent on the `mcp` and `openai` packages' own clients. It streams its model's replies."""

import asyncio
import json
import os

import openai
from mcp import Client


async def main():
    model = openai.AsyncOpenAI()
    async with Client(os.environ["ROLLOUT_MCP_URL"]) as client:
        tools = [
            {"type": "function", "function": {"name": x.name, "parameters": x.input_schema}}
            for x in (await client.list_tools()).tools
        ]
        seen = await client.call_tool("observe")
        assert os.environ["ROLLOUT_GOAL"] in seen.content[0].text
        assert seen.content[1].mime_type == "image/png"
        messages = [{"role": "user", "content": seen.content[0].text}]
        while True:
            request = {"model": "its-own", "messages": messages, "tools": tools, "temperature": 0}
            async with model.chat.completions.stream(**request) as stream:
                reply = (await stream.get_final_completion()).choices[0].message
            if not reply.tool_calls:
                return print(f"key {os.environ.get('REAL_KEY')}\n{reply.content}")
            for call in reply.tool_calls:
                seen = await client.call_tool(
                    call.function.name, json.loads(call.function.arguments)
                )
                messages.append({"role": "user", "content": seen.content[0].text})


asyncio.run(main())
