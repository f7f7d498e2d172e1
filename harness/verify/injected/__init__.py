"""Files copied into the container's /tmp for one run of the tests; the host never imports them.

They run on the project's own tools, so they keep to Python 3.8 and pytest 6.2.
"""
