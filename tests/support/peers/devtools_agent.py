"""An agent that does what its goal names through its DevTools address, and prints what came of it."""

import json
import os
import urllib.request

import websocket

URL, GOAL = os.environ["ROLLOUT_CDP_URL"], os.environ["ROLLOUT_GOAL"]


def ask_model():
    body = json.dumps({"messages": [{"role": "user", "content": "Next?"}]}).encode()
    key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, key)).read()


def call(method, session=None, **params):
    socket.send(json.dumps({"id": 1, "method": method, "params": params} | (session or {})))
    while (reply := json.loads(socket.recv())).get("id") != 1:
        pass
    return reply.get("result", reply.get("error"))


if GOAL == "playwright":
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.connect_over_cdp(URL)
        (page,) = browser.contexts[0].pages
        ask_model()
        page.get_by_text("On").click()
        ask_model()
        other = browser.contexts[0].new_page()
        other.goto(page.url.replace("second", "third"))
        ask_model()
        print(page.evaluate("localStorage.seen = (localStorage.seen ?? '') + 'x'"))
        browser.close()
    raise SystemExit

socket = websocket.create_connection(URL)
(tab,) = call("Target.getTargets")["targetInfos"]
page = call("Target.attachToTarget", targetId=tab["targetId"], flatten=True)
if GOAL == "crash":
    socket.send(json.dumps({"id": 2, "method": "Page.crash", **page}))
    socket.recv()
    ask_model()
elif GOAL == "close":
    call("Target.closeTarget", targetId=tab["targetId"])
    call("Browser.close")
else:
    replies = [
        call("Page.navigate", page, url=GOAL),
        call("Page.navigate", page, url="file:///etc/hostname"),
        call("Target.createTarget", url="chrome://version"),
        call("Target.createBrowserContext", page),
        call("Browser.crash"),
        call("Runtime.evaluate", {"sessionId": "0" * 32}, expression="1"),
    ]
    print(sum(bool(each.get("message") or each.get("errorText")) for each in replies))
