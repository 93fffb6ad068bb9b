"""The policy in force, kept in step with its file."""

import asyncio
import hashlib
from collections.abc import Callable
from pathlib import Path

from vcpolicy.documents import read_bytes
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.errors import Finding, InputError
from vcpolicy.live.logs import log
from vcpolicy.policy import load_policy, policy_from_bytes

# Reading the file sees through any chain of links, which is how a kubelet or git-sync swaps it; notifications do not.
POLL_SECONDS = 0.5


class PolicyFile:
    """Raises InputError for a policy that is invalid from the start."""

    def __init__(self, file: str) -> None:
        self._file = file
        self.refused = False
        self.reloads = {"applied": 0, "refused": 0}
        if file:
            self._judged: bytes | str = read_bytes(file)
            self.policy, self.digest = self._compile(self._judged), _digest(self._judged)
        else:
            self.policy, self.digest = load_policy(None), "default"

    async def follow(self, on_change: Callable[[], None]) -> None:
        if not (self._file and Path(self._file).is_file()):  # noqa: ASYNC240
            await asyncio.Future()  # The built-in policy never changes, and a pipe can be read only once.
        before = self._judged
        while True:
            await asyncio.sleep(POLL_SECONDS)
            content = self._read()
            # The first half of a policy can be valid too, so only what two looks agree on counts.
            if content == before != self._judged:
                self._judged = content
                if await self._adopt(content):
                    on_change()
            before = content

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            return read_bytes(self._file)
        except (InputError, OSError) as error:
            return str(error)

    async def _adopt(self, content: bytes | str) -> bool:
        try:
            if isinstance(content, str):
                raise OSError(content)
            self.policy = await asyncio.to_thread(self._compile, content)
        except Exception as error:
            log.error("the changed policy is refused, and %s stays in force:\n%s", self.digest, error)
            self.refused = True
        else:
            self.digest, self.refused = _digest(content), False
            log.info("policy %s is in force", self.digest)
        self.reloads["refused" if self.refused else "applied"] += 1
        return not self.refused

    def _compile(self, content: bytes) -> Policy:
        policy = policy_from_bytes(content, self._file, warn=_warn)
        Scheduler(policy)  # A plugin that cannot start makes the policy unusable too.
        return policy


def _warn(finding: Finding) -> None:
    log.warning("%s:%s: %s", finding.file, finding.line, finding.message)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
