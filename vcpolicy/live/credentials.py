"""Where the API server is and how to prove who we are. The `kubernetes` package does the finding and refreshing."""

import asyncio
import os
import ssl
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import yaml
from kubernetes import config
from kubernetes.client import Configuration

from vcpolicy.errors import InputError

# The package decides when a token is due, but asking it can run an exec plugin, so we do not ask for every request.
TOKEN_CHECK_SECONDS = 10.0
RELOAD_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class Target:
    """Which cluster, as the command line names it."""

    kubeconfig: str = ""
    context: str = ""
    master: str = ""


class Credentials:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._lock = asyncio.Lock()
        self._rejected = False
        self._loaded = self._due = 0.0
        self._load()

    @property
    def stale(self) -> bool:
        return time.monotonic() >= self._due

    def reject(self) -> None:
        """The server answered 401: read everything again, as a token or certificate may have been replaced."""
        self._rejected = True
        self._due = min(self._due, self._loaded + RELOAD_GAP_SECONDS)

    async def refresh(self) -> None:
        """Raises InputError when the credentials can no longer be read; the old ones then stay for a while."""
        async with self._lock:
            if self.stale:
                renew, self._rejected = self._load if self._rejected else self._read_token, False
                try:
                    await asyncio.to_thread(renew)
                finally:
                    self._loaded = time.monotonic()
                    self._due = self._loaded + TOKEN_CHECK_SECONDS

    def _load(self) -> None:
        try:
            self._found = found = _find(self._target)
            self.tls = _tls_context(found)
        except yaml.YAMLError as error:
            # Its text quotes the offending line, which may hold a token.
            line = mark.line + 1 if (mark := getattr(error, "problem_mark", None)) else 0
            raise InputError.at(self._target.kubeconfig, "the kubeconfig is not valid YAML", line) from None
        except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
            raise self._unusable(error) from None
        self.server: str = found.host.rstrip("/")
        self.server_name: str | None = found.tls_server_name
        self.proxy: str | None = found.proxy
        self._read_token()
        self._loaded = time.monotonic()
        self._due = self._loaded + TOKEN_CHECK_SECONDS

    def _read_token(self) -> None:
        try:
            token = self._found.auth_settings().get("BearerToken", {}).get("value")
        except (config.ConfigException, OSError) as error:
            raise self._unusable(error) from None
        server = urlsplit(self.server)
        private = server.scheme == "https" or server.hostname in ("127.0.0.1", "::1", "localhost")
        self.headers = {"Authorization": token.strip()} if token and private else {}

    def _unusable(self, error: Exception) -> InputError:
        return InputError.at(self._target.kubeconfig, f"cannot load the cluster's credentials: {error}")


def _find(target: Target) -> Configuration:
    found = Configuration()
    found.proxy = None
    if target.kubeconfig and not os.access(target.kubeconfig, os.R_OK):
        raise OSError("the file is missing or unreadable")
    # As for kubectl, $KUBECONFIG wins inside a pod too, so that both mean the same cluster.
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")
    if target.kubeconfig or target.context or not (target.master or in_pod):
        config.load_kube_config(target.kubeconfig or None, target.context or None, found, persist_config=False)  # type: ignore[no-untyped-call]
    elif not target.master:
        config.load_incluster_config(found)  # type: ignore[no-untyped-call]
    if target.master:
        found.host = target.master if "://" in target.master else f"https://{target.master}"
    return found


def _tls_context(found: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=found.ssl_ca_cert)
    # Python 3.13's strict mode refuses the authorities of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not found.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if found.cert_file:
        context.load_cert_chain(found.cert_file, found.key_file)
    return context
