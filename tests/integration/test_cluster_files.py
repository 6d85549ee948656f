"""The files of cluster/, against Ray's and Kubernetes' schemas."""

import re
import shlex

import kubernetes_validate
import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config

from rollout.episodes.plan import load_plan
from tests.support import ROOT


def load(name):
    return next(yaml.safe_load_all((ROOT / "cluster" / name).read_text()))


def check_pod(template):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **template}
    kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)


def test_the_launcher_file():
    config = load("gcp.yaml")
    validate_config(prepare_config(config))
    assert not any("shm" in each for each in config["docker"]["run_options"])
    for node in config["available_node_types"].values():
        nested = "advancedMachineFeatures" in node["node_config"]
        assert nested == ("kvm" in node["resources"])


def test_rays_autoscaler_reads_the_raycluster():
    cluster = load("raycluster.yaml")
    cluster["metadata"]["namespace"] = "default"
    config = _derive_autoscaling_config_from_ray_cr(cluster)
    slots = {name: x["resources"].get("kvm") for name, x in config["available_node_types"].items()}
    assert slots == {"headgroup": None, "browser": None, "kvm": 4}
    assert cluster["spec"]["authOptions"]["mode"] == "token"
    assert cluster["spec"]["autoscalerOptions"]["version"] == "v2"
    assert cluster["spec"]["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]


def test_every_pod_fits_kubernetes_schema():
    spec = load("raycluster.yaml")["spec"]
    templates = [group["template"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    for template in templates:
        check_pod(template)
    with pytest.raises(kubernetes_validate.ValidationError):
        check_pod({"spec": {**templates[0]["spec"], "nodeSelecter": {}}})


@pytest.mark.parametrize("name", ["rayjob.yaml", "rayjob-serve.yaml"])
def test_a_rayjob_names_the_cluster_and_a_config_of_the_image(name):
    job = load(name)["spec"]
    check_pod(job["submitterPodTemplate"])
    assert job["clusterSelector"]["ray.io/cluster"] == load("raycluster.yaml")["metadata"]["name"]
    settings = shlex.split(job["entrypoint"].replace("/opt/gui-rollout", str(ROOT)))[2:]
    assert load_plan(settings).config.output.startswith("s3://")
    for line in re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.M):
        assert all((ROOT / name).exists() for name in line.split())
