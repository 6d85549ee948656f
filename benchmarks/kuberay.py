"""Checks cluster/'s KubeRay files against the CRDs in a checkout of KubeRay, which it is given."""

import sys
from pathlib import Path

import jsonschema
import yaml

from tests.support import ROOT


def strict(schema):
    """Kubernetes drops a field that it does not know, so a misspelt one has to be an error here."""
    if isinstance(schema, list):
        return [strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = (
        {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else {}
    )
    return closed | {key: strict(value) for key, value in schema.items()}


def main(checkout):
    for path in sorted(ROOT.glob("cluster/ray*.yaml")):
        for resource in yaml.safe_load_all(path.read_text()):
            group, _, version = resource["apiVersion"].partition("/")
            if group == "ray.io":
                name = f"ray-operator/config/crd/bases/ray.io_{resource['kind'].lower()}s.yaml"
                crd = yaml.load(Path(checkout, name).read_text(), yaml.CSafeLoader)
                (served,) = (each for each in crd["spec"]["versions"] if each["name"] == version)
                schema = strict(served["schema"]["openAPIV3Schema"])
                jsonschema.validate(resource, schema, jsonschema.Draft4Validator)
                misspelt = {**resource, "spec": {**resource["spec"], "authOption": {}}}
                assert not jsonschema.Draft4Validator(schema).is_valid(misspelt)
                print(f"{path.name}: a valid {resource['kind']}")


if __name__ == "__main__":
    main(sys.argv[1])
