import os
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.flows.errors import SealflowError
from sealflow.settings.extras import install_command, is_installed


class Template(NamedTuple):
    about: str
    first_run: str
    """The arguments of `sealflow run`."""
    extra: str | None = None


TEMPLATES = {
    "function": Template("a refund, as a Python function", """refund --app app.py --input '{"order": "A-1"}'"""),
    "drawn": Template(
        "a discount, as a graph in YAML", """flow.yaml --app app.py --input '{"product": "lamp", "percent": 10}'"""
    ),
    "agent": Template(
        "a Pydantic AI agent", """help_customer --app app.py --input '{"message": "A-3 arrived broken"}'""", "models"
    ),
    "claims": Template("an insurance claim, in both forms", "settle --app function.py --input @input.json"),
}
_SOURCES = Path(__file__).parents[2] / "templates"
_IGNORED = b".sealflow/\n__pycache__/\nbank.txt\nbooks.txt\n"


def register(commands: Commands) -> None:
    parser = commands.add("init", init, tenant=False)
    about = "; ".join(f"{name}: {template.about}" for name, template in TEMPLATES.items())
    parser.add_argument("template", nargs="?", choices=TEMPLATES, default="function", metavar="TEMPLATE", help=about)
    parser.add_argument("--dir", type=Path, default=Path(), help="the folder to write to (default: this one)")


def init(arguments: Arguments) -> int:
    """Write a small working project with a test: function (the default), drawn, agent or claims."""
    folder: Path = arguments.dir
    sources = sorted(path for path in (_SOURCES / arguments.template).iterdir() if path.is_file())
    files = {path.name: path.read_bytes() for path in sources}
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        fix = "name another folder with --dir"
        raise SealflowError(f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written: {fix}")
    if not os.path.lexists(folder / ".gitignore"):
        files[".gitignore"] = _IGNORED
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    print(f"Wrote {', '.join(files)}. Next:\n")
    for command in _next_commands(TEMPLATES[arguments.template], folder):
        print(f"  {command}")
    return DONE


def _next_commands(template: Template, folder: Path) -> list[str]:
    commands = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    if template.extra and not is_installed(template.extra):
        commands.append(install_command(template.extra))
    testing = "pytest" if find_spec("pytest") else "pip install pytest && pytest"
    return [*commands, f"sealflow run {template.first_run}", testing]
