"""Taking secrets out of a reply as it streams. No I/O."""

import base64
import json
from collections.abc import Iterable, Iterator
from urllib.parse import quote

_MASK = b"****"


class Mask:
    """Hides secrets as they are, and as JSON, a URL or base64 would spell them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if secret for form in _forms(secret)}
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        return self._hide(text.encode("latin-1", "replace")).decode("latin-1")

    def stream(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        """Each line passes as soon as it ends. The end of an unfinished one waits for more.

        How much waits does not depend on whether it begins like a secret. If it did, a client that
        can have its own text echoed could guess a secret one character at a time.
        """
        most, held = len(self._forms[0]) - 1 if self._forms else 0, b""
        for part in parts:
            data = self._hide(held + part)
            cut = max(data.rfind(b"\n") + 1, len(data) - most)
            held = data[cut:]
            if cut:
                yield data[:cut]
        if held:
            yield held

    def _hide(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, _MASK)
        return data


def _forms(secret: str) -> Iterator[bytes]:
    in_json = json.dumps(secret)[1:-1]
    for form in (secret, in_json, in_json.replace("/", "\\/"), quote(secret), quote(secret, "")):
        yield form.encode()
    yield base64.b64encode(secret.encode()).rstrip(b"=")
