"""browser-use as its own manual shows it, with the addresses of its episode."""

import asyncio
import os

from browser_use import Agent, Browser, ChatOpenAI


async def main():
    browser = Browser(cdp_url=os.environ["ROLLOUT_CDP_URL"])
    llm = ChatOpenAI(model="any")
    agent = Agent(os.environ["ROLLOUT_GOAL"], llm, browser=browser, use_judge=False)
    print((await agent.run()).final_result())


asyncio.run(main())
