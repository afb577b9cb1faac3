import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import fvtf
from fvtf.data.ids import as_ids
from fvtf.pipeline.queries import lists
from fvtf.serving import calls
from fvtf.serving.bodies import Recommend
from fvtf.storage import folder


@pytest.fixture
def model(server):
    return fvtf.load(server.folder)


def ask(client, path, **body):
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def assert_same(answer, frame, figure="score"):
    assert [entry["item"] for entry in answer["items"]] == frame["item"].to_list()
    assert [entry[figure] for entry in answer["items"]] == pytest.approx(frame[figure].to_list(), abs=1e-4)


def test_scores_equal_those_of_python(client, model, shop):
    rows = pl.read_csv(shop / "events.csv").tail(2000).drop("clicked").to_dicts()
    rows += [{"user": "nobody", "item": "p0001"}, {"user": "u0001", "item": "nothing"}]
    expected = model.predict(rows)["score"].to_list()
    assert ask(client, "/predict", rows=rows)["scores"] == pytest.approx(expected, abs=1e-4)
    assert ask(client, "/predict", rows=rows[:1])["scores"] == pytest.approx(expected[:1], abs=1e-4)
    assert ask(client, "/predict", rows=[]) == {"scores": []}


REQUESTS = [
    {"user": "u0001"},
    {"user": "u0002"},
    {"user": "nobody"},
    {"liked": ["p0001", "p0002"]},
    {"user": "u0003", "liked": ["p0005"]},
    {"user": "u0003", "k": 1000},
    {"user": "u0004", "by": "score"},
    {"user": "u0004", "exclude": "none"},
    {"user": "u0004", "context": {"device": "desktop"}},
    {"user": "u0004", "context": {"device": "phone"}},
    {"user": "u0004", "candidates": ["p0001", "p0002", "nothing"], "exclude": "none"},
    {"liked": ["nothing", "p0002"]},
    {"user": "u0004", "history": [{"item": "p0009", "clicked": 1}]},
    {},
]


def in_python(model, request):
    options = {name: value for name, value in request.items() if name != "user"}
    return model.recommend([request["user"]] if "user" in request else None, **options)


def test_concurrent_callers_each_get_the_list_that_python_gives(client, model):
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda body: ask(client, "/recommend", **body), REQUESTS * 5))
    expected = [in_python(model, request) for request in REQUESTS]
    for answer, frame in zip(answers, expected * 5, strict=True):
        assert_same(answer, frame)


def test_a_mistake_in_a_batch_costs_only_its_own_answer(model):
    mistakes = [{"liked": ["nothing"]}, {"context": {"weather": "rain"}}]
    answers = calls.recommend_batch(model, [Recommend(**body).query() for body in mistakes + REQUESTS])
    assert "nothing" in str(answers[0]) and "weather" in str(answers[1])
    assert all(isinstance(answer, fvtf.FvtfError) for answer in answers[:2])
    for answer, request in zip(answers[2:], REQUESTS, strict=True):
        assert_same(answer, in_python(model, request))


@pytest.mark.parametrize(
    ("conditions", "sql"),
    [
        ([("price", "<", 20), ("in_stock", "=", True)], "price < 20 AND in_stock = 'true'"),
        ([("category", "in", ["mug", "cap"])], "category IN ('mug', 'cap')"),
        ([("category", "!=", "mug"), ("item", "not in", ["p0001"])], "category != 'mug' AND item != 'p0001'"),
        ([("category", "=", "mug' OR '1'='1")], "price < 0"),
    ],
)
def test_structured_filters_do_what_sql_does(client, model, conditions, sql):
    where = [{"column": column, "op": op, "value": value} for column, op, value in conditions]
    assert_same(ask(client, "/recommend", user="u0001", where=where), model.recommend(["u0001"], where=sql))


@pytest.mark.parametrize(
    ("column", "op", "value", "count"),
    [
        ("genres", "=", "b", 30),
        ("genres", "not in", ["a"], 30),
        ("genres", "=", None, 15),
        ("genres", "in", [], 0),
        ("released", ">=", "2010-01-01", 10),
        ("item", "in", [7, "007"], 2),
    ],
)
def test_filters_on_lists_dates_and_ids(host, plain_model, column, op, value, count):
    where = [{"column": column, "op": op, "value": value}]
    assert len(ask(host(plain_model).client, "/recommend", k=100, where=where)["items"]) == count


def test_ids_are_numbers_or_text_and_never_paths(host, plain_model, odd_ids):
    client = host(plain_model).client
    assert (
        ask(client, "/recommend", user=7) == ask(client, "/recommend", user="7") == ask(client, "/recommend", user=7.0)
    )
    for name in odd_ids:
        assert_same(ask(client, "/recommend", user=name), plain_model.recommend([name]))
        assert ask(client, "/recommend", candidates=[name])["items"][0]["item"] == name
        assert [card["item"] for card in client.get("/items", params={"item": name}).json()["items"]] == [name]
        assert client.get("/history", params={"user": name}).json()["liked"]["total"] > 0


def test_ids_are_read_as_the_library_reads_them():
    for given in (7, 7.0, -0.0, 1.5, 2**70, "7.0", " NA\u00a0", "\u3000a b\n", "\x1fa"):
        assert Recommend(user=given).user == as_ids([given])[0]


def test_similar_and_explain_equal_python(client, model, new_picture):
    assert_same(ask(client, "/similar", item="p0001", k=5), model.similar("p0001", 5), "similarity")
    answer = ask(client, "/similar", image=new_picture.base64, k=5)
    assert_same(answer, model.similar(image=new_picture.content, k=5), "similarity")
    answer, expected = ask(client, "/explain", user="u0001", item="p0002"), model.explain("u0001", "p0002")
    assert answer["score"] == pytest.approx(expected["score"], abs=1e-4)
    for part in ("history", "fields"):
        assert answer[part][:3] == [pytest.approx(entry, abs=1e-4) for entry in expected[part][:3]] != []


def test_a_very_long_past_is_scored_whole_and_explained_by_its_end(host, model_folder):
    client = host(fvtf.load(model_folder)).client
    early, late = ["p0100", "p0101"] * 1500, [f"p{1 + n % 50:04}" for n in range(3000)]
    for items in (early, late):
        ask(client, "/events", events=[{"user": "robot", "item": item, "clicked": 1} for item in items])
    answer = ask(client, "/explain", user="robot", item="p0100")
    assert [answer["score"]] == ask(client, "/predict", rows=[{"user": "robot", "item": "p0100"}])["scores"]
    assert "all 6,000 events" in answer["notes"][0]
    assert {past["item"] for past in answer["history"]} == {"p0100", *late}


def test_the_other_lists_and_the_rules_equal_python(client, model):
    cheap = [{"column": "price", "op": "<", "value": 20}]
    rules = {"pin": ["p0007"], "value": "price", "distinct": "category", "diversity": 0.2}
    sent, given = rules | {"boost": [{"where": cheap, "factor": 3}]}, rules | {"boost": {"price < 20": 3}}
    assert_same(ask(client, "/recommend", user="u0001", **sent), model.recommend("u0001", **given))
    assert_same(ask(client, "/popular", days=30, **sent), model.popular(days=30, **given))
    for body in ({"items": ["p0001", "p0002"], "by": "together"}, {"text": "red mug", "user": "u0001"}):
        options = {name.replace("items", "item"): value for name, value in body.items()}
        assert_same(ask(client, "/similar", **body, **sent), model.similar(**options, **given), "similarity")
    answer = ask(client, "/audience", item="p0001", where=[{"column": "region", "value": "north"}])
    assert [each["user"] for each in answer["users"]] == list(model.audience("p0001", where="region = 'north'")["user"])
    answer = ask(client, "/audience", item="p0001", pin=["u0007"], distinct="region")
    assert [len(answer["users"]), answer["users"][0]["user"]] == [4, "u0007"]


def test_new_items_and_events_take_effect(client, new_picture):
    ask(client, "/items", items=[{"item": "new/1", "price": 0.5}], images={"new/1": new_picture.base64})
    cheap = [{"column": "price", "op": "<", "value": 1}]
    assert [entry["item"] for entry in ask(client, "/recommend", user="newcomer", where=cheap)["items"]] == ["new/1"]
    assert client.get("/thumbnail", params={"item": "new/1"}).content.startswith(b"\xff\xd8")
    assert ask(client, "/events", events=[{"user": "newcomer", "item": "new/1", "clicked": 1}])["events"] == 1
    assert ask(client, "/recommend", user="newcomer", where=cheap)["items"] == []
    assert client.get("/history", params={"user": "newcomer"}).json()["liked"]["items"][0]["item"] == "new/1"


def test_users_are_erased_and_items_delisted_and_relisted(host, own_folder):
    client = host(fvtf.load(own_folder, live=True)).client

    def offered():
        return {entry["item"] for entry in ask(client, "/recommend", candidates=["p0001", "p0002"])["items"]}

    assert ask(client, "/remove", users=["u0001"], items=["p0001"]) == {"users": 1, "items": 1}
    assert client.delete("/users/u0002").json()["users"] == client.delete("/items/p0002").json()["items"] == 1
    assert client.get("/users", params={"user": ["u0001", "u0002"]}).json()["total"] == 0
    assert fvtf.load(own_folder).browse.search("user", ids=["u0001", "u0002", "u0003"])["total"] == 1
    ask(client, "/items", items=[{"item": "p0001", "price": 3}])
    assert offered() == set()
    assert not client.get("/items", params={"item": "p0001"}).json()["items"][0]["listed"]
    ask(client, "/items", relist=["p0001"])
    assert offered() == {"p0001"}


def test_an_erasure_holds_up_neither_lists_nor_writes(host, own_folder, monkeypatch):
    client, inside, go_on = host(fvtf.load(own_folder, live=True)).client, threading.Event(), threading.Event()
    write_snapshot = folder.write_snapshot

    def slowly(*arguments, **options):
        inside.set()
        assert go_on.wait(60)
        return write_snapshot(*arguments, **options)

    monkeypatch.setattr(folder, "write_snapshot", slowly)
    with ThreadPoolExecutor(5) as pool:
        erasures = [pool.submit(client.delete, f"/users/u000{n}") for n in range(1, 6)]
        assert inside.wait(60)
        assert ask(client, "/recommend", user="u0009")["items"]
        assert ask(client, "/events", events=[{"user": "late", "item": "p0001", "clicked": 1}])["events"] == 1
        assert not any(each.done() for each in erasures)
        go_on.set()
    assert [each.result().status_code for each in erasures] == [200] * 5
    assert fvtf.load(own_folder).browse.history("late")["liked"]["total"] == 1


def test_the_caller_hears_what_was_not_understood(server, client):
    assert "'nothing'" in ask(client, "/recommend", liked=["p0001", "nothing"])["notes"][0]
    assert "1 have an unknown user" in ask(client, "/predict", rows=[{"user": "nobody", "item": "p0001"}])["notes"][0]
    assert "notes" not in ask(client, "/predict", rows=[{"user": "u0001", "item": "p0001", "device": "phone"}])
    assert "nothing" not in server.log.read_text()


def test_health_answers_while_the_model_is_busy(host, plain_model):
    client, sent = host(plain_model).client, threading.Barrier(4)

    def call(path, body):
        sent.wait()
        return ask(client, path, **body)

    with ThreadPoolExecutor(3) as pool:
        with plain_model.store._memory.exclusive():
            asked = [("/recommend", {}), ("/predict", {"rows": [{"user": 1, "item": 1}]}), ("/similar", {"item": 1})]
            waiting = [pool.submit(call, *each) for each in asked]
            sent.wait()
            assert all(client.get("/health", timeout=10).json() == {"status": "ok"} for _ in range(20))
            assert not any(future.done() for future in waiting)
        assert all(future.result() for future in waiting)


def test_no_batch_waits_for_a_costly_list(host, model_folder, monkeypatch):
    client, inside, go_on = host(fvtf.load(model_folder)).client, threading.Semaphore(0), threading.Event()
    ask(client, "/events", events=[{"user": "robot", "item": "p0001", "clicked": 1}] * 5001)
    costly, answer_each = [{"user": "robot"}, {"k": 1000}, {"diversity": 0.5}, {"by": "score"}], lists.answer_each

    def slowly(model, queries):
        if any(query.users != "u0001" for query in queries):
            inside.release()
            assert go_on.wait(60)
        return answer_each(model, queries)

    monkeypatch.setattr(lists, "answer_each", slowly)
    with ThreadPoolExecutor(len(costly)) as pool:
        waiting = [pool.submit(ask, client, "/recommend", **body) for body in costly]
        assert all(inside.acquire(timeout=60) for _ in costly)
        assert ask(client, "/recommend", user="u0001")["items"] and ask(client, "/popular")["items"]
        go_on.set()
    assert all(each.result()["items"] for each in waiting)


def test_lists_pass_a_write_that_waits_for_a_slow_reader(host, model_folder):
    client = host(model := fvtf.load(model_folder)).client
    with ThreadPoolExecutor(1) as pool:
        with model.store.reading():
            write = pool.submit(ask, client, "/events", events=[{"user": "late", "item": "p0001", "clicked": 1}])
            assert all(ask(client, "/recommend", user="u0001")["items"] for _ in range(50))
            assert not write.done()
        assert write.result()["events"] == 1


def test_metrics_count_by_route(client):
    def counts():
        samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
        return {(s.labels["path"], s.labels["status"]): s.value for s in samples if s.name.endswith("seconds_count")}

    before = counts()
    ask(client, "/recommend")
    client.get("/made-up")
    after = counts()
    assert all(after[key] == before.get(key, 0) + 1 for key in [("/recommend", "200"), ("other", "404")])
