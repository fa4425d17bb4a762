import json
import subprocess
import sys

import pytest

from helpers import ROOT
from morelli.cli import main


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
        (["sweep", "kgm", "--recipe", "tiny", "--epochs", 1, "--trials", 2], "best"),
        (["runs"], "state"),
        (["clean", "--versions"], "items"),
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
        (["sweep", "mtl", "--trials", "0"], "--trials must be"),
        (["rollback", "mtl"], "Nothing was served before"),
        (["serve", "--host", "0.0.0.0"], "MORELLI_API_KEY"),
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


def test_the_source_root_does_not_hide_the_standard_platform_module():
    assert not (ROOT / "platform/__init__.py").exists()
