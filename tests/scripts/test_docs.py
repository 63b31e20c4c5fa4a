"""The manual's commands and examples."""

import re
import shlex
from pathlib import Path

import pytest
from bam_cli.main import VERBS, make_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    plain = (re.split(r" [|&>]", line)[0] for line in lines if line.startswith("bam "))
    return [shlex.split(line, comments=True)[1:] for line in plain]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for command in commands(page):
        make_app().parse_args(command, exit_on_error=False)
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_every_verb_is_in_the_list_of_commands():
    listed = re.findall(r"^\| `bam ([a-z-]+)", (ROOT / "docs/commands.md").read_text(), re.M)
    assert set(listed) == set(VERBS)


def test_the_tutorial_and_then_the_python_examples_run(bam, speech, capsys):
    Path("demo").mkdir()
    Path("demo/speech").symlink_to(speech.train.parent)
    for command in commands(ROOT / "docs/tutorial.md")[1:]:  # The fixture stands for `bam demo`.
        bam(*command)
    scope = {}
    for example in blocks(ROOT / "docs/python.md", "python"):
        exec(example, scope)
    assert scope["result"].best.rate < 50
    assert scope["best"].hypotheses[0].bam < 0
