"""The manual agrees with the product: its links, commands, parameters and examples are real."""

import ast
import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import typer

from bev_perception.cli.families import FAMILIES
from bev_perception.cli.main import app
from test.command import in_this_process

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
COMMAND_REFERENCE = DOCS / "reference/commands.md"
NODE_REFERENCE = DOCS / "reference/nodes.md"
PROGRAM = typer.main.get_command(app)
COMMANDS = PROGRAM.commands
LAUNCH_FILES = sorted(file.name for file in ROOT.glob("launch/*.launch.py"))

FENCED_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
STAND_INS = {"POSE_MODEL": "ycb", "SOLOV2_MODEL": "solov2"}
"""The small model that stands in for each model folder that an example names."""


def page_name(page):
    return str(page.relative_to(ROOT))


each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


def prose(page):
    """Return a page's text without its fenced blocks."""
    return FENCED_BLOCK.sub("", page.read_text("utf-8"))


def blocks(text, language):
    return [dedent(code) for marked, code in FENCED_BLOCK.findall(text) if marked == language]


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def section(page, heading):
    """Return the text from a heading to the next heading of any level."""
    pattern = rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)"
    match = re.search(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert match, f"{page_name(page)} has no heading {heading!r}"
    return match[1]


def table_keys(text):
    """Return the first word of each piece of code in the first column of the text's tables."""
    first_cells = re.findall(r"^\|([^|]*)\|", text, re.MULTILINE)
    return re.findall(r"`([^` ]+)[^`]*`", " ".join(first_cells))


def command_lines(page):
    """Return a page's shell commands, and its inline code, in which commands stand too."""
    lines = []
    for script in blocks(page.read_text("utf-8"), "bash"):
        joined = script.replace("\\\n", " ")
        lines += re.split(r"[\n;]|&&", re.sub(r"#.*", "", joined))
    for code in re.findall(r"`([^`]+)`", prose(page)):
        words = code.split()
        if words[0] in COMMANDS:  # Prose leaves out the program's name, as in `replay --out`.
            words.insert(0, "bev-perception")
        lines.append(" ".join(words))
    return lines


def options(command):
    """Return every spelling of a command's options."""
    names = set()
    for parameter in command.params:
        if parameter.param_type_name == "option":
            names.update(parameter.opts, parameter.secondary_opts)
    return names


def launch_arguments(file):
    """Read a launch file's arguments from its source, since importing it needs ROS."""
    for node in ast.walk(ast.parse((ROOT / "launch" / file).read_text("utf-8"))):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "launch_description":
            return {keyword.arg for keyword in node.keywords}
    raise AssertionError(f"{file} declares no arguments")


def python_examples():
    for page in PAGES:
        if page == DOCS / "extending.md":  # That page has a test of its own.
            continue
        for number, code in enumerate(blocks(page.read_text("utf-8"), "python"), start=1):
            yield pytest.param(code, id=f"{page_name(page)}-{number}")


@each_page
def test_every_relative_link_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_every_command_that_is_shown_exists(page):
    for line in command_lines(page):
        if match := re.search(r"\bbev-perception +([a-z]\S*|(?=-))(.*)", line):
            name, rest = match.groups()
            assert not name or name in COMMANDS, line
            command = COMMANDS[name] if name else PROGRAM
            assert set(OPTION.findall(rest)) <= options(command) | {"--help"}, line


@each_page
def test_every_launch_that_is_shown_exists(page):
    for line in command_lines(page):
        if match := re.search(r"ros2 launch bev_perception (\S+)(.*)", line):
            file, rest = match.groups()
            assert file in LAUNCH_FILES, line
            assert set(re.findall(r"(\w+):=", rest)) <= launch_arguments(file), line


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_reference_shows_and_explains_every_option(name):
    text = section(COMMAND_REFERENCE, name)
    real = options(COMMANDS[name])
    explained = set(table_keys(text))
    shared = set(table_keys(section(COMMAND_REFERENCE, "Shared options")))
    assert explained <= real
    assert real <= explained | shared

    synopsis = set(OPTION.findall(blocks(text, "bash")[0]))
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option":
            assert synopsis & {*parameter.opts, *parameter.secondary_opts}, parameter.opts


@pytest.mark.parametrize("file", LAUNCH_FILES)
def test_the_node_reference_names_exactly_the_launch_arguments(file):
    assert sorted(table_keys(section(NODE_REFERENCE, file))) == sorted(launch_arguments(file))


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.node_name)
def test_the_node_reference_names_exactly_the_parameters(family):
    shared = table_keys(section(NODE_REFERENCE, "Parameters of every node"))
    particular = table_keys(section(NODE_REFERENCE, f"Parameters of {family.node_name}"))
    assert sorted(shared + particular) == sorted(family.settings_type.model_fields)


@pytest.mark.parametrize("code", list(python_examples()))
def test_every_python_example_runs(code, small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, name in STAND_INS.items():
        if folder in code:
            Path(folder).symlink_to(small_model(name))
    if "model.onnx" in code:
        assert in_this_process("export", "demo", "-o", "model.onnx", "--cameras", 1).exit_code == 0
    if "import tensorrt" in code:
        monkeypatch.setitem(sys.modules, "tensorrt", pytest.importorskip("tensorrt_lean"))
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_explains_every_option(name):
    command = COMMANDS[name]
    result = in_this_process(name, "--help")
    assert result.exit_code == 0
    assert "Example:" in result.output

    example = re.search(rf"Example: bev-perception {name}\b(.*)", command.help)
    assert example
    assert set(OPTION.findall(example[1])) <= options(command)
    for parameter in command.params:
        assert (parameter.help or "").endswith("."), parameter.opts
