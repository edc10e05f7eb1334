"""`source.url`, against a server of the test's own."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from compose.__main__ import main
from compose.errors import ComposeError

FILES = {"/a.csv": b"text,label\na,no\n", "/more/a.csv": b"text,label\nb,yes\n", "/cut.csv": b"text,label\n"}
SUMS = {name[1:]: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = FILES.get(self.path.split("?")[0])
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + 100 * (self.path == "/cut.csv")))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("COMPOSE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_fetch_downloads_once_for_a_run_with_no_network(server, task_file, load, monkeypatch):
    source = {"url": server.url + "a.csv?raw=true", "sha256": SUMS["a.csv"].upper()}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ComposeError, match="compose fetch"):
        load(source=source, probe=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    main(["fetch", "--tasks", task_file(source=source, probe=False)])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(source=source, probe=False).cells["text"].tolist() == ["a"]
    assert server.asked == ["/a.csv?raw=true"]


def test_a_folder_gives_several_files_and_a_damaged_one_is_fetched_again(server, load, tmp_path):
    source = {"url": server.url, "sha256": {name: SUMS[name] for name in ("a.csv", "more/a.csv")}, "file_column": "f"}
    load(source=source, probe=False)
    next((tmp_path / "cache").rglob("*.csv")).write_text("text,label\nz,no\n")
    assert load(source=source, probe=False).cells[["text", "f"]].to_numpy().tolist() == [["a", "a"], ["b", "more/a"]]
    assert len(server.asked) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", "does not have the `sha256`"), ("gone.csv", r"be downloaded \(404"), ("cut.csv", "be downloaded")],
)
def test_a_failed_download_is_one_error_and_leaves_nothing(server, load, tmp_path, name, message):
    with pytest.raises(ComposeError, match=message) as error:
        load(source={"url": server.url + name, "sha256": SUMS["cut.csv"]})
    assert "\n" not in str(error.value)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_local_copy_replaces_the_download_and_is_checked(server, load, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSE_DATA", str(tmp_path))
    source = {"url": server.url + "a.csv", "sha256": SUMS["a.csv"], "local": "set"}
    with pytest.raises(ComposeError, match="COMPOSE_DATA is set, but"):
        load(source=source)
    (tmp_path / "set").mkdir()
    assert len(load(FILES["/a.csv"], file="set/a.csv", source=source, probe=False).items) == 1
    with pytest.raises(ComposeError, match="does not have the `sha256`"):
        load(FILES["/more/a.csv"], file="set/a.csv", source=source)
    assert server.asked == []


@pytest.mark.parametrize(
    ("name", "checksum", "message"),
    [
        ("a.csv", None, "go together"),
        ("a.csv", "abc", "64 hexadecimal digits"),
        ("", {"a.csv": "abc"}, "64 hexadecimal digits"),
        ("more", SUMS, "ends in /"),
    ],
)
def test_a_source_must_be_pinned(server, load, name, checksum, message):
    with pytest.raises(ComposeError, match=message):
        load(source={"url": server.url + name} | ({"sha256": checksum} if checksum else {}))
