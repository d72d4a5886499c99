"""`sealflow init`. tests/test_install.py runs what it writes."""

from sealflow.cli.main import main


def test_nothing_is_written_if_a_file_would_be_replaced(tmp_path, capsys):
    (tmp_path / "test_app.py").write_text("mine")
    assert main(["init", "--dir", str(tmp_path)]) == 2
    assert "already has test_app.py" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"test_app.py": "mine"}


def test_a_project_keeps_its_own_gitignore(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert main(["init", "claims", "--dir", str(tmp_path)]) == 0
    assert (tmp_path / ".gitignore").read_text() == "mine" and (tmp_path / "function.py").exists()
