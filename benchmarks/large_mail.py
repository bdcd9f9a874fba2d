"""The memory and time that it takes to read an mbox with one large mail, for each shape of mail.

python -m benchmarks.large_mail [MEGABYTES]
"""

import subprocess
import sys
import tempfile
import time

from tests.support.large_mail import SHAPES, large_mail

READ = """
import re, sys
from harvester.mail.mbox import MboxFile
from harvester.mail.message import document_of
mbox = MboxFile(sys.stdin.buffer)
list(mbox.scan())
assert "wick" in document_of(mbox.message(0)).text
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def main(megabytes: int = 60) -> None:
    for shape in SHAPES:
        with tempfile.TemporaryFile() as file:
            file.write(b"From a Thu Jan  1 12:00:00 2015\n" + large_mail(shape, megabytes * 10**6))
            file.flush()
            started = time.monotonic()
            peak = int(subprocess.check_output([sys.executable, "-P", "-c", READ], stdin=file))
        print(f"{shape:24}{peak * 1024 / 10**6:6.0f} MB{time.monotonic() - started:6.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
