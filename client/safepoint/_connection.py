"""The API as one client reaches it, with what that client keeps to itself."""

from safepoint._api import Api
from safepoint._seal_keys import Keyring
from safepoint._spool import Spool
from safepoint._transport import Transport


class Connection(Api):
    def __init__(self, transport: Transport, retry_seconds: float, keys: Keyring) -> None:
        super().__init__(transport, retry_seconds)
        self.keys = keys
        self.spool = Spool(transport.url)
