"""How long `quietarm demo` takes: cold, with nothing compiled, and then warm."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.common import print_table


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        caches = {"QUIETARM_CACHE": f"{folder}/kernels", "MPLCONFIGDIR": f"{folder}/fonts"}
        for name, target in (("Cold", 60), ("Warm", 15)):
            started, before = time.perf_counter(), os.times().children_user
            command = [sys.executable, "-m", "quietarm", "demo"]
            subprocess.run(
                command, cwd=folder, env=os.environ | caches, check=True, capture_output=True
            )
            taken, worked = time.perf_counter() - started, os.times().children_user - before
            rows.append([name, f"{taken:.1f} s", f"{worked:.1f} s", f"< {target} s"])
    print_table(["Demo", "Elapsed", "Processor time", "Target"], rows)


if __name__ == "__main__":
    main()
