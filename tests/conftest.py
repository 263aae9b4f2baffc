import os
import signal

from hypothesis import settings

# Tests run in parallel processes, so BLAS threads would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.browser", "tests.support.skips", "tests.support.also_compiled"]
