"""A bad connection between a tab and the server. Requests arrive, and their replies are delayed or lost."""

import asyncio
import re
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Error

from tests.support.browser import BROWSER, PATIENCE_MS

_PROBE = "/api/probe"
_WRAP_FETCH = """path => {
    const plain = window.fetch, held = {arrival: Promise.withResolvers(), fate: Promise.withResolvers()};
    window.fetch = async (url, options) => {
        const reply = await plain(url, options);
        if (held.taken || (options?.method ?? "GET") === "GET" || !new RegExp(path).test(reply.url)) return reply;
        held.taken = true;
        held.arrival.resolve();
        await held.fate.promise;
        options.signal?.throwIfAborted();
        return reply;
    };
    return held;
}"""


class HeldReply:
    def __init__(self, session, paused):
        self._session, self._id = session, {"requestId": paused["requestId"]}

    async def deliver(self):
        with suppress(Error):  # The page may have given the request up.
            await self._session.send("Fetch.continueRequest", self._id)

    async def cut(self):
        await self._session.send("Fetch.failRequest", self._id | {"errorReason": "ConnectionReset"})


class ReplyHeldInPage:
    def __init__(self, handle):
        self._handle = handle

    async def arrival(self):
        await self._handle.evaluate("held => held.arrival.promise")
        return self

    async def deliver(self):
        with suppress(Error):  # The page may have been left.
            await self._handle.evaluate("held => held.fate.resolve()")

    async def cut(self):
        await self._handle.evaluate("held => held.fate.reject(new TypeError('NetworkError'))")


def holding_reply(tab, path):
    """Gives a future of the reply to the tab's next change at a path that matches. The server has sent it by then."""
    return (_holding_by_devtools if BROWSER == "chromium" else _holding_in_page)(tab, path)


@asynccontextmanager
async def _holding_in_page(tab, path):
    """Playwright cannot pause a reply in Firefox, so the page's `fetch` waits in its place."""
    reply = ReplyHeldInPage(await tab.page.evaluate_handle(_WRAP_FETCH, path))
    async with asyncio.timeout(PATIENCE_MS / 1000):
        yield asyncio.ensure_future(reply.arrival())
    await reply.deliver()


@asynccontextmanager
async def _holding_by_devtools(tab, path):
    session, held = await tab.page.context.new_cdp_session(tab.page), asyncio.Future()
    intercepting = asyncio.Event()

    async def intercept(paused):
        request, reply = paused["request"], HeldReply(session, paused)
        if request["url"].endswith(_PROBE):
            intercepting.set()
        if not held.done() and request["method"] != "GET" and re.search(path, request["url"]):
            held.set_result(reply)
        else:
            await reply.deliver()

    session.on("Fetch.requestPaused", intercept)
    await session.send("Fetch.enable", {"patterns": [{"urlPattern": "*/api/*", "requestStage": "Response"}]})
    async with asyncio.timeout(PATIENCE_MS / 1000):
        # Requests still get past for a moment after Chromium has said that it intercepts them.
        while not intercepting.is_set():
            await tab.page.evaluate("path => fetch(path).then(reply => reply.text())", _PROBE)
        yield held
    await session.send("Fetch.disable")


async def press_and_lose_reply(tab, button, path):
    async with holding_reply(tab, path) as held:
        await tab.press(button)
        await (await held).cut()
    await tab.shows("No reply came")


async def spot_of(control):
    """Where a finger would tap it, once it can be tapped."""
    await control.click(trial=True)
    box = await control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def click_twice(tab, control):
    """On one spot, whatever has come to lie there."""
    spot = await spot_of(control)
    await tab.page.mouse.click(*spot)
    await asyncio.sleep(0.25)
    await tab.page.mouse.click(*spot)
