"""The Redis that carries steps to workers, and the sign of life that each worker keeps in it."""

from contextlib import suppress
from time import sleep
from typing import Any

from redis import Redis, RedisError

from nse_pipeline.errors import StorageError
from nse_pipeline.settings import Settings

_BEAT_SECONDS, _SILENCE_SECONDS = 2, 20

CELERY_OPTIONS: dict[str, Any] = {
    # A busy worker takes no second step, which would be lost with it.
    "task_acks_late": True,
    "worker_prefetch_multiplier": 1,
    "task_track_started": True,
    # The run hands out a lost step again. Redis must not, since it cannot tell lost from slow.
    "broker_transport_options": {"visibility_timeout": 10 * 365 * 86_400, "max_retries": 3},
}


class Broker:
    def __init__(self, settings: Settings) -> None:
        assert settings.broker_url
        self.url = settings.broker_url.get_secret_value()
        try:
            self._redis = Redis.from_url(self.url, socket_timeout=10, socket_connect_timeout=10)
            self._redis.ping()
        except (RedisError, ValueError) as error:  # its text can quote part of the password
            raise StorageError(
                "BROKER_FAILED",
                f"Redis cannot be used ({type(error).__name__}). Check that it runs, and "
                "NSE_PIPELINE_BROKER_URL, in which a password's / ? # must be percent-encoded.",
            ) from None

    def beat(self, worker: str) -> None:
        self._redis.set(f"nse-pipeline/alive/{worker}", 1, ex=_SILENCE_SECONDS)

    def keep_beating(self, worker: str) -> None:
        while True:
            sleep(_BEAT_SECONDS)
            with suppress(RedisError):
                self.beat(worker)

    def is_alive(self, worker: str) -> bool:
        return bool(self._redis.exists(f"nse-pipeline/alive/{worker}"))
