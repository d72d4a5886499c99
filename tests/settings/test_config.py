import json
import logging
import re

import pytest
from msgspec.structs import asdict

from sealflow import Sealflow, SealflowError, load_flow
from sealflow.settings.config import Config, InvalidSettings
from sealflow.settings.variables import limit_variables, setting_variables
from tests.support.flows import chain, node
from tests.support.processes import sealflow
from tests.support.shared import ROOT

WRONG = {
    "SEALFLOW_WORKER_SLOTS": "1",
    "SEALFLOW_LEASE_SECONDS": "nan",
    "SEALFLOW_TEMPORAL_TLS": "perhaps",
    "SEALFLOW_RETENTION_DAYS": "-1",
    "SEALFLOW_ARCHIVE": "ftp://user:hunter2@host",
    "SEALFLOW_LOG_LEVEL": "loud",
    "SEALFLOW_MAX_FILE_BYTES": "1 GiB",
    "SEALFLOW_OIDC_ISSUER": "https://issuer.example",
    "SIGNING_SECRET": "hunter2",
    "SEALFLOW_ENCRYPTION_KEY": "hunter2-too",
}


def test_values_are_typed_and_an_empty_one_is_unset():
    given = {"ALLOW_HOSTS": " a, b:80,", "LEASE_SECONDS": ".5", "RETENTION_DAYS": "0", "LOG_LEVEL": "INFO"}
    given |= {"TEMPORAL_TLS": "false", "MAX_FLOW_NODES": " 07\n", "TASK_QUEUE": "", "SECRET_A_B": " x "}
    config = Config.load(env={f"SEALFLOW_{name}": value for name, value in given.items()})
    assert (config.allow_hosts, config.lease_seconds, config.retention_days) == (("a", "b:80"), 0.5, 0)
    assert (config.log_level, config.temporal_tls, config.limits.flow_nodes) == ("info", False, 7)
    assert (config.temporal_queue("gpu"), config.tenant_secret("a.b")) == ("sealflow.gpu", " x ")


def test_every_problem_is_named_at_once_and_no_secret_is_quoted():
    with pytest.raises(InvalidSettings) as refused:
        Sealflow(settings=WRONG)
    assert sorted(problem.split()[0] for problem in refused.value.problems) == sorted(WRONG)
    assert "not '1 GiB'" in str(refused.value) and "hunter2" not in str(refused.value)


def test_a_programs_own_short_jwt_secret_stops_only_what_would_sign_with_it(tmp_path):
    config = Config.load(tmp_path, {"JWT_SECRET": "short"})
    with pytest.raises(InvalidSettings, match="JWT_SECRET must have at least 32"):
        config.signing_keys(create=True)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("SEALFLOW_ALLOWED_HOSTS", ": did you mean SEALFLOW_ALLOW_HOSTS?"),
        ("SEALFLOW_DB_URL", ": did you mean SEALFLOW_DATABASE_URL?"),
        ("SEALFLOW_SIGNING_SECRET", ": did you mean SIGNING_SECRET?"),
        ("sealflow_model", ": did you mean SEALFLOW_MODEL?"),
        ("SEALFLOW_OF_A_NEWER_RELEASE", ""),
    ],
)
def test_an_unknown_name_is_pointed_out_once_and_stops_nothing(name, hint, caplog):
    with caplog.at_level(logging.WARNING):
        assert Config.load(env={name: "hunter2"}).database_url == Config.load(env={name: "hunter2"}).database_url
    assert caplog.messages == [f"{name} is not a setting of this release, and is ignored{hint}"]


def test_secrets_and_what_kubernetes_adds_for_a_service_are_not_pointed_out():
    names = ["SECRET_BANK", "TOKEN", "PORT", "PORT_8000_TCP_ADDR", "SERVICE_HOST", "WORKER_SERVICE_PORT_HTTP"]
    assert Config.examine(env={f"SEALFLOW_{name}": "x" for name in names})[1:] == ([], [])


def test_no_secret_is_printed():
    own = ["DATABASE_URL", "SERVICE_KEY", "ENCRYPTION_KEY", "OLD_ENCRYPTION_KEYS", "TEMPORAL_API_KEY", "SECRET_BANK"]
    names = [*(f"SEALFLOW_{name}" for name in own), "JWT_SECRET", "PREVIOUS_SIGNING_SECRET_1", "OPENAI_API_KEY"]
    config = Config.load(env=dict.fromkeys(names, "hunter2"))
    assert (config.service_key.value, list(config.env)) == ("hunter2", ["OPENAI_API_KEY"])
    assert "hunter2" not in " ".join([repr(config), *(f"{value} {value!r}" for value in asdict(config).values())])


def test_every_variable_that_the_manual_names_is_a_setting():
    known = {variable.name for variable in (*setting_variables(), *limit_variables())}
    text = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    named = set(re.findall(r"SEALFLOW_[A-Z_]*[A-Z]\b", text))
    assert named >= known and Config.examine(env=dict.fromkeys(named, "x"))[2] == []


async def test_the_command_refuses_wrong_settings_and_the_doctor_reports_them(tmp_path):
    wrong = {"SEALFLOW_WORKER_SLOTS": "1", "SEALFLOW_LOG_LEVEL": "loud", "SEALFLOW_MODLE": "x"}
    refused = await sealflow(tmp_path / "data", "serve", "--port", "0", SEALFLOW_LOG_FORMAT="json", **wrong)
    warning, _, error = refused.stderr.decode().partition("\n")
    assert refused.returncode == 2 and not (tmp_path / "data").exists()
    assert "SEALFLOW_MODEL?" in json.loads(warning)["message"] and "_SLOTS must" in error and "_LEVEL must" in error
    examined = await sealflow(tmp_path / "data", "doctor", "--json", **wrong)
    (problem,) = [finding["detail"] for finding in json.loads(examined.stdout) if not finding["ok"]]
    assert examined.returncode == 1 and all(name in problem for name in wrong)


async def test_an_instances_settings_govern_loading(tmp_path, monkeypatch):
    file = tmp_path / "flow.json"
    file.write_text(json.dumps(chain(*(node(f"n{number}", "text", text="x") for number in range(5)))))
    loaded = load_flow(file)
    async with Sealflow(tmp_path / "data", settings={"SEALFLOW_MAX_FLOW_NODES": "2"}) as app:
        for flow in (str(file), loaded):
            with pytest.raises(SealflowError, match="SEALFLOW_MAX_FLOW_NODES"):
                await app.run(flow)
    monkeypatch.setenv("SEALFLOW_MAX_FLOW_NODES", "2")
    with pytest.raises(SealflowError, match="SEALFLOW_MAX_FLOW_NODES"):
        load_flow(file)
    assert Sealflow(settings={"SEALFLOW_MAX_FLOW_NODES": "9"}).load_flow(file).digest == loaded.digest
