"""The pages, in Chromium."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

import fvtf

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as chromium,
    ):
        yield chromium


@pytest.fixture
def visit(browser):
    """Opens an address. Any script error, broken policy or request to another place fails the test."""
    faults = []

    def opened(server, path="/", **options):
        page = stack.enter_context(browser.new_page(**options))
        own = (server.url, "blob:")
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(server.url + path)
        return page

    with ExitStack() as stack:
        yield opened
    assert not faults


def expect_list(page, client, **request):
    items = client.post("/recommend", json={**request, "k": 12}).json()["items"]
    expect(page.locator("#list .card")).to_contain_text([entry["item"] for entry in items])
    return items


def test_a_user_is_judged_by_keyboard_alone(visit, server):
    page = visit(server)
    expect_list(page, server.client, user="u0001")

    def tab_to(selector):
        for _ in range(50):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#user")
    page.keyboard.type("u0007\n")
    best = expect_list(page, server.client, user="u0007")[0]
    expect(page.locator("#list img").last).to_have_js_property("naturalWidth", 224)
    expect(page.locator("#history img").first).to_be_visible()
    tab_to("#list .card")
    page.keyboard.press("Enter")
    figure = page.locator(".score strong").inner_text()
    assert float(figure.strip(">%")) == pytest.approx(100 * best["score"], abs=1)
    expect(page.locator(".effects").first.locator(".picture")).to_have_count(6)
    neighbour = server.client.post("/similar", json={"item": best["item"]}).json()["items"][0]["item"]
    expect(page.locator(".neighbours .card").first).to_have_attribute("data-item", neighbour)
    tab_to(".neighbours .card")
    page.keyboard.press("Enter")
    expect(page.locator(".subject")).to_contain_text(neighbour)
    page.keyboard.press("Escape")
    expect(page.locator("#list .card").first).to_be_focused()


def test_a_visitor_clicks_pictures_on_a_phone(visit, server):
    page = visit(server, viewport={"width": 340, "height": 700}, color_scheme="dark")
    expect_list(page, server.client, user="u0001")
    page.get_by_label("A new visitor").check()
    for item in ("p0002", "p0003", "p0005", "p0003"):
        page.locator(f"#picks [data-item={item}]").click()
    expect_list(page, server.client, liked=["p0002", "p0005"])
    page.reload()
    expect_list(page, server.client, liked=["p0002", "p0005"])
    expect(page.locator("#picks [aria-pressed=true]")).to_have_count(2)
    page.locator("#list .card").first.click()
    expect(page.locator(".effects").first.locator("li")).to_have_count(2)
    for element in ("html", "#detail"):
        assert page.locator(element).evaluate("element => element.scrollWidth <= element.clientWidth")


def test_a_dropped_picture_finds_its_neighbours_and_joins_the_catalogue(visit, server, new_picture):
    page = visit(server)
    expect(page.get_by_role("button", name="Try a picture")).to_be_visible()
    script = """bytes => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
        return transfer;
    }"""
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(script, list(new_picture.content))})
    items = server.client.post("/similar", json={"image": new_picture.base64, "k": 6}).json()["items"]
    expect(page.locator(".neighbours .card").first).to_have_attribute("data-item", items[0]["item"])
    page.get_by_label("id", exact=True).fill("p0001")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text("already an item")
    page.get_by_label("id", exact=True).fill("dropped")
    page.keyboard.press("Enter")
    expect(page.locator(".subject img")).to_be_visible()
    assert server.client.get("/items", params={"item": "dropped"}).json()["items"][0]["picture"]


def test_markup_stays_text_in_a_model_of_clicks_without_pictures(visit, host, plain_model, odd_ids):
    running = host(plain_model)
    page = visit(running)
    expect(page.locator("#list-note")).to_contain_text("clicks alone")
    page.locator("#user").fill(odd_ids[0])
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(odd_ids[0])
    best = expect_list(page, running.client, user=odd_ids[0])[0]
    expect(page.locator("#list .figure").first).to_have_text(f"{best['score']:.2f}")
    page.locator("#search").fill("<SCRIPT>")
    expect(page.locator("#catalogue .id")).to_have_text([odd_ids[0]])
    page.locator("#catalogue .card").click()
    expect(page.locator("#detail-title")).to_contain_text("<img src=x")
    expect(page.locator(".score")).to_contain_text("relative score")
    expect(page.locator("#try")).to_be_hidden()
    assert page.locator("main img, dialog img, body script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_the_page_asks_for_the_token(visit, host, model_folder):
    page = visit(host(fvtf.load(model_folder), "s3cret"))
    page.get_by_role("textbox", name="Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("is wrong")
    page.get_by_role("textbox", name="Token").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.locator("#list img")).to_have_count(12)


def test_the_openapi_page_lists_every_call_and_sends_one(visit, server):
    page = visit(server, "/docs")
    paths = server.client.get("/openapi.json").json()["paths"]
    expect(page.locator("summary")).to_have_count(sum(map(len, paths.values())))
    call = page.locator("details", has=page.locator("summary", has_text="/recommend"))
    call.locator("summary").click()
    expect(call).to_contain_text("candidates")
    call.get_by_role("button", name="Send").click()
    expect(call.locator("pre")).to_contain_text('"score"')
