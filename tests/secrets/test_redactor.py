"""What the redactor takes out of text, and what it leaves."""

import json
import random
import textwrap
import time

import pytest

from sandbox.errors import Refused
from sandbox.secrets import Redactor, holds_secret
from tests.secrets.dummies import GITHUB, KEY, LINES, TOKENS, body, noise, pem, shown

JWT = f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}"
JOINED = "".join(LINES)


def knowing(*files):
    redactor = Redactor()
    redactor.learn_from(file.encode() for file in files)
    return redactor


def logged(redactor, text):
    return json.loads(redactor.scrub_json(json.dumps(text)))


@pytest.mark.parametrize("provider", [*TOKENS, "JWT"])
@pytest.mark.parametrize("around", ["{}", 'é\n{}\n"', 'token="{}"'])
def test_a_token_is_redacted_whole_and_can_be_put_back(provider, around):
    redactor, text = Redactor(), around.format(TOKENS.get(provider, JWT))
    clean = logged(redactor, text)
    assert len(clean) == len(around.format("[redacted:12345678]"))
    assert redactor.restore(clean) == text


HOLDERS = {
    "PEM": KEY,
    "CRLF": KEY.replace("\n", "\r\n"),
    "JSON": json.dumps({"key": KEY}),
    "JSON in JSON": json.dumps(json.dumps({"key": KEY})),
    "PHP's JSON": json.dumps(KEY).replace("/", "\\/"),
    "YAML": "key: |\n" + textwrap.indent(KEY, "    "),
    "Python": "\n".join(f'    b"{line}\\n"' for line in KEY.splitlines()),
    "Java": " +\n".join(f'    "{line}\\n"' for line in KEY.splitlines()),
    "comment": textwrap.indent(KEY, "// "),
    "one line": KEY.replace("\n", ""),
    "encrypted": pem(["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC," + "A1" * 16, "", *LINES]),
    "grep": "\n".join(f"keys/a.pem:{n}:{line}" for n, line in enumerate(KEY.splitlines())),
    "diff": textwrap.indent(KEY, "+"),
    "removed in a diff": textwrap.indent(KEY, "-"),
}


@pytest.mark.parametrize("form", HOLDERS)
def test_a_key_is_redacted_however_it_is_written(form):
    redactor = Redactor()
    clean = logged(redactor, HOLDERS[form])
    assert not shown(LINES, clean.replace("\\/", "/"))
    assert redactor.restore(clean) == HOLDERS[form]
    assert not shown(LINES, logged(knowing(HOLDERS[form]), "\n".join(LINES[1:])))


@pytest.mark.parametrize(
    "text",
    [
        LINES[4],
        LINES[-1],
        f"deploy.pem:5:{LINES[3]}",
        f"+{LINES[3]}\n-{LINES[4]}",
        f"{LINES[2][:20]}\n[... cut ...]\n{LINES[6][-15:]}",
        f"ValueError: {KEY[100:300]!r}",
        f"assert '{JOINED[:13]}...{JOINED[-16:]}' == ''",
        f"\x1b[01;31m\x1b[K{LINES[1]}\x1b[m",
        f"é{LINES[1]}",
        JOINED,
        "\n".join(textwrap.wrap(JOINED, 50)),
    ],
)
def test_any_piece_of_a_known_key_is_redacted(text):
    assert shown(LINES, logged(Redactor(), text))
    assert not shown(LINES, logged(knowing(KEY), text))


def test_an_rsa_key_needs_no_header():
    key = "MIIEvQIBADAN" + JOINED
    assert not shown(LINES, logged(knowing(f'KEY = "{key}"'), key[100:200]))


def test_a_secret_that_the_caller_knows_is_never_given_back():
    redactor = Redactor(known=["hunter2"])
    with pytest.raises(Refused, match="stands for a secret"):
        redactor.restore(redactor.scrub("me:hunter2"))


def test_a_key_keeps_its_number_of_lines():
    assert Redactor().scrub(KEY).count("\n") == KEY.count("\n")


def test_other_base64_is_left_alone():
    modulus = JOINED[10:210]  # which a key shares with its certificate and its public key
    lines = textwrap.wrap(noise(100) + modulus + noise(100, seed=1), 64)
    certificate = pem(lines, "CERTIFICATE")
    redactor = knowing(KEY + certificate)
    for text in (
        certificate,
        "\n".join(lines[2:]),
        f"ssh-rsa AAAAB3NzaC1yc2E{modulus} me@host",
        f'"integrity": "sha512-{"".join(body(1, size=64))}"',
        f"data:image/png;base64,{''.join(body(2, size=3000))}",
    ):
        assert logged(redactor, text) == text
    assert redactor.scrub(KEY + certificate).endswith(certificate)


def test_files_are_not_read_for_ordinary_text():
    files = iter([KEY.encode()])
    redactor = Redactor()
    redactor.learn_from(files)
    redactor.scrub(f"tests/test_calc.py::TestAddition PASSED NotImplementedError {'0af3' * 16}")
    assert list(files)


def test_redacted_json_is_still_json():
    parts = ["\\", '"', "\n", "\b", "é", "\ud83d", "n", "pm_" + noise(36), "sq0csp-" + noise(42)]
    parts += [GITHUB, *KEY.splitlines()[:3], KEY.splitlines()[-1], "f_" + noise(34), " "]
    redactor, chance = knowing(KEY), random.Random(0)
    for _ in range(500):
        text = "".join(chance.choices(parts, k=6))
        assert redactor.restore(logged(redactor, text)) == text


@pytest.mark.parametrize(
    "unit",
    [
        *("eyJ", ".eyJ-", "sk-", "a", "aB", "Abc", "://", "://a:", "password=", "token ", "\\"),
        *("login ", KEY[:28], "-----BEGIN CERTIFICATE-----", "aws key jfrog " + noise(20) + " "),
    ],
)
def test_repetitive_text_takes_no_long_time(unit):
    text = unit * (100_000 // len(unit))
    began = time.process_time()
    knowing(KEY).scrub(text)
    holds_secret("app.ini", text.encode())
    assert time.process_time() - began < 2
