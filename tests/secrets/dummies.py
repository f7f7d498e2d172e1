"""Made-up keys and tokens. They are built at run time, so that no scanner finds one here."""

import base64
import random
import textwrap
from string import ascii_letters, digits


def noise(length, seed=0, alphabet=ascii_letters + digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def body(seed=0, size=400):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), 64)


def pem(lines, label="PRIVATE KEY"):
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


def shown(lines, text, length=12):
    """The pieces of a key's lines that the text holds."""
    pieces = (line[n : n + length] for line in lines for n in range(len(line) - length + 1))
    return [piece for piece in pieces if piece in text]


LINES = body()
KEY = pem(LINES)
GITHUB = "ghp_" + noise(36)
TOKENS = {
    "OpenAI": "sk-proj-" + noise(48),
    "Anthropic": "sk-ant-api03-" + noise(90),
    "GitHub": GITHUB,
    "GitHub, fine-grained": "github_pat_" + noise(82),
    "GitLab": "glpat-" + noise(20),
    "AWS": "AKIA" + noise(16).upper(),
    "Google": "AIza" + noise(35),
    "Slack": "xoxb-" + noise(12, alphabet=digits) + "-" + noise(24),
    "Stripe": "sk_live_" + noise(99),
    "Hugging Face": "hf_" + noise(34, alphabet=ascii_letters),
    "npm": "npm_" + noise(36),
    "PyPI": "pypi-AgE" + noise(150),
    "SendGrid": f"SG.{noise(22)}.{noise(43)}",
    "Mailchimp": noise(32, alphabet="0123456789abcdef") + "-us12",
    "Artifactory": "AKCp" + noise(69),
}
