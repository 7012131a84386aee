"""Reading YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from gbrank.data.readers import naming


class _Loader(yaml.SafeLoader):
    """YAML as people expect it: 1e-3 is a number, and a repeated key is an error."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> dict[str, Any]:
    with naming(path):
        try:
            content = yaml.load(path.read_text("utf-8-sig"), _Loader)
        except yaml.YAMLError as error:
            raise ValueError(f"this is not valid YAML: {error}") from error
        if not isinstance(content, dict):
            raise ValueError("a config must hold keys and values, such as `data:` and `model:`.")
    return content
