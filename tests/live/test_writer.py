import asyncio

from vcpolicy.live import writer
from vcpolicy.live.client import ApiError
from vcpolicy.live.logs import Problems


def test_status_is_written_under_unbroken_binding_however_often_it_runs_dry(monkeypatch):
    monkeypatch.setattr(writer, "STARVED_SECONDS", 0.02)

    async def scenario():
        writes, written = writer.Writer(Problems()), asyncio.Queue()
        writes.urgent(asyncio.Event().wait)
        for batch in ("ab", "c", "def"):
            for subject in batch:
                writes.status(subject, lambda subject=subject: written.put(subject))
            assert [await asyncio.wait_for(written.get(), 10) for _ in batch] == list(batch)
        await writes.close()

    asyncio.run(scenario())


def test_a_write_that_a_webhook_stopped_cannot_land_later():
    webhook = 'failed calling webhook "guard": Post "https://guard.svc/check?timeout=10s": connection refused'
    assert not ApiError(500, webhook).may_yet_land
    assert ApiError(500, "etcdserver: request timed out").may_yet_land
