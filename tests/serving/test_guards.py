import base64
import hmac
import http.client
import io
import itertools
import json
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

import fvtf
from fvtf.serving import serve

JSON = {"content-type": "application/json"}
EVENT = {"events": [{"user": "intruder", "item": "p0001", "clicked": 1}]}


def test_other_addresses_need_a_token(model_folder):
    with pytest.raises(fvtf.ConfigError, match="needs a token"):
        serve(model_folder, "0.0.0.0", 0)


def test_a_busy_port_is_named(server):
    port = server.client.base_url.port
    with pytest.raises(fvtf.ConfigError, match=f"port {port}: .*in use"):
        serve(server.folder, port=port)


def test_the_token_guards_all_but_health_and_the_empty_pages(host, plain_model):
    client = host(plain_model, "s3cret").client
    paths = client.get("/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for method, given in itertools.product(methods, ["", "Bearer", "Bearer s3cre", "Basic s3cret", b"Bearer \xff"]):
            status = client.request(method, path, headers={"authorization": given}).status_code
            assert status == (200 if path == "/health" else 401), path
    right = {"authorization": "Bearer s3cret", "host": "shop.example"}
    assert client.post("/recommend", json={}, headers=right).status_code == 200
    assert [client.get(path).status_code for path in ("/", "/docs", "/static/page.js")] == [200] * 3


def test_the_read_token_allows_only_lists(host, plain_model):
    client, reader = host(plain_model, "s3cret", read_token="open").client, {"authorization": "Bearer open"}
    bodies = {"/recommend": {"liked": [1]}, "/similar": {"item": 1}, "/popular": {}}
    for path, methods in {**client.get("/openapi.json").json()["paths"], "/added-later": ["get", "post"]}.items():
        for method in methods:
            status = client.request(method, path, json=bodies.get(path, {}), headers=reader).status_code
            assert status == (200 if path in (*bodies, "/health") else 403), path
    assert "1 MB" in client.post("/similar", json={"image": "A" * 10**6}, headers=reader).json()["detail"]


def test_the_read_token_learns_nothing_of_a_user_without_their_signature(host, plain_model):
    client = host(plain_model, "s3cret", read_token="open").client

    def ask(path="/recommend", token="open", **body):
        response = client.post(path, json=body, headers={"authorization": f"Bearer {token}"})
        return response.status_code, response.json()

    own = hmac.new(b"s3cret", b"7", "sha256").hexdigest()
    assert ask(user=7, signature=own) == ask(user=7, token="s3cret") != ask()
    refusal = ask(user="nobody")
    assert refusal[0] == 403
    for signature in ("", own, "é", hmac.new(b"open", b"8", "sha256").hexdigest()):
        assert ask(user=8, signature=signature) == ask("/similar", item=1, user=8, signature=signature) == refusal
    assert ask(history=[{"user": 8, "item": 1}]) == ask(history=[{"user": "nobody", "item": 1}])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"read_token": "open"}, "secret token"),
        ({"token": "same", "read_token": "same"}, "secret token"),
        ({"allow_origin": "https://shop.example"}, "secret token"),
        ({"token": "t", "allow_origin": ["*"]}, "not an origin"),
        ({"token": "t", "allow_origin": ["https://shop.example/cart"]}, "not an origin"),
        ({"token": "two words"}, "ASCII"),
        ({"workers": 0}, "from 1"),
    ],
)
def test_unsafe_settings_are_refused(tmp_path, options, cause):
    with pytest.raises(fvtf.ConfigError, match=cause):
        serve(tmp_path, port=0, **options)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
        {"host": "localhost.rebound.example"},
    ],
)
def test_other_sites_can_neither_write_nor_read(client, headers):
    for response in (client.post("/events", json=EVENT, headers=headers), client.get("/users", headers=headers)):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert client.get("/users", params={"user": "intruder"}).json()["total"] == 0


def test_what_a_form_can_send_is_refused(client):
    for headers in ({}, {"content-type": "text/plain"}, {"content-type": "text/plain; application/json"}):
        assert client.post("/events", content=json.dumps(EVENT), headers=headers).status_code == 415


def test_own_names_and_links_to_the_page_are_let_in(server, client):
    for headers in ({"host": "localhost:9"}, {"host": "[::1]:9"}, {"origin": server.url}):
        assert client.post("/recommend", json={}, headers=headers).status_code == 200
    page = client.get("/", headers={"sec-fetch-site": "cross-site"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_a_request_cannot_name_a_file_or_a_link(server, client, shop):
    picture, table = str(shop / "images" / "p0001.jpg"), str(shop / "events.csv")
    attempts = [("/similar", {"image": picture}), ("/items", {"images": str(shop / "images")})]
    for source in (picture, f"{server.url}/thumbnail?item=p0001"):
        attempts += [
            ("/items", {"items": [{"item": "x", name: source}]}) for name in ("image", " IMAGE_", "image:token")
        ]
        attempts += [("/items", {"images": {"x": source}})]
    attempts += [
        (path, {name: table}) for path, name in [("/predict", "rows"), ("/events", "events"), ("/items", "items")]
    ]
    attempts += [("/recommend", {"candidates": table}), ("/recommend", {"where": "price < 20"})]
    assert [client.post(path, json=body).status_code for path, body in attempts] == [422] * len(attempts)
    assert client.get("/items", params={"item": "x"}).json()["total"] == 0


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/recommend", '{"user": ', "not JSON"),
        ("/recommend", "", "not JSON"),
        ("/recommend", '{"usr": "u0001"}', "no field 'usr'. The fields are: k, where"),
        ("/recommend", '{"user": " "}', "empty"),
        ("/recommend", '{"user": 1e300}', "float"),
        ("/recommend", '{"liked": ["nothing"]}', "no item 'nothing'"),
        ("/recommend", '{"where": [{"column": "size", "value": 1}]}', "no item column 'size'"),
        ("/recommend", '{"where": [{"column": "price", "op": "<", "value": "low"}]}', "'low' is not a number"),
        ("/predict", '{"rows": [{"user": "u0001"}]}', "item"),
        ("/predict", '{"rows": [{"user": "u0001", "item": "p0001", "devise": "phone"}]}', "Did you mean 'device'"),
        ("/explain", '{"item": "p0001", "context": {"device": "phone", "Device": "phone"}}', "'device' twice"),
        ("/recommend?k=3", "{}", "no query parameter 'k'"),
        ("/recommend", '{"where": [{"column": "price", "op": "in", "value": 1}]}', "takes a list"),
        ("/remove", "{}", "nothing to remove"),
        ("/similar", "{}", "either item, items, image or text"),
        ("/similar", '{"image": "aGVsbG8="}', "not a picture"),
        ("/explain", '{"user": "u0001", "item": "nothing"}', "no item 'nothing'"),
        ("/events", '{"events": [{"user": "u0001", "item": "p0001"}]}', "clicked"),
        ("/items", '{"items": [{"item": "p0001", "prize": 1}]}', "no column 'prize'"),
        ("/items", '{"items": [{"item": "p0001", "price": "cheap"}]}', "'cheap' in 'price' is not a number"),
        ("/events", '{"events": [{"user": "u1", "item": "p0001", "clicked": 1, "devise": "x"}]}', "'device'"),
        ("/items", "{}", "nothing to add"),
    ],
)
def test_a_mistake_is_named(client, path, body, cause):
    response = client.post(path, content=body, headers=JSON)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert "--" not in response.text


def test_every_call_refuses_an_unknown_query_parameter(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            response = client.request(method, path, params={"limt": 1}, json={})
            assert (response.status_code, "'limt'" in response.text) == (422, True), path


def test_an_id_over_the_limit_is_refused_anywhere(client):
    long, pair = "x" * 2001, {"user": "u0001", "item": "p0001"}
    posts = [("/predict", {"rows": [pair | {side: long}]}) for side in pair]
    posts += [("/events", {"events": [pair | {"clicked": 1, side: long}]}) for side in pair]
    posts += [("/items", {"items": [{"item": long}]}), ("/items", {"relist": [long]}), ("/remove", {"users": [long]})]
    posts += [("/recommend", {"where": [{"column": "item", "value": long}]})]
    posts += [("/recommend", {"history": [{"item": long, "clicked": 1}]})]
    responses = [client.post(path, json=body) for path, body in posts]
    responses += [client.get(path + long) for path in ("/users?user=", "/history?user=", "/thumbnail?item=")]
    for response in [*responses, client.delete(f"/items/{long}")]:
        assert (response.status_code, "2,000 characters" in response.text) == (422, True), response.url


ODD = [
    None,
    True,
    -1,
    1e308,
    float("nan"),
    10**40,
    "",
    "x",
    "\0",
    "\ud800",
    "^.*$",
    [],
    [None],
    [1, "a"],
    [[1]],
    {"a": 1},
]


def test_no_value_anywhere_is_a_fault_of_the_server(host, model_folder):
    client = host(fvtf.load(model_folder)).client
    pair = {"user": "u0001", "item": "p0001"}
    for odd in ODD:
        cells = [{**pair, "clicked": 1, name: odd} for name in ("user", "item", "clicked", "timestamp", "device")]
        tests = itertools.product(("item", "price", "category"), ("=", "<", "in"))
        requests = [
            *(("/recommend", {name: odd}) for name in ("user", "k", "liked", "where", "candidates", "context")),
            *(("/recommend", {"where": [{"column": column, "op": op, "value": odd}]}) for column, op in tests),
            *((path, {**body, "context": {"device": odd}}) for path, body in [("/recommend", {}), ("/explain", pair)]),
            *((path, {name: [row]}) for path, name in [("/predict", "rows"), ("/events", "events")] for row in cells),
            *(("/items", {"items": [{"item": "p0001", name: odd}]}) for name in ("item", "price", "category")),
            *(("/similar", {name: odd}) for name in ("item", "items", "image")),
            *(("/popular", {name: odd}) for name in ("days", "value", "boost", "distinct", "diversity", "pin")),
            ("/audience", {"item": "p0001", "where": [{"column": "age", "op": ">", "value": odd}]}),
        ]
        for path, body in requests:
            response = client.post(path, content=json.dumps(body), headers=JSON)
            assert response.status_code in (200, 422) and "--" not in response.text, (path, body, response.text)
    assert client.post("/recommend", json={"user": "u0001"}).status_code == 200


@pytest.fixture
def capped(server):
    """The server may take 500 MB more than it has."""
    if sys.platform != "linux":
        pytest.skip("the cap needs Linux")
    import resource

    used = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024
    before = resource.prlimit(server.process.pid, resource.RLIMIT_DATA)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + 500 * 2**20, before[1]))
    yield server.client
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, before)
    assert server.client.post("/recommend", json={}).status_code == 200


def test_each_limit_is_named_within_a_cap_on_memory(capped):
    picture = io.BytesIO()
    Image.new("1", (12_000, 12_000)).save(picture, "PNG", compress_level=1)
    huge = base64.b64encode(picture.getvalue()).decode()
    cases = [
        ("/recommend", {"k": 10**9}, "1000"),
        ("/recommend", {"liked": [1] * 10_001}, "10000"),
        ("/recommend", {"user": "u" * 2001}, "2,000"),
        ("/predict", {"rows": [{}] * 100_001}, "100000"),
        ("/predict", {"rows": [{str(n): 1} for n in range(50_000)]}, "1,000 columns"),
        ("/predict", '{"rows": [' + "[]," * 20_000_000 + "[]]}", "1,000,000 values"),
        ("/items", {"items": [{"item": "x", "title": "a" * 100_001}]}, "100,000 characters"),
        ("/recommend", dict.fromkeys(range(500_000), 1), "no field '0'"),
        ("/items", {"images": dict.fromkeys(range(500_000), 1)}, "1,000 pictures"),
        ("/items", {"images": {"x": huge}}, "25 million"),
        ("/similar", {"image": huge}, "25 million"),
    ]
    for path, body, limit in cases:
        response = capped.post(path, content=body if isinstance(body, str) else json.dumps(body), headers=JSON)
        assert response.status_code in (413, 422)
        assert limit in response.json()["detail"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_huge_body_is_refused_before_it_ends(capped, chunked):
    connection = http.client.HTTPConnection(capped.base_url.host, capped.base_url.port, timeout=60)
    length = {"transfer-encoding": "chunked"} if chunked else {"content-length": str(10**9)}
    connection.request("POST", "/predict", headers=JSON | length)
    for _ in range(65 * chunked):
        connection.send(b"f4240\r\n" + b" " * 10**6 + b"\r\n")
    response = connection.getresponse()
    assert response.status == 413
    assert b"64 MB" in response.read()
    connection.close()


def test_an_endless_header_is_cut_off(capped):
    sent = 0
    with (
        socket.create_connection((capped.base_url.host, capped.base_url.port)) as connection,
        suppress(ConnectionError),
    ):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX: ")
        while sent < 10**8:
            sent += connection.send(b"a" * 2**16)
    assert sent < 10**8
