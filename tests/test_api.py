import asyncio
import base64
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import morelli
from helpers import MARKUP, application, command, encoded, picture, wait_until
from morelli.features.runtime import Runtime
from morelli.serving import uploads
from morelli.serving.access import Access
from morelli.serving.backends import Look
from morelli.serving.releases import Held
from morelli.serving.replicas import _BatchedPart


def client_of(app, address="127.0.0.1", host="localhost"):
    return TestClient(app, f"http://{host}", client=(address, 1234))


@pytest.fixture
def client(museum):
    with client_of(application()) as client:
        yield client


@pytest.fixture
def image(painted):
    return painted / "images/004.jpg"


def without_places(results):
    return [{name: value for name, value in work.items() if not name.startswith("image")} for work in results]


def test_the_command_python_and_http_agree(client, image):
    [expected] = command("predict", image)
    assert morelli.predict(image)[0].model_dump() == expected
    for sent in ({"content": image.read_bytes()}, {"files": {"file": ("a.jpg", image.read_bytes())}}):
        answer = client.post("/v1/classify", **sent).json()
        assert answer["media"] == expected["media"]
        assert answer["predictions"] == {k: v for k, v in expected["predictions"].items() if k != "donor"}
    assert (answer["image"], answer["versions"]["type"]) == ("a.jpg", "mtl@1")
    assert client.post("/v1/media", content=image.read_bytes()).json()["media"] == expected["media"]

    found = command("search", "a dark portrait", "--where", "school=Northern", "--since", 1700, "-k", 7)["results"]
    assert morelli.search("a dark portrait", where={"school": "Northern"}, since=1700, k=7).results == found
    query = {"q": "a dark portrait", "School": "northern", "since": 1700}
    pages = [client.get("/v1/search", params=query | at).json()["results"] for at in ({"k": 3}, {"k": 4, "offset": 3})]
    assert without_places(pages[0] + pages[1]) == without_places(found)
    for route, texts in (("image", False), ("texts", True)):
        answer = client.post(f"/v1/search/{route}", content=image.read_bytes()).json()
        assert without_places(answer["results"]) == without_places(morelli.search(image=image, texts=texts).results)
    similar = client.get("/v1/works/no. 4/similar").json()["results"]
    assert without_places(similar) == without_places(morelli.search(like="no. 4").results)
    exported, embedded = morelli.embed(), client.post("/v1/embed", content=image.read_bytes()).json()
    np.testing.assert_allclose(embedded["embedding"], exported.vectors[exported.ids.index("no. 4")], atol=1e-3)


def test_one_pass_gives_attributes_heat_map_and_neighbours(client, image, monkeypatch):
    outputs, passes = Runtime.outputs, []
    monkeypatch.setattr(Runtime, "outputs", lambda self, items, *a: passes.extend(items) or outputs(self, items, *a))
    answer = client.post("/v1/classify?heatmap=true&similar=3", content=image.read_bytes()).json()
    assert (len(passes), answer["similar"]["results"][0]["id"]) == (1, "no. 4")
    assert Image.open(io.BytesIO(base64.b64decode(answer["media"]["heatmap"].partition(",")[2]))).size == (224, 224)


@pytest.mark.parametrize("id", ["no. 4", "1979/486/image", "50% é?#"])
def test_a_work_of_any_id_has_its_record_picture_and_context(client, id):
    path = f"/v1/works/{quote(id, safe='')}"
    work = client.get(path).json()
    assert (work["id"], work["image_size"]) == (id, [224, 224])
    small = client.get(work["image"])
    assert Image.open(io.BytesIO(small.content)).size == (224, 224)
    assert client.get(work["image"], headers={"If-None-Match": small.headers["etag"]}).status_code == 304
    assert client.get(f"{work['image']}&size=large").headers["content-type"] == "image/jpeg"
    assert client.get(f"{path}/predictions").json()["predictions"]["school"][0]["label"] == work["school"]
    nodes = {node["kind"]: node for node in client.get(f"{path}/context").json()["nodes"]}
    assert (nodes["school"]["name"], nodes["school"]["through"]) == (work["school"], work["author"])
    linked = client.get("/v1/works", params={"linked": f"author:{work['author']}", "k": 100}).json()
    assert {other["author"] for other in linked["results"]} == {work["author"]}
    assert linked["total"] == nodes["author"]["works"] == 25


def test_only_published_fields_leave_the_server(client, image, painted, museum):
    routes = ["models", "labels", "map", "works?k=200", "search?q=Secretmore&k=200", "collections"]
    routes += [f"works/no. 4{part}" for part in ("", "/similar", "/context", "/predictions")]
    answers = [client.get(f"/v1/{route}") for route in routes]
    answers += [client.post(f"/v1/{route}", content=image.read_bytes()) for route in ("classify", "search/texts")]
    assert {answer.status_code for answer in answers} == {200}
    text = " ".join(answer.text for answer in answers)
    assert "Gallery 2" in text
    assert json.dumps(MARKUP) in text
    for private in ("Secretmore", "donor", "987654", str(painted), str(museum)):
        assert private not in text
    assert client.get("/v1/works?donor=x").status_code == 400
    assert client.get("/v1/works", params={"linked": "donor:Secretmore Northern"}).status_code == 404


def test_the_map_keeps_the_schools_apart(client):
    found = client.get("/v1/map").json()
    places, schools = np.array([found["x"], found["y"]]).T, np.array(found["labels"]["school"]["of"])
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(1)[:, 1]
    assert (len(found["ids"]), (schools[nearest] == schools).mean() > 0.8) == (150, True)


@pytest.mark.parametrize(
    ("route", "sent", "status", "message"),
    [
        ("classify", {}, 400, "empty"),
        ("classify", {"content": b"words"}, 400, "not a JPEG"),
        ("classify", {"content": b"/etc/hostname"}, 400, "not a JPEG"),
        ("media", {"files": {"picture": b"x"}}, 400, "field `file`"),
        ("embed", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "multipart"),
        ("classify", {"content": bytes(2000)}, 413, "over the limit"),
        ("classify", {"content": iter([bytes(800)] * 3)}, 413, "over the limit"),
        (
            "classify",
            {"content": b"BM" + bytes(12) + b"(\0\0\0" + b"\0\0\1\0" * 2 + b"\1\0\x18" + bytes(25)},
            413,
            "megapixels",
        ),
        ("classify?top=0", {"content": b"x"}, 422, "top"),
        ("classify?collection=other", {"content": b"x"}, 404, "There are: art"),
        ("search", None, 422, "q"),
        ("search?q=%20", None, 400, "empty"),
        ("search?q=a&k=1001", None, 422, "k"),
        ("search?q=a&offset=9999", None, 400, "first 10,000"),
        ("search?q=" + "a" * 5001, None, 422, "5000"),
        ("search?q=a&since=2000&until=1000", None, 400, "range of years"),
        ("search?q=a&colour=red", None, 400, "Cannot filter by 'colour'"),
        ("works/..%2F..%2Fserving.json/image", None, 404, "no work"),
        ("works/no. 4/image?view=1", None, 404, "views 0 to 0"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_request_gets_json_that_names_the_cause(shared_client, monkeypatch, route, sent, status, message):
    monkeypatch.setattr(uploads, "MAX_BODY_BYTES", 1000)
    response = shared_client.request("GET" if sent is None else "POST", f"/v1/{route}", **sent or {})
    assert response.status_code == status
    assert message in response.json()["error"]


@pytest.fixture(scope="module")
def shared_client(museum_once):
    with client_of(application(museum_once)) as client:
        yield client


def test_without_a_key_only_this_machine_is_answered(museum_once, monkeypatch):
    def status(app, route="/v1/models", headers=None, **caller):
        return client_of(app, **caller).get(route, headers=headers).status_code

    far = {"address": "203.0.113.9", "host": "museum.example"}
    with client_of(app := application(museum_once)):
        assert [status(app), status(app, **far), status(app, host="museum.example")] == [200, 403, 403]
        assert status(app, "/healthz", **far) == 200
    with client_of(app := application(museum_once, Access.of(None, public=True))):
        assert [status(app, **far), status(app, "/metrics", **far)] == [200, 403]
    monkeypatch.setenv("MORELLI_API_KEY", "sesame")
    with client_of(app := application(museum_once, Access.of(None, public=False))):
        assert [status(app), status(app, "/metrics"), status(app, headers={"X-API-Key": "barley"})] == [401] * 3
        for headers in ({"Authorization": "Bearer sesame"}, {"X-API-Key": "sesame"}, {"Cookie": "morelli_key=sesame"}):
            assert status(app, headers=headers, **far) == 200


def test_another_address_needs_a_key_or_a_choice(built):
    with pytest.raises(morelli.MorelliError, match="--public"):
        morelli.serve(host="0.0.0.0")


def test_overload_is_refused_at_once_and_passes(museum_once, image):
    app, gate = application(museum_once, most_pending=2), {"is_open": False}
    backends = app.state.gateway.backends
    see = backends.see

    async def slowly(*arguments):
        while not gate["is_open"]:
            await asyncio.sleep(0.01)
        return await see(*arguments)

    backends.see = slowly
    with client_of(app) as client, ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(client.post, "/v1/classify", content=image.read_bytes()) for _ in range(2)]
        wait_until(lambda: 'morelli_pending{kind="images"} 2' in client.get("/metrics").text, 10)
        refused, search = client.post("/v1/classify", content=image.read_bytes()), client.get("/v1/search?q=dark")
        gate["is_open"] = True
        assert (refused.status_code, refused.headers["retry-after"], search.status_code) == (503, "2", 200)
        assert [each.result().status_code for each in waiting] == [200, 200]
        assert (
            'morelli_requests_total{method="POST",route="/v1/classify",status="200"} 2' in client.get("/metrics").text
        )


def test_each_request_is_one_line_in_the_log(museum_once):
    lines = []
    with client_of(application(museum_once, log=lines.append)) as client:
        lines.clear()
        client.get("/v1/works/a%0Ab?key=sesame")
    assert [line.rsplit(" ", 2)[0] for line in lines] == ["127.0.0.1 GET /v1/works/a%0Ab 404"]


def test_a_batch_that_fails_costs_only_the_cause(shared_client):
    from morelli.serving.vision import Vision

    part, [edition] = _BatchedPart.__new__(_BatchedPart), shared_client.app.state.gateway.editions.values()
    part.held = Held(Vision)
    good, bad = Look(encoded(picture()), attributes=True), Look(b"broken", attributes=True)
    first, second, third = part._each([edition.release] * 3, [good, bad, Look(good.jpeg, attributes=True, top=1)])
    assert isinstance(second, Exception)
    assert [len(seen.prediction.predictions["type"]) for seen in (first, third)] == [3, 1]


def test_promotions_and_a_new_index_take_effect_and_no_answer_mixes_versions(client, image):
    morelli.train("mtl", recipe="tiny", epochs=1)
    expected = {f"mtl@{n}": morelli.predict(image, model=f"mtl@{n}")[0].model_dump()["predictions"] for n in (1, 2)}

    def wait_for(version):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            answer = client.post("/v1/classify", content=image.read_bytes()).json()
            [reference] = {answer["versions"][name] for name in ("type", "author")}
            assert all(answer["predictions"][name] == expected[reference][name] for name in ("type", "author"))
            if reference == version:
                return
        pytest.fail(f"{version} was never served")

    morelli.promote("mtl@2")
    wait_for("mtl@2")
    morelli.rollback("mtl")
    wait_for("mtl@1")
    morelli.promote(f"retrieval@{morelli.train('retrieval', recipe='tiny', epochs=1).version}")
    wait_until(lambda: client.get("/v1/search?q=dark").json()["retrieval"] == "retrieval@2", 30)


def test_a_version_that_does_not_load_leaves_the_one_before_answering(museum, image):
    lines = []
    with client_of(application(log=lines.append)) as client:
        morelli.train("mtl", recipe="tiny", epochs=1)
        (museum / "collections/art/models/mtl/2/weights.safetensors").write_bytes(b"damaged")
        morelli.promote("mtl@2")
        wait_until(lambda: any("cannot be loaded" in line for line in lines), 30)
        assert client.post("/v1/classify", content=image.read_bytes()).json()["versions"]["type"] == "mtl@1"


def test_a_further_collection_is_chosen_by_a_parameter(client, painted, image):
    morelli.ingest(painted, "bare")
    wait_until(lambda: len(client.get("/v1/collections").json()) == 2, 30)
    assert "art, bare" in client.get("/v1/works").json()["error"]
    assert client.get("/v1/works?collection=bare").json()["total"] == 150
    assert "morelli index" in client.get("/v1/search?collection=bare&q=a").json()["error"]
    assert client.post("/v1/classify?collection=bare", content=image.read_bytes()).status_code == 404
