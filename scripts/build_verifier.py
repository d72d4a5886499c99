"""Builds what an auditor is handed: `sealflow-verify` as one wheel that needs no other, and as one HTML file.

It needs only Python and pip, `strip` for a Linux wheel, and Node for the page.
"""

import argparse
import hashlib
import io
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from base64 import urlsafe_b64encode
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = (
    "tracing/**/*.py",
    "flows/__init__.py",
    "flows/errors.py",
    *(f"cli/{name}.py" for name in ("__init__", "arguments", "main", "output", "trust", "verifier")),
    *(f"cli/commands/{name}.py" for name in ("__init__", "audit/__init__", "audit/exports", "audit/verify")),
)
LIBRARIES = (
    "cffi",
    "common-expression-language",
    "cryptography",
    "msgspec",
    "pyyaml",
    "rfc3161-client",
    "typing-extensions",
)
"""They are taken without their own dependencies, none of which the verifier loads."""
UNUSED = ("bin/", "cffi/", "cel/__main__", "cel/cli", "cel/stdlib", "yaml/_yaml", "_yaml/")
"""CEL's own command line, which would bring four more libraries, cffi's compiler, and YAML's optional C parser."""
_CEL_INIT = b"# Changed for sealflow-verify: the original also imports a command line.\nfrom .cel import *\n"
_PAGE = "sealflow-verify.html"


def zipped(files: dict[str, bytes]) -> bytes:
    """Names are sorted and carry no date, so the same inputs give the same bytes."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, files[name], zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def libraries(folder: Path, pip_options: list[str]) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Fetch the pinned libraries. Returns their Python with their licences, and their extension modules by name."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    subprocess.run([*pip, "-c", ROOT / "constraints.txt", "--target", folder, *pip_options, *LIBRARIES], check=True)
    python, native = {}, {}
    for path in filter(Path.is_file, folder.rglob("*")):
        if (name := path.relative_to(folder).as_posix()).startswith(UNUSED):
            continue
        if path.suffix in (".so", ".pyd"):
            if path.read_bytes().startswith(b"\x7fELF"):
                subprocess.run(["strip", path], check=True)
            native[name.partition(".")[0].replace("/", ".") + path.suffix] = path.read_bytes()
        elif path.suffix == ".py" or (".dist-info/" in name and path.name != "RECORD"):
            python[name] = path.read_bytes()
    return python | {"cel/__init__.py": _CEL_INIT}, native


def build_wheel(output: Path, platform: str | None, python_version: str) -> tuple[Path, int]:
    """Returns the wheel, and the number of bytes that it unpacks to."""
    target = ["--python-version", python_version, *(["--platform", platform] if platform else [])]
    with tempfile.TemporaryDirectory() as folder:
        python, native = libraries(Path(folder), target)
    ours = (path for pattern in SOURCES for path in ROOT.glob(pattern))
    python |= {f"sealflow/{path.relative_to(ROOT).as_posix()}": path.read_bytes() for path in ours}
    python["sealflow/__init__.py"] = b""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    interpreter = f"cp{python_version.replace('.', '')}"
    tag = f"{interpreter}-{interpreter}-{platform or sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
    info = f"sealflow_verify-{version}.dist-info"
    files = {
        "sealflow_verify/__init__.py": (ROOT / "scripts" / "verifier_launcher.py").read_bytes(),
        "sealflow_verify/python.zip": zipped(python),
        **{f"sealflow_verify/native/{name}": content for name, content in native.items()},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: sealflow-verify\nVersion: {version}\n".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: sealflow\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        f"{info}/entry_points.txt": b"[console_scripts]\nsealflow-verify = sealflow_verify:main\n",
    }
    record = [
        f"{name},sha256={urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip('=')},{len(content)}\n"
        for name, content in sorted(files.items())
    ]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = output / f"sealflow_verify-{version}-{tag}.whl"
    wheel.write_bytes(zipped(files))
    return wheel, sum(map(len, files.values()))


def build_page(output: Path) -> Path:
    bundling = runpy.run_path(str(ROOT / "service" / "page" / "bundling.py"))
    if not (node := bundling["usable_node"]()):
        raise OSError(f"the page needs Node {bundling['OLDEST_NODE']} or later, with npm. --no-page leaves it out")
    with tempfile.TemporaryDirectory() as folder:
        return Path(shutil.copy(bundling["bundle"](node, ROOT / "dashboard", Path(folder)) / _PAGE, output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("dist"), metavar="FOLDER", help="default: dist")
    parser.add_argument("--platform", help="the auditor's, such as win_amd64 or macosx_11_0_arm64 (default: this one)")
    own_version = sysconfig.get_python_version()
    parser.add_argument("--python-version", default=own_version, help="the auditor's, such as 3.13 (default: this one)")
    parser.add_argument("--no-page", action="store_true", help="build only the wheel")
    arguments = parser.parse_args()
    if arguments.python_version.count(".") != 1:
        parser.error("write --python-version as 3.13")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
        wheel, size = build_wheel(arguments.output, arguments.platform, arguments.python_version)
        print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB, and {size / 1e6:.1f} MB installed")
        if not arguments.no_page:
            print(build_page(arguments.output))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot build the verifier: {error}")


if __name__ == "__main__":
    main()
