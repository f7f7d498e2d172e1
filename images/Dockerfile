# The default image. jevbox builds it on first use; the tag carries a hash of this file.
ARG BASE=debian:bookworm-slim
FROM $BASE

# A base made by debootstrap has these already, so that build needs no network.
ARG PACKAGES="ca-certificates curl git jq less procps python3 python3-pytest python3-venv ripgrep"

# Debian's own pytest script runs the system Python, which would not see what pip installs.
# Its /etc/profile would give a login shell a PATH without the virtual environment.
RUN set -e; \
    if ! dpkg --status $PACKAGES >/dev/null 2>&1; then \
        apt-get update; \
        apt-get install --yes --no-install-recommends $PACKAGES; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    python3 -m venv --system-site-packages /opt/venv; \
    sed '1c #!/opt/venv/bin/python' /usr/bin/pytest >/opt/venv/bin/pytest; \
    chmod 755 /opt/venv/bin/pytest; \
    sed -i '/^ *PATH=/s/PATH=.*/:/' /etc/profile; \
    mkdir -p /workspace

ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    VIRTUAL_ENV=/opt/venv
