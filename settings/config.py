"""The settings of one sealflow process, read from the environment once."""

import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits

if TYPE_CHECKING:
    from sealflow.tracing.keys import SigningKeys

DEFAULT_TENANT = "default"
_SIGNING_VARIABLES = ("SIGNING_SECRET", "JWT_SECRET", "INTERNAL_SERVICE_SECRET")
_SHORTEST_SECRET = 32


@dataclass(frozen=True, repr=False)
class Config:
    data_dir: Path
    env: Mapping[str, str]

    @classmethod
    def load(cls, data_dir: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None) -> Self:
        env = {name: value for name, value in (os.environ if env is None else env).items() if value}
        return cls(Path(data_dir or env.get("SEALFLOW_DATA_DIR", ".sealflow")).expanduser().absolute(), env)

    @cached_property
    def limits(self) -> Limits:
        return Limits.from_env(self.env)

    @property
    def service_key(self) -> str | None:
        return self.env.get("SEALFLOW_SERVICE_KEY")

    @property
    def workers_dir(self) -> Path:
        return self.data_dir / "workers"

    @property
    def signs_with_generated_secret(self) -> bool:
        return not any(map(self.env.get, _SIGNING_VARIABLES))

    @property
    def has_signing_secret(self) -> bool:
        return not self.signs_with_generated_secret or (self.data_dir / "signing-secret").exists()

    def listed(self, variable: str) -> list[str]:
        """The entries of a setting that is a list, separated by commas."""
        return [entry.strip() for entry in self.env.get(variable, "").split(",") if entry.strip()]

    def seconds(self, variable: str, default: float) -> float:
        with suppress(ValueError):
            if 0 < (value := float(self.env.get(variable, default))) < float("inf"):
                return value
        raise SealflowError(f"{variable} must be a number of seconds above 0, not '{self.env[variable]}'")

    def make_data_dir(self) -> None:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data_dir.chmod(0o700)

    def signing_keys(self, *, create: bool) -> "SigningKeys":
        """Those of the signing secret, and of earlier ones: `PREVIOUS_SIGNING_SECRET*`, and any retired here."""
        from sealflow.tracing.keys import SigningKeys

        previous = [secret for name, secret in self.env.items() if name.startswith("PREVIOUS_SIGNING_SECRET")]
        if self.signs_with_generated_secret:
            previous += [self.generated_secret(path.name) for path in self.data_dir.glob("signing-secret.retired-*")]
        return SigningKeys(self.signing_secret(create=create), previous)

    def retire_signing_secret(self) -> None:
        """Set the generated secret aside. The next use makes another."""
        for variable in filter(self.env.get, _SIGNING_VARIABLES):
            fix = "give it a new value, give the old one as PREVIOUS_SIGNING_SECRET, and restart"
            raise SealflowError(f"the signing secret comes from {variable}: to rotate it, {fix}")
        path = self.data_dir / "signing-secret"
        if not path.exists():
            raise SealflowError(f"there is no signing secret in {self.data_dir} yet, so there is nothing to rotate")
        path.rename(path.with_suffix(f".retired-{self.signing_keys(create=False).public.key_id}"))

    def signing_secret(self, *, create: bool) -> str:
        """The configured secret, else the data folder's. `create` makes that one if it is not there yet."""
        for variable in _SIGNING_VARIABLES:
            if secret := self.env.get(variable):
                if len(secret) < _SHORTEST_SECRET:
                    raise SealflowError(f"{variable} must have at least {_SHORTEST_SECRET} characters")
                if secret == self.service_key:
                    raise SealflowError(f"{variable} must differ from the service key: its holders could forge traces")
                return secret
        if not (create or self.has_signing_secret):
            fix = "set that, or give the installation's --data-dir"
            raise SealflowError(f"there is no signing secret in {self.data_dir} or in SIGNING_SECRET: {fix}")
        return self.generated_secret("signing-secret")

    def encryption_keys(self) -> list[str]:
        """The key that encrypts stored secrets, and then the earlier ones that may still decrypt them."""
        key, earlier = self.env.get("SEALFLOW_ENCRYPTION_KEY"), self.listed("SEALFLOW_OLD_ENCRYPTION_KEYS")
        if key is None:
            return [self.generated_secret("encryption-key"), *earlier]
        if len(key) < _SHORTEST_SECRET:
            raise SealflowError(f"SEALFLOW_ENCRYPTION_KEY must have at least {_SHORTEST_SECRET} characters")
        if key in (self.service_key, *map(self.env.get, _SIGNING_VARIABLES)):
            raise SealflowError("SEALFLOW_ENCRYPTION_KEY must differ from the service key and the signing secret")
        if (self.data_dir / "encryption-key").exists():
            earlier.append(self.generated_secret("encryption-key"))
        return [key, *earlier]

    def generated_secret(self, name: str) -> str:
        """A random secret that is kept in the data folder, and made on first use."""
        path = self.data_dir / name
        if not path.exists():
            self.make_data_dir()
            # Linked into place when complete, so that racing processes agree and a crash leaves no half of it.
            with tempfile.NamedTemporaryFile("w", dir=self.data_dir) as draft, suppress(FileExistsError):
                draft.write(secrets.token_hex(32))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return path.read_text(encoding="utf-8").strip()
