import json
import shutil
import subprocess

import pytest

from tests.support.documents.scripts import js
from tests.support.flows import chain

SAMPLES = """
let seed = 7;
const pick = (choices) => choices[(seed = (seed * 48271) % 2147483647) % choices.length];
const many = (make) => Array.from({length: 300}, make);
const number = () => pick([1, -1]) * pick([1.005, 999.9996, 1234567.891, 0.5, 2.5, 12, 1e21, 1e-7, Infinity]);
const style = () => pick([{}, {style: "percent"}, {style: "currency", currency: "USD"}]);
const digits = () => pick([{}, {maximumFractionDigits: 0}, {maximumFractionDigits: 2}, {minimumFractionDigits: 4}]);
const word = () => Array.from({length: pick([1, 2, 3])}, () => pick([..."aAbBéEeZ _-.019"])).join("");
const order = () => pick([{}, {numeric: true}, {sensitivity: "base"}, {sensitivity: "accent"}]);
const date = () => new Date(1.7e12 + pick([0, 1, 2, 3, 14, 999]) * 3.6e6);
return [
  ...many(() => number().toLocaleString("en-US", {...style(), ...digits()})),
  ...many(() => [word(), word(), order()]).map(([a, b, options]) => [a, b, a.localeCompare(b, "en", options)]),
  ...many(() => date()[pick(["toLocaleString", "toLocaleDateString", "toLocaleTimeString"])]("en-US")),
];
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not here to compare with")
async def test_locale_methods_agree_with_v8(run_flow):
    program = f"console.log(JSON.stringify((() => {{{SAMPLES}}})()))"
    printed = subprocess.check_output([shutil.which("node"), "-e", program], env={"TZ": "UTC"}, text=True)
    run = await run_flow(chain(js("samples", SAMPLES)))
    assert run.output == json.loads(printed.replace("\u202f", " ")), run.error


@pytest.mark.parametrize(
    "code", ["(1).toLocaleString('de-DE')", "new Date().toLocaleDateString('en', {month: 'long'})"]
)
async def test_a_locale_or_an_option_that_is_not_here_is_refused_and_not_ignored(run_flow, code):
    assert "RangeError" in (await run_flow(chain(js("a", f"return {code}")))).error
