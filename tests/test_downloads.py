import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import morelli
from helpers import encoded, picture, write_rows
from morelli.collection import downloads
from morelli.collection.downloads import Downloader, is_public
from morelli.errors import FetchError

JPEG = encoded(picture())


@pytest.fixture
def server(monkeypatch):
    """A local image server. `answers` holds the replies for a path in turn; any other path is 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            queue = served.answers.get(self.path, [(404, {}, b"")])
            status, headers, body = queue.pop(0) if len(queue) > 1 else queue[0]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(downloads, "SECONDS_BETWEEN_REQUESTS", 0)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.asked, served.answers, served.url = [], {}, f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def download(url):
    with Downloader(["127.0.0.1"]) as downloader:
        return downloader.download(url)


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "10.1.2.3", "169.254.1.1", "100.64.0.1", "::1", "::ffff:10.0.0.1", "fd00::1"]
)
def test_private_addresses_are_told_from_public_ones(address):
    assert not is_public(address)
    assert is_public("93.184.216.34")


def test_a_private_host_is_not_asked_unless_the_user_allows_it(server, tmp_path):
    server.answers["/a.jpg"] = [(200, {}, JPEG)]
    catalog = write_rows(tmp_path / "c.csv", [{"image": f"{server.url}/a.jpg"}])
    with pytest.raises(morelli.MorelliError, match=r"--allow-host 127\.0\.0\.1"):
        morelli.ingest(catalog, "urls")
    assert server.asked == []
    assert morelli.ingest(catalog, "urls", allow_host="127.0.0.1").works == 1


def test_a_redirect_is_checked_like_the_first_url(server):
    server.answers["/a"] = [(302, {"Location": f"http://localhost:{server.server_port}/inner"}, b"")]
    server.answers["/b"] = [(302, {"Location": "/c"}, b"moved")]
    server.answers["/c"] = [(200, {}, JPEG)]
    with pytest.raises(FetchError, match="private"):
        download(f"{server.url}/a")
    assert server.asked == ["/a"]
    assert download(f"{server.url}/b") == JPEG


def test_a_name_that_turns_private_after_the_first_lookup_is_refused(server, monkeypatch):
    verdicts = iter([True])
    monkeypatch.setattr(downloads, "is_public", lambda address: next(verdicts, False))
    with Downloader([]) as downloader, pytest.raises(FetchError, match="private"):
        downloader.download(f"{server.url}/a")
    assert server.asked == []


def test_a_busy_server_is_tried_again(server):
    server.answers["/a"] = [(503, {"Retry-After": "0"}, b""), (200, {}, JPEG)]
    assert download(f"{server.url}/a") == JPEG


@pytest.mark.parametrize("headers", [{"Content-Length": "5000"}, {}])
def test_a_download_over_the_limit_is_refused(server, monkeypatch, headers):
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 1000)
    server.answers["/a"] = [(200, headers, bytes(5000))]
    with pytest.raises(FetchError, match="over the limit"):
        download(f"{server.url}/a")


def test_iiif_is_asked_for_a_small_rendition_first(server):
    server.answers["/iiif/1/full/!1024,1024/0/default.jpg"] = [(200, {}, b"small")]
    server.answers["/iiif/2/full/full/0/default.jpg"] = [(200, {}, b"whole")]
    assert download(f"{server.url}/iiif/1/full/max/0/default.jpg") == b"small"
    assert download(f"{server.url}/iiif/2/info.json") == b"whole"


def test_a_second_ingest_fetches_only_what_failed(server, tmp_path):
    server.answers["/a.jpg"] = [(200, {}, JPEG)]
    catalog = write_rows(tmp_path / "c.csv", [{"image": "a"}, {"image": "b"}])
    first = morelli.ingest(catalog, "urls", images=server.url + "/{}.jpg")
    assert (first.works, first.rejected[0].reason) == (1, "the server answered 404 Not Found")
    server.answers["/b.jpg"], server.asked = [(200, {}, encoded(picture(1)))], []
    assert morelli.ingest(catalog, "urls", images=server.url + "/{}.jpg").added == 1
    assert server.asked == ["/b.jpg"]
