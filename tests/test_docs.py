"""The pages' links lead somewhere, and their commands parse."""

import re
import shlex
from importlib import import_module

import pytest

from core.cli import COMMANDS, run_command
from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SCRIPTS = {"convert_weight.py": "convert", "freeze_graph.py": "freeze", "demo.py": "detect"}


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([\w./#-]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_documented_commands_and_examples_parse(monkeypatch):
    modules = [import_module(f"core.cli.{name.replace('-', '_')}") for name in COMMANDS]
    for module in modules:
        monkeypatch.setattr(module, "run", lambda arguments: 0)
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    for script, command in SCRIPTS.items():
        text = text.replace(f"python {script}", f"yolov3 {command}")
    lines = re.findall(rf"^(?:\$ )?(yolov3 (?:{'|'.join(COMMANDS)}) .*)", text, re.MULTILINE)
    assert len(lines) > 25
    for line in lines + [module.EXAMPLE for module in modules]:
        assert run_command(shlex.split(line, comments=True)[1:]) == 0
