import pytest

from sandbox import Policy

BACKUPS = """.env~ #.env# .#.env ..env.swp .server.key.swo server.key.bak server.key.orig~
    id_rsa.old server.key.~2~ server.key.1 id_rsa_backup credentials.json.2024-05-01
    credentials.bak.json credentials_old.json .ssh.bak/config .npmrc.save"""
COPIES = [".env copy", "credentials copy 2.json", "credentials (1).json", "credentials - Copy.json"]


@pytest.mark.parametrize("name", [*BACKUPS.split(), *COPIES, "Copy of credentials.json"])
def test_a_backup_is_hidden_with_its_original(name):
    assert not Policy.default().readable(f"app/{name}")


@pytest.mark.parametrize("name", ["app.py~", "key.bak", "test_copy.py", "v1.2/a", "en/auth.json"])
def test_a_backup_of_a_plain_file_is_readable(name):
    assert Policy.default().readable(name)


def test_a_tracked_backup_is_judged_as_a_tracked_original_is():
    assert Policy.default().readable("server.key.bak", tracked=True)
    assert not Policy.default().readable(".env~", tracked=True)
    assert Policy.default().hiding(["test_a.py"], "").readable("test_a_copy.py", tracked=True)
