"""What a node's actor does: it keeps a station for each build that the daemon gives it."""

import asyncio
import time

from msgspec import msgpack

from kraken_server.cluster.depot import Depot
from kraken_server.cluster.messages import Answer, Dispatch, News
from kraken_server.cluster.station import Station
from kraken_server.threads import in_thread

_LONGEST_SILENCE_S = 40  # by which time the daemon has given it up


class Outpost:
    def __init__(self) -> None:
        self._depot = Depot()
        self._stations: dict[str, Station] = {}
        self._heard = time.monotonic()
        self._watching = asyncio.create_task(self._watch())

    async def exchange(self, body: bytes) -> bytes:
        self._heard = time.monotonic()
        dispatch, stations = msgpack.decode(body, type=Dispatch), self._stations
        if dispatch.pieces:
            await in_thread(self._depot.receive, dispatch.pieces)
        ending = [stations.pop(key) for key in stations.keys() - dispatch.orders.keys()]
        for key, orders in dispatch.orders.items():
            if orders.opening:
                stations[key] = Station(orders.opening, orders, self._depot)
            if key in stations and orders.is_last:
                ending.append(stations[key])
            elif key in stations:
                stations[key].obey(orders)
        await asyncio.gather(*(station.stop() for station in ending))
        news = {
            key: stations[key].report() if key in stations else News(is_gone=True)
            for key in dispatch.orders
        }
        missing = {digest for station in stations.values() for digest in station.missing}
        return msgpack.encode(Answer(news, sorted(missing)))

    async def _watch(self) -> None:
        """It does not go on fuzzing for a daemon that it cannot reach."""
        while True:
            await asyncio.sleep(1)
            while self._stations and time.monotonic() - self._heard > _LONGEST_SILENCE_S:
                await self._stations.popitem()[1].stop()
