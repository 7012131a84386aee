"""Every public name documents each of its parameters, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import gbrank


def own_methods(owner):
    """Without those that scikit-learn adds."""
    members = {name: getattr(owner, name) for name in vars(owner) if not name.startswith("_")}
    return {
        f"{owner.__name__}.{name}": member
        for name, member in members.items()
        if inspect.isroutine(member) and member.__module__.startswith("gbrank")
    }


PUBLIC = {name: getattr(gbrank, name) for name in gbrank.__all__} | own_methods(gbrank.Ranker)
PUBLIC["Loss.grad_hess"] = gbrank.Loss.grad_hess  # Its other methods are for the hosts, and for new losses.


def section(public, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^[\w ]+\n-+\n|\Z)", inspect.cleandoc(public.__doc__ or ""), re.M | re.S)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_and_the_result_are_documented(name):
    public, signature = PUBLIC[name], inspect.signature(PUBLIC[name])
    entries = re.findall(r"^(\S[^:\n]*).*\n +\S", section(public, "Parameters"), re.M)  # Each with a description.
    documented = {word for entry in entries for word in re.findall(r"\w+", entry)}
    parameters = {key for key, one in signature.parameters.items() if one.kind is not one.VAR_POSITIONAL} - {"self"}
    parameters -= {"options"} if public is gbrank.Loss else set()  # Those of its subclasses.
    assert parameters - documented == set()
    if not any(one.kind is one.VAR_KEYWORD for one in signature.parameters.values()):
        assert documented - parameters == set()
    assert inspect.isclass(public) or signature.return_annotation in (None, "None") or section(public, "Returns")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(section(PUBLIC[name], "Examples"), {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert result.attempted and not result.failed
