"""What cannot be run here is held to its own schema."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

from helpers import ROOT
from morelli.serving.deployment import Arguments

MANIFESTS = {name: yaml.safe_load((ROOT / f"infra/kuberay/{name}.yaml").read_text()) for name in ("job", "service")}


def test_the_aws_cluster_fits_its_schema_scales_from_zero_and_opens_nothing():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    validate_config(config)
    types = config["available_node_types"]
    assert (types["gpu"]["min_workers"], config["provider"]["use_internal_ips"]) == (0, True)
    for node in (kind["node_config"] for kind in types.values()):
        assert node["SecurityGroupIds"]  # a group that Ray makes has SSH open to the world
        assert node["IamInstanceProfile"]
    assert json.loads((ROOT / "infra/iam-policy.json").read_text())["Statement"]


def test_the_serve_configs_fit_their_schema():
    texts = (ROOT / "serve/config.yaml").read_text(), MANIFESTS["service"]["spec"]["serveConfigV2"]
    local, in_pods = (ServeDeploySchema(**yaml.safe_load(text)) for text in texts)
    assert local.http_options.host == "127.0.0.1"
    assert [Arguments.checked(config.applications[0].args).public for config in (local, in_pods)] == [False, False]


@pytest.mark.parametrize(("name", "key"), [("job", "rayClusterSpec"), ("service", "rayClusterConfig")])
def test_the_pods_fit_the_schema_of_kubernetes(name, key):
    cluster = MANIFESTS[name]["spec"][key]
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
        assert kubernetes_validate.validate(pod, "1.36", strict=True)


@pytest.mark.skipif("KUBERAY_CRDS" not in os.environ, reason="KUBERAY_CRDS names no folder of KubeRay's definitions")
@pytest.mark.parametrize("name", MANIFESTS)
def test_the_manifests_fit_the_schemas_of_kuberay(name):
    def closed(schema):
        """Kubernetes refuses a field that a schema does not name."""
        if not isinstance(schema, dict):
            return schema
        is_record = "properties" in schema and schema.get("type") == "object"
        return {key: closed(value) for key, value in schema.items()} | (
            {"additionalProperties": False} if is_record else {}
        )

    definition = yaml.safe_load(Path(os.environ["KUBERAY_CRDS"], f"ray.io_ray{name}s.yaml").read_text())
    [version] = [version for version in definition["spec"]["versions"] if version["name"] == "v1"]
    jsonschema.validate(MANIFESTS[name], closed(version["schema"]["openAPIV3Schema"]))


def test_the_dockerfile_passes_hadolint_and_copies_what_is_there():
    subprocess.run(["hadolint", ROOT / "infra/Dockerfile"], check=True)
    lines = [line.split() for line in (ROOT / "infra/Dockerfile").read_text().splitlines() if line.startswith("COPY")]
    for name in (name for line in lines for name in line[1:-1]):
        assert (ROOT / name).exists()
        assert f"!{name}\n" in (ROOT / ".dockerignore").read_text()
