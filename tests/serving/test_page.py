"""The pages, in Chromium."""

import re
import shutil
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

import fvtf

IN_STOCK = [{"column": "in_stock", "value": True}]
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


def expect_list(page, client, path="/recommend", where=IN_STOCK, **request):
    items = client.post(path, json={**request, "where": where, "k": 12}).json()["items"]
    expect(page.locator("#list .card")).to_contain_text([entry["item"] for entry in items])
    return items


def test_a_user_is_judged_by_keyboard_alone(visit, server):
    page = visit(server)
    expect_list(page, server.client, user="u0001")

    def tab_to(selector):
        for _ in range(70):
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
    neighbour = server.client.post("/similar", json={"item": best["item"], "where": IN_STOCK}).json()["items"][0][
        "item"
    ]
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
    page.get_by_label("A known user").check()
    expect_list(page, server.client, user="u0001")
    page.get_by_label("A new visitor").check()
    page.reload()
    expect_list(page, server.client, liked=["p0002", "p0005"])
    expect(page.locator("#picks [aria-pressed=true]")).to_have_count(2)
    page.locator("#list .card").first.click()
    expect(page.locator(".effects").first.locator("li")).to_have_count(2)
    whole = "all => all.every(e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight + 1)"
    assert page.locator(".name").evaluate_all(whole)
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
    items = server.client.post("/similar", json={"image": new_picture.base64, "where": IN_STOCK}).json()["items"]
    expect(page.locator(".neighbours .card").first).to_have_attribute("data-item", items[0]["item"])
    page.get_by_label("id", exact=True).fill("p0001")
    page.keyboard.press("Enter")
    expect(page.locator("#detail .problem")).to_contain_text("already an item")
    page.get_by_label("id", exact=True).fill("dropped")
    page.get_by_label("price").fill("cheap")
    page.locator(".neighbours .card").first.click()
    expect(page.locator(".subject")).to_be_visible()
    page.get_by_role("button", name="Back").click()
    expect(page.get_by_label("price")).to_have_value("cheap")
    held = []
    page.route("**/items", lambda route: held.append(route), times=1)
    with page.expect_request("**/items"):
        page.get_by_label("price").press("Enter")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("picture"))
    held[0].continue_()
    expect(page.locator("#detail .problem")).to_contain_text("'cheap'")
    page.get_by_label("price").fill("12.5")
    page.keyboard.press("Enter")
    expect(page.locator(".subject")).to_contain_text("price 12.5")
    expect(page.locator(".subject img")).to_be_visible()
    assert server.client.get("/items", params={"item": "dropped"}).json()["items"][0]["picture"]


def test_markup_stays_text_in_a_model_of_clicks_without_pictures(visit, host, plain_model, odd_ids):
    running = host(plain_model)
    page = visit(running)
    expect(page.locator("#list-note")).to_contain_text("clicks alone")
    page.locator("#user").fill(odd_ids[0])
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(odd_ids[0])
    best = expect_list(page, running.client, user=odd_ids[0], where=[])[0]
    expect(page.locator("#list .figure").first).to_have_text(f"{best['score']:.2f}")
    page.locator("#search").fill("<SCRIPT>")
    expect(page.locator("#catalogue .id")).to_have_text([odd_ids[0]])
    page.locator("#catalogue .card").click()
    expect(page.locator("#detail-title")).to_contain_text("<img src=x")
    expect(page.locator(".score")).to_contain_text("relative score")
    expect(page.locator("#try")).to_be_hidden()
    assert page.locator("main img, dialog img, body script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_a_funnels_list_is_for_the_chosen_goal(visit, host, shop):
    running = host(fvtf.train(fvtf.Dataset(shop / "orders.csv", positive="purchase"), effort="quick"))
    page = visit(running)
    expect(page.locator("#list-note")).to_contain_text("“purchase”")
    page.get_by_label("Goal").select_option("cart")
    expect(page.locator("#list-note")).to_contain_text("“cart”")
    expect_list(page, running.client, user="u0001", where=[], goal="cart")


def test_the_page_asks_for_the_token(visit, host, model_folder):
    page = visit(host(fvtf.load(model_folder), "s3cret"))
    page.get_by_role("textbox", name="Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("is wrong")
    page.route("**/model?", lambda route: route.abort(), times=1)
    page.get_by_role("textbox", name="Token").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    expect(page.locator("#list img")).to_have_count(12)


def test_only_a_named_origin_gets_lists_and_can_read_refusals(browser, host, plain_model, tmp_path):
    script = """([url, token, body]) => fetch(url, {
        method: "POST", body: JSON.stringify(body),
        headers: {"Authorization": `Bearer ${token}`, "Content-Type": "application/json"},
    }).then(async answer => [answer.status, Object.keys(await answer.json())[0]], () => "blocked")"""
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site, browser.new_page() as page:
        Thread(target=site.serve_forever, daemon=True).start()
        named = f"http://localhost:{site.server_port}"
        url = host(plain_model, "s3cret", read_token="open", origins=[named]).url
        page.goto(named)
        assert page.evaluate(script, [f"{url}/recommend", "open", {"liked": [1]}]) == [200, "items"]
        assert page.evaluate(script, [f"{url}/recommend", "open", {"k": 0}]) == [422, "detail"]
        assert page.evaluate(script, [f"{url}/recommend", "wrong", {}]) == [401, "detail"]
        assert page.evaluate(script, [f"{url}/audience", "open", {"item": 1}]) == [403, "detail"]
        page.goto(f"http://127.0.0.1:{site.server_port}")
        assert page.evaluate(script, [f"{url}/recommend", "open", {}]) == "blocked"
        site.shutdown()


def test_filters_and_other_lists_live_in_the_address(visit, server):
    page = visit(server)
    expect_list(page, server.client, user="u0001")
    page.get_by_label("Column").select_option("price")
    page.get_by_label("Comparison").select_option("<")
    page.get_by_label("Value").fill("20")
    page.keyboard.press("Enter")
    page.get_by_label("Rule").select_option("distinct")
    page.get_by_label("Column").select_option("category")
    page.get_by_role("button", name="Apply").click()
    page.get_by_label("Popular").check()
    page.reload()
    cheap = [{"column": "price", "op": "<", "value": 20}]
    items = expect_list(page, server.client, "/popular", IN_STOCK + cheap, days=30, distinct="category")
    expect(page.locator("#list .offer")).to_have_text([re.compile(r"^1?\d\.99$")] * len(items))
    page.get_by_role("button", name="One for each").click()
    page.get_by_label("Search by words").fill("red mug")
    page.keyboard.press("Enter")
    expect_list(page, server.client, "/similar", IN_STOCK + cheap, text="red mug", user="u0001")


def test_back_returns_to_the_item_before_and_then_to_the_page(visit, server):
    page = visit(server)
    first = expect_list(page, server.client, user="u0001")[0]["item"]
    page.locator("#list .card").first.click()
    page.locator(".neighbours .card").last.click()
    expect(page.locator(".subject")).not_to_contain_text(first)
    page.go_back()
    expect(page.locator(".subject")).to_contain_text(first)
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    page.go_forward()
    user = server.client.post("/audience", json={"item": first}).json()["users"][1]["user"]
    page.locator(".audience button").nth(1).click()
    expect_list(page, server.client, user=user)
    expect(page.locator("#detail")).to_be_hidden()


def test_a_user_is_found_by_part_of_an_id_with_a_whole_past(visit, host, model_folder):
    model = fvtf.load(model_folder)
    past = model.browse.history("u0042")
    model.remove(items=[past["passed"]["items"][0]["item"]])
    page = visit(host(model))
    page.locator("#user").fill("0042")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("user u0042")
    expect(page.locator("#history [data-absent=Delisted]").first).to_be_visible()
    page.get_by_role("button", name="more").first.click()
    expect(page.locator("#history .tile")).to_have_count(sum(min(part["total"], 48) for part in past.values()))


def test_the_page_outlives_a_server_that_is_away(visit, server):
    page = visit(server)
    expect(page.locator("#user-fields")).to_contain_text("age")
    page.route("**/*", lambda route: route.abort())
    page.locator("#user").fill("u0002")
    page.keyboard.press("Enter")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    expect(page.locator("#user-fields li, #history .tile, #list .card")).to_have_count(0)
    page.unroute("**/*")
    expect_list(page, server.client, user="u0002")
    expect(page.locator("#trouble")).to_be_hidden()


def test_every_example_of_the_docs_works_on_a_fresh_model(visit, host, own_folder):
    model = fvtf.load(own_folder, live=True)
    running, before = host(model), model.browse.search("item", limit=1000)
    page, asked = visit(running, "/docs"), []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    paths = running.client.get("/openapi.json").json()["paths"]
    expect(page.locator("summary")).to_have_count(sum(map(len, paths.values())))
    for call in page.locator("details").all():
        call.locator("summary").click()
        expect(call).to_have_attribute("aria-busy", "false")
        call.get_by_role("button", name="Send").dblclick()
        expect(call.locator("pre")).to_contain_text("200 OK")
    assert len(asked) == 5
    assert model.browse.search("item", limit=1000) == before
    assert model.browse.about()["users"] == 200
    page.route("**/*", lambda route: route.abort())
    call.get_by_role("button", name="Send").click()
    expect(call.locator("pre")).to_have_text(re.compile("^The server does not answer"))
