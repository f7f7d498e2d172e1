"""The host's index and proxy credentials, which a set-up can use but never read.

`host_settings` collects what a set-up is given, with the credentials taken out by `logins` and
`config_files`. `proxy` adds them to requests on the host, and `access` connects one container or
one build to that proxy.
"""
