"""Measure a new process up to its first prediction. shipping.py uses this.

Linux only: the peak memory is VmHWM of /proc/self/status. `ru_maxrss` would report the
peak of the benchmark itself, because a child process inherits it across fork and exec.

Runs are interleaved, with warm bytecode and page caches and one BLAS thread. CPU time
is user plus system time, and includes the interpreter's startup.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

PROCESS_STATUS_PATH = Path("/proc/self/status")

#: Runs before each program. It uses only built-in modules, so it adds no import.
PROLOGUE = """
import sys, time
startup_modules = set(sys.modules)
model_path, message = sys.argv[1:]
"""
#: Runs after each program, and prints its CPU seconds and its peak RSS in KiB.
PRINT_USAGE = f"""
cpu_seconds = time.process_time()
with open("{PROCESS_STATUS_PATH}") as status:
    print(cpu_seconds, status.read().partition("VmHWM:")[2].split()[0])
"""
#: Runs after each program, and prints the bytes of each distribution that it imported.
#: Bytecode is excluded, since only some installers write it. termweight is measured by
#: its directory, since an editable install does not list its files.
PRINT_INSTALLED_BYTES = """
packages = {name.partition(".")[0] for name in sys.modules.keys() - startup_modules}
import importlib.metadata, json, pathlib
distributions_by_package = importlib.metadata.packages_distributions()
paths_by_distribution = {
    name: [file.locate() for file in importlib.metadata.files(name)]
    for package in packages - {"termweight"}
    for name in distributions_by_package.get(package, [])
}
if "termweight" in packages:
    package_directory = pathlib.Path(sys.modules["termweight"].__file__).parent
    paths_by_distribution["termweight"] = package_directory.rglob("*")
print(json.dumps({
    name: sum(p.stat().st_size for p in paths if p.is_file() and p.suffix != ".pyc")
    for name, paths in paths_by_distribution.items()
}))
"""

NUMPY_SOURCE = "import numpy"
COMPACT_SOURCE = """
from termweight import CompactClassifier
CompactClassifier.load(model_path).predict([message])
"""
PICKLE_SOURCE = """
import pickle
with open(model_path, "rb") as file:
    pickle.load(file).predict([message])
"""
#: The preprocessing is that of `fasttext_peer.preprocess_text`.
FASTTEXT_SOURCE = r"""
import re, fasttext
tokens = re.findall(r"\w+|[^\w\s]", message.lower())
fasttext.load_model(model_path).predict(" ".join(tokens))
"""


class Program(NamedTuple):
    """Python source code that may read the variables `model_path` and `message`."""

    interpreter: str
    source: str
    model_path: Path | None = None
    message: str = ""


class ColdStart(NamedTuple):
    cpu_seconds: float
    peak_mebibytes: float
    bytes_by_distribution: dict[str, int]


def run_program(program, epilogue, environment):
    """Run `program` and then `epilogue` in a new process, and return its output."""
    source = "\n".join([PROLOGUE, program.source, epilogue])
    arguments = [program.model_path or "", program.message]
    command = [program.interpreter, "-c", source, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode != 0:
        raise RuntimeError(
            f"{program.interpreter} exited with status {result.returncode}:\n"
            f"{result.stderr}"
        )
    return result.stdout


def measure_cold_starts(programs, n_runs=21):
    """Map each name in the dict `programs` to its `ColdStart`, the median of `n_runs`.

    The runs are interleaved, so that a change in system load affects all programs.
    """
    with tempfile.TemporaryDirectory() as bytecode_directory:
        environment = {
            **os.environ,
            "PYTHONPYCACHEPREFIX": bytecode_directory,
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        # This untimed run also fills the bytecode cache and the page cache.
        installed_bytes = {
            name: json.loads(run_program(program, PRINT_INSTALLED_BYTES, environment))
            for name, program in programs.items()
        }
        samples = {name: [] for name in programs}
        for _ in range(n_runs):
            for name, program in programs.items():
                output = run_program(program, PRINT_USAGE, environment)
                samples[name].append([float(value) for value in output.split()])
    return {
        name: ColdStart(
            cpu_seconds=median(seconds for seconds, _ in runs),
            peak_mebibytes=median(kibibytes for _, kibibytes in runs) / 1024,
            bytes_by_distribution=installed_bytes[name],
        )
        for name, runs in samples.items()
    }
