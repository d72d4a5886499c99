"""The dashboard in a real Chromium, or with `TEST_BROWSER=firefox` in Debian's Firefox."""

import asyncio
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from playwright.async_api import Error, async_playwright, expect

from sealflow.activities.programs import cache_folder
from sealflow.service.page.bundling import install_packages
from sealflow.service.page.files import CHECKOUT, find_node
from sealflow.settings.config import Config
from tests.support.servers.debian import install_from_apt

BROWSER = os.environ.get("TEST_BROWSER", "chromium")
PATIENCE_MS = 60_000
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}
_HEADLESS_SHELL = "chromium-headless-shell"
"""Chromium without the browser's own windows, in which a test takes a third less of the processor."""
_NAMES = (_HEADLESS_SHELL, "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(found => ["serious", "critical"].includes(found.impact))
    .map(found => `${found.id}: ${found.nodes[0].html} ${found.nodes[0].failureSummary}`)"""
_OVERFLOWS = "() => [...document.querySelectorAll('html, main, dialog')].some(one => one.scrollWidth > one.clientWidth)"
_FOR_FIREFOX = """
    // Playwright fills a field by setting its value in the page, which React takes for a change of its own.
    addEventListener("input", ({isTrusted, target}) => isTrusted || target._valueTracker?.setValue("\\0"), true);
    // It also reports no download that a script starts, so the file is taken as the page hands it over.
    const createObjectURL = URL.createObjectURL;
    URL.createObjectURL = blob => createObjectURL(window.savedFile = blob);
"""


def _on_path():
    """Ubuntu's `chromium-browser` may be a script that only says to install a snap, so each is tried."""
    found = filter(None, map(shutil.which, _NAMES))
    return next(
        (path for path in found if subprocess.run([path, "--version"], capture_output=True).returncode == 0), None
    )


def chromium():
    """The one on PATH, else Debian's where we may install it. None stands for Playwright's own build."""
    cache = cache_folder(Config.load(None))
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "chromium.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if found := _on_path():
            return found
        install_from_apt(_HEADLESS_SHELL)
        if not (found := _on_path()):
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
        return found


def firefox():
    if not shutil.which("firefox-esr"):
        install_from_apt("firefox-esr")
    return shutil.which("firefox-esr") or pytest.fail("TEST_BROWSER=firefox needs firefox-esr on PATH.")


def _launch(playwright):
    if BROWSER == "firefox":
        # This channel drives a stock Firefox by WebDriver BiDi. The default one needs Playwright's patched build.
        return playwright.firefox.launch(channel="moz-firefox", executable_path=firefox())
    if BROWSER != "chromium":
        pytest.fail(f"TEST_BROWSER is {BROWSER!r}. Set it to chromium or firefox.")
    return playwright.chromium.launch(executable_path=chromium())


async def axe_source():
    script = CHECKOUT / "node_modules" / "axe-core" / "axe.min.js"
    # Other tests, and `scripts/check`, may be installing the same packages.
    with (CHECKOUT / "package.json").open() as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        if not script.exists():
            install_packages(await find_node(Config.load(None)), CHECKOUT, "--include=dev")
        return script.read_text()


@asynccontextmanager
async def running_browser():
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright, await _launch(playwright) as browser:
        yield browser


class Dashboard:
    """One person's tab. `faults` gathers uncaught errors, policy breaches, and fields that the API does not know."""

    def __init__(self, page, api):
        self.page, self.api, self.faults = page, api, []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.answering(True)
        page.on("dialog", self._answer)
        page.on("response", self._note_unknown_fields)

    def answering(self, agrees):
        """From now on the page's questions get this answer. Gives the queue of their texts."""
        self._agrees, self._questions = agrees, asyncio.Queue()
        return self._questions

    async def _answer(self, dialog):
        await (dialog.accept() if self._agrees else dialog.dismiss())
        self._questions.put_nowait(dialog.message)

    async def _note_unknown_fields(self, reply):
        with suppress(Error):  # The page may have moved on.
            if reply.status == 400 and re.search("UNKNOWN_(FIELD|PARAMETER)", said := await reply.text()):
                self.faults.append(f"{reply.url}: {said}")

    async def visit(self, path):
        await self.page.goto(f"{self.api.url}/#{path}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def node(self, node_id):
        return self.page.locator(f'.react-flow__node[data-id="{node_id}"]')

    async def press(self, *names):
        for name in names:
            await self.button(name).click()

    async def shows(self, text):
        await expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    async def fill(self, values):
        for label, text in values.items():
            await self.field(label).fill(text)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def figure(self, title):
        return self.page.get_by_role("figure", name=title, exact=True)

    async def save(self):
        """Saves a dialog's form, which closes once the server has taken it."""
        await self.press("Save")
        await expect(self.page.get_by_role("dialog")).to_be_hidden()

    async def audit(self, view):
        """Fails on what axe finds serious, and on a view that is wider than the screen."""
        if not await self.page.evaluate("'axe' in window"):
            await self.page.evaluate(await axe_source())
        if folder := os.environ.get("SCREENSHOTS"):
            await self.page.screenshot(path=Path(folder, f"{view}-{self.page.viewport_size['width']}.png"))
        assert not (serious := await self.page.evaluate(_SERIOUS)), f"{view}: {serious}"
        assert not await self.page.evaluate(_OVERFLOWS), f"{view} is wider than the screen"

    async def choose_file(self, content, name="file.json"):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        await self.page.locator("[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})

    async def downloaded(self, button):
        if BROWSER == "firefox":
            await self.page.evaluate("delete window.savedFile")
            await self.press(button)
            async with asyncio.timeout(PATIENCE_MS / 1000):
                while not await self.page.evaluate("'savedFile' in window"):
                    await asyncio.sleep(0.1)
            return bytes(await self.page.evaluate("async () => [...await savedFile.bytes()]"))
        async with self.page.expect_download() as download:
            await self.press(button)
        return (await (await download.value).path()).read_bytes()


@asynccontextmanager
async def signed_in_tab(browser, api, user="ada", **options):
    """A tab that was opened with a sign-in link."""
    link = await api.ok("POST", "/api/admin/sign-in-links", {"userId": user})
    async with await browser.new_context(**{"viewport": DESKTOP} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        if BROWSER == "firefox":
            await context.add_init_script(_FOR_FIREFOX)
        dashboard = Dashboard(await context.new_page(), api)
        await dashboard.page.goto(link["url"], timeout=240_000)  # The first visit may build the page.
        await expect(dashboard.page.get_by_role("navigation")).to_be_visible()
        yield dashboard
        assert not dashboard.faults, dashboard.faults
