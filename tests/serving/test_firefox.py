"""The pages in a stock Firefox, through WebDriver BiDi. Playwright needs commands that its long-term release lacks."""

import itertools
import json
import re
import shutil
import subprocess
from functools import partial

import pytest
from websockets.sync.client import connect

FOUND = """const found = async (selector) => {
    for (let tries = 0; tries < 1200 && !document.querySelector(selector); tries++) {
        await new Promise((resolve) => setTimeout(resolve, 50));
    }
    return document.querySelector(selector);
};"""


@pytest.fixture
def firefox(tmp_path):
    """Opens an address, and gives what the body of an async function returns there."""
    if not (program := shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    command, numbers = [program, "--headless", "--profile", tmp_path, "--remote-debugging-port=0"], itertools.count()

    def send(socket, method, **params):
        socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        return json.loads(socket.recv(120))["result"]

    def run(send, url, script):
        context = send("browsingContext.create", type="tab")["context"]
        send("browsingContext.navigate", context=context, url=url, wait="complete")
        expression = f"(async () => {{ {FOUND} {script} }})()"
        answer = send("script.evaluate", expression=expression, target={"context": context}, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"]["value"]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, open_timeout=120) as socket:
                send(socket, "session.new", capabilities={})
                yield partial(run, partial(send, socket))
        finally:
            process.terminate()


def test_an_item_opens_and_closes_and_the_docs_send_a_call(firefox, host, plain_model):
    url = host(plain_model).url
    script = """(await found("#list .card")).click();
        const subject = (await found("#detail[open] .subject")).textContent;
        await found("#detail .neighbours .card");
        history.back();
        return (await found("#detail:not([open])")) && subject;"""
    assert plain_model.recommend(["7"])["item"][0] in firefox(f"{url}/#user=7", script)
    script = """(await found("details")).open = true;
        (await found("details[aria-busy=false] button")).click();
        return (await found("pre:not([hidden])")).textContent;"""
    assert firefox(f"{url}/docs", script).startswith("200 OK")
