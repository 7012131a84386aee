"""Reading YAML."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from gbrank.data.readers import naming

MAX_DEPTH = 50
MAX_REPEATED = 1_000_000  # The characters that a file's aliases may stand for, together.


class _Loader(yaml.SafeLoader):
    """YAML as people expect it: 1e-3 is a number, a repeated key is an error, and a small file is quick to read."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._repeated = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # Characters and depth, with the aliases spelt out.

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        where = f"line {event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            node: Any = super().compose_node(parent, index)
            if node not in self._extents:
                raise ValueError(f"{where} uses the alias *{event.anchor} inside itself.")
            size, depth = self._extents[node]
            self._repeated += size
            if self._repeated > MAX_REPEATED:
                raise ValueError(f"by {where}, aliases stand for more than the limit of {MAX_REPEATED:,} characters.")
            self._check_depth(depth, where)
            return node
        self._check_depth(1, where)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.ScalarNode):
            self._extents[node] = 1 + len(node.value), 1
        else:
            children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes, depths = zip((0, 0), *(self._extents[child] for child in children), strict=True)
            self._extents[node] = 1 + sum(sizes), 1 + max(depths)
        return node

    def _check_depth(self, more: int, where: str) -> None:
        if self._depth + more > MAX_DEPTH:
            raise ValueError(f"{where} is nested deeper than the limit of {MAX_DEPTH} levels.")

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
