import asyncio

from vcpolicy.live import writer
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
