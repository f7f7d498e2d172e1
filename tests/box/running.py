"""Running a command on another thread, so that a test can act while it runs."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from types import SimpleNamespace

from tests.rig import until


@contextmanager
def running(box, command, **options):
    output = bytearray()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(box.run_trusted, command, **{"on_output": output.extend, **options})
        try:
            yield SimpleNamespace(
                output=output,
                expect=lambda text: until(lambda: text.encode() in output, 30),
                result=lambda: call.result(30),
            )
        finally:
            while not call.done():
                box.interrupt()
                wait([call], 0.05)
