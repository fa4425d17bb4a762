import json
import subprocess
import sys

import pytest
import yaml
from fastapi.testclient import TestClient

import morelli
from helpers import ROOT, command, read_rows, write_rows
from morelli.cli import main
from morelli.collection.collection import Collection
from morelli.models.promotion import answering
from morelli.serving import api
from morelli.serving.predictor import Predictor


@pytest.fixture
def run(monkeypatch, capsys):
    """The command in this process: its exit code, standard output and standard error."""
    monkeypatch.setattr(sys, "argv", ["morelli"])

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(*map(str, arguments))
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_loads_no_heavy_library():
    script = "import sys, morelli.cli.commands; print({'torch', 'ray', 'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_each_command_prints_text_or_one_json_document(run, source, tmp_path):
    for arguments, key in [
        (["inspect", source], "columns"),
        (["ingest", source, "--name", "art", "--column", "author=author"], "rejected"),
        (["build", source, "--name", "art", "--recipe", "tiny", "--no-report"], "works"),
        (["train", "mtl", "--recipe", "tiny", "--epochs", 1, "--lambdas", "type=0.4", "--no-standardise"], "version"),
        (["evaluate", "mtl@1", "--split", "val"], "metrics"),
        (["promote", "mtl@1"], "classifiers"),
        (["train", "kgm", "--recipe", "tiny", "--epochs", 1, "--attribute", "school"], "metrics"),
        (["graph"], "nodes"),
        (["embed", "--out", tmp_path / "e.npz"], "width"),
        (["reproduce", "--dry-run"], "rows"),
        (
            ["train", "retrieval", "--recipe", "tiny", "--method", "amd", "--attribute", "type", "--epochs", 1],
            "metrics",
        ),
        (["evaluate", "retrieval"], "metrics"),
        (["index"], "added"),
        (["search", "portrait", "--since", 1700], "results"),
        (["models"], "served"),
        (["predict", source / "images/000.jpg", "--out", tmp_path / "one.csv"], "predictions"),
        (["predict", "--out", tmp_path / "all.xlsx"], "predictions"),
    ]:
        code, text, _ = run(*arguments)
        assert (code, bool(text.strip())) == (0, True), arguments
        document = json.loads(run(*arguments, "--json")[1])
        assert key in (document[0] if isinstance(document, list) else document)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingest", "nowhere", "--name", "x"], "nowhere does not exist"),
        (["evaluate", "mtl@7"], "The versions of mtl are: 1"),
        (["evaluate", "mtl", "--collection", "other"], "It has: sample"),
        (["train", "forest"], "There is no model 'forest'"),
        (["train", "mtl", "--recipe", "best"], "default, finetune, paper, tiny"),
        (["train", "mtl", "--epochs", "0"], "epochs cannot be 0"),
        (["train", "mtl", "--recipe", "tiny", "--workers", "500"], "--workers must be"),
        (["train", "mtl", "--attributes", "colour"], "--attribute"),
        (["train", "mtl", "--backbone", "no_such_net"], "Cannot load the backbone no_such_net"),
        (["train", "mtl", "--graph-weight", "0.2"], "not of mtl"),
        (["train", "kgm", "--attributes", "type,school"], "learns one attribute"),
        (["train", "retrieval", "--lambdas", "type=1"], "no setting 'lambdas'"),
        (["train", "media"], "it has no technique"),
        (["search", "sun"], "morelli index"),
        (["search", "sun", "--where", "Dutch"], "FIELD=VALUE"),
        (["reproduce", "--rows", "alexnet"], "no row 'alexnet'"),
        (["predict", ROOT / "Makefile"], "not a JPEG"),
        (["predict", "--out", "a.pdf"], "must end in .xlsx"),
    ],
)
def test_a_mistake_ends_in_one_message_and_exit_code_2(run, built, arguments, message):
    code, out, error = run(*arguments)
    assert (code, out) == (2, "")
    assert message in error.splitlines()[-1]


@pytest.fixture
def client(built):
    predictor = Predictor(answering(Collection.open()))

    async def classify(jpeg, top):
        return predictor([jpeg], top)[0]

    return TestClient(api.create_api("sample", predictor.references, classify))


def test_the_command_python_and_http_agree(client, painted):
    image = painted / "images/004.jpg"
    expected = morelli.predict(image)[0].model_dump()["predictions"]
    assert command("predict", image)[0]["predictions"] == expected
    assert client.post("/v1/classify", content=image.read_bytes()).json()["predictions"] == expected
    answer = client.post("/v1/classify", files={"file": ("a.jpg", image.read_bytes())}).json()
    assert (answer["image"], answer["predictions"], answer["versions"]["type"]) == ("a.jpg", expected, "mtl@1")


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({}, 400, "empty"),
        ({"content": b"words"}, 400, "not a JPEG"),
        ({"files": {"picture": b"x"}}, 400, "field `file`"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "multipart"),
        ({"content": bytes(2000)}, 413, "over the limit"),
        ({"content": iter([bytes(800)] * 3)}, 413, "over the limit"),
        ({"content": b"x", "params": {"top": 0}}, 422, "top"),
    ],
)
def test_a_bad_request_gets_json_that_names_the_cause(client, monkeypatch, request_, status, message):
    monkeypatch.setattr(api, "MAX_BODY_BYTES", 1000)
    response = client.post("/v1/classify", **request_)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_an_attribute_of_the_users_is_served_only_once_published(source):
    from morelli.serving.deployment import public_versions

    catalog = write_rows(
        source / "catalog.csv", [row | {"Donor": row["school"]} for row in read_rows(source / "catalog.csv")]
    )
    assert "donor" in morelli.build(catalog, "art", recipe="tiny", model="mtl", report=False, attribute="Donor").served
    assert "donor" not in public_versions(Collection.open()).classifiers
    morelli.ingest(catalog, "art", attribute="Donor", publish="Donor")
    assert "donor" in public_versions(Collection.open()).classifiers


def test_the_cluster_and_serve_configs_fit_their_schemas():
    from ray.autoscaler._private.util import prepare_config, validate_config
    from ray.serve.schema import ServeDeploySchema

    config = prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    validate_config(config)
    assert config["available_node_types"]["gpu"]["min_workers"] == 0
    assert (
        ServeDeploySchema(**yaml.safe_load((ROOT / "serve/config.yaml").read_text())).http_options.host == "127.0.0.1"
    )


def test_the_source_root_does_not_hide_the_standard_platform_module():
    assert not (ROOT / "platform/__init__.py").exists()
