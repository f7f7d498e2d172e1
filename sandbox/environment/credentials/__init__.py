"""The host's index and proxy credentials, which a set-up can use but never read.

`logins` and `config_files` take them out of the settings that are lent. `proxy` adds them to
requests on the host, and `access` connects one container or one build to that proxy.
"""
