"""The settings of one sealflow process, read and checked once, and the keys that they and the data folder give."""

import os
import secrets
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sealflow.flows.errors import SealflowError
from sealflow.settings.model import DEFAULT_TENANT as DEFAULT_TENANT
from sealflow.settings.model import ProcessSettings
from sealflow.settings.private_files import create_private, flush_to_disk, keep_private
from sealflow.settings.variables import parse_variables, secret_variable

if TYPE_CHECKING:
    from sealflow.tracing.keys import SigningKeys

_MIN_SECRET_LENGTH = 32


class InvalidSettings(SealflowError):
    def __init__(self, *problems: str) -> None:
        heading = [f"{len(problems)} settings are wrong:"] if len(problems) > 1 else []
        super().__init__("\n  ".join([*heading, *problems]))
        self.problems = problems


class Config(ProcessSettings, frozen=True, kw_only=True):
    """The validated settings of one process, with access to its data folder and its keys."""

    @classmethod
    def load(cls, data_dir: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None) -> Self:
        """Read the settings, or raise InvalidSettings with every problem. An unknown name is only logged."""
        config, problems, warnings = cls.examine(data_dir, env)
        for warning in warnings:
            _warn_once(warning)
        if problems:
            # Key problems alone stop only code that uses a key: a program that just loads flows may have its own
            # JWT_SECRET.
            raise InvalidSettings(*problems, *config._signing_problems(), *config._encryption_problems())
        return config

    @classmethod
    def examine(
        cls, data_dir: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None
    ) -> tuple[Self, list[str], list[str]]:
        """Return the settings, with defaults in place of wrong values, and then the problems and the warnings."""
        values, problems, warnings = parse_variables(os.environ if env is None else env)
        values["data_dir"] = Path(data_dir or cls(**values).data_dir).expanduser().absolute()
        return cls(**values), problems, warnings

    @property
    def workers_dir(self) -> Path:
        return self.data_dir / "workers"

    def temporal_queue(self, name: str | None = None) -> str:
        """Return Temporal's name for the shared task queue, or for a queue that nodes name."""
        return f"{self.task_queue}.{name}" if name else self.task_queue

    def tenant_secret(self, name: str) -> str | None:
        """Return a secret of the default tenant from its environment variable."""
        return self.tenant_secrets.get(secret_variable(name))

    def make_data_dir(self) -> None:
        """Create the data folder. An existing folder keeps its mode."""
        if not self.data_dir.is_dir():
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            # By default the folder is in a project, where `git add .` would publish its keys and its runs.
            create_private(self.data_dir / ".gitignore").write_text("*\n")
        if self.data_dir.stat().st_mode & stat.S_IWOTH:
            _warn_once(f"every user of this machine can replace the keys in {self.data_dir}: run `chmod o-w` on it")
        for key_file in key_files(self.data_dir):
            keep_private(key_file)

    @property
    def signs_with_generated_secret(self) -> bool:
        return not self.signing_variables

    @property
    def has_signing_secret(self) -> bool:
        return not self.signs_with_generated_secret or (self.data_dir / "signing-secret").exists()

    def signing_keys(self, *, create: bool) -> "SigningKeys":
        """Return the keys of the signing secret, of `PREVIOUS_SIGNING_SECRET*`, and of retired secrets."""
        from sealflow.tracing.keys import SigningKeys

        return SigningKeys(self.signing_secret(create=create), self.earlier_signing_secrets())

    def earlier_signing_secrets(self) -> list[str]:
        previous = [secret.value for secret in self.previous_signing_secrets]
        if self.signs_with_generated_secret:
            previous += [self.generated_secret(path.name) for path in self.data_dir.glob("signing-secret.retired-*")]
        return previous

    def retire_signing_secret(self) -> None:
        """Set the generated secret aside. The next use makes another."""
        for variable in self.signing_variables:
            fix = "give it a new value, give the old one as PREVIOUS_SIGNING_SECRET, and restart"
            raise SealflowError(f"the signing secret comes from {variable}: to rotate it, {fix}")
        path = self.data_dir / "signing-secret"
        if not path.exists():
            raise SealflowError(f"there is no signing secret in {self.data_dir} yet, so there is nothing to rotate")
        path.rename(path.with_suffix(f".retired-{self.signing_keys(create=False).public.key_id}"))

    def signing_secret(self, *, create: bool) -> str:
        """Return the configured secret, or else the data folder's. `create` generates that one if it is missing."""
        if problems := list(self._signing_problems()):
            raise InvalidSettings(*problems, *self._encryption_problems())
        if self.signing_variables:
            return next(iter(self.signing_variables.values()))
        if not (create or self.has_signing_secret):
            fix = "set that, or give the installation's --data-dir"
            raise SealflowError(f"there is no signing secret in {self.data_dir} or in SIGNING_SECRET: {fix}")
        return self.generated_secret("signing-secret")

    def _signing_problems(self) -> Iterator[str]:
        for variable, secret in list(self.signing_variables.items())[:1]:
            if len(secret) < _MIN_SECRET_LENGTH:
                yield f"{variable} must have at least {_MIN_SECRET_LENGTH} characters"
            if self.service_key and secret == self.service_key.value:
                yield f"{variable} must differ from the service key: its holders could forge traces"

    def encryption_keys(self) -> list[str]:
        """Return the key that encrypts stored secrets, followed by the earlier keys that may still decrypt them."""
        if problems := list(self._encryption_problems()):
            raise InvalidSettings(*problems)
        earlier = [key.value for key in self.old_encryption_keys]
        if self.encryption_key is None:
            return [self.generated_secret("encryption-key"), *earlier]
        if (self.data_dir / "encryption-key").exists():
            earlier.append(self.generated_secret("encryption-key"))
        return [self.encryption_key.value, *earlier]

    def _encryption_problems(self) -> Iterator[str]:
        if key := self.encryption_key:
            if len(key.value) < _MIN_SECRET_LENGTH:
                yield f"SEALFLOW_ENCRYPTION_KEY must have at least {_MIN_SECRET_LENGTH} characters"
            if key == self.service_key or key.value in self.signing_variables.values():
                yield "SEALFLOW_ENCRYPTION_KEY must differ from the service key and the signing secret"

    def generated_secret(self, name: str) -> str:
        """Return a random secret that is kept in the data folder, and generated on first use."""
        path = self.data_dir / name
        if not path.exists():
            self.make_data_dir()
            # The file is linked into place when complete, so racing processes agree and a crash leaves no partial file.
            with tempfile.NamedTemporaryFile("w", dir=self.data_dir) as draft, suppress(FileExistsError):
                draft.write(secrets.token_hex(32))
                draft.flush()
                flush_to_disk(draft.fileno())
                os.link(draft.name, path)
        return path.read_text(encoding="utf-8").strip()


def key_files(folder: Path) -> Iterator[Path]:
    """Yield the generated secrets in a data folder or a backup."""
    yield from folder.glob("signing-secret*")
    yield from folder.glob("encryption-key")


@cache
def _warn_once(message: str) -> None:
    import logging  # Late, as `sealflow verify` has no other use for it.

    logging.getLogger("sealflow.settings").warning("%s", message)
