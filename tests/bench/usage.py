"""Runs a command, then prints the peak memory in bytes and the CPU seconds of all its processes.

Memory is sampled. It is the proportional set size, so a shared page counts once. Sampling slows
the command, so time it in another run.
"""
import glob
import resource
import subprocess
import sys
import time


def read(path):
    try:
        with open(path) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError):  # it has just ended
        return ""


def memory_of(pid):
    lines = read(f"/proc/{pid}/smaps_rollup").splitlines()
    total = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        total += sum(map(memory_of, read(path).split()))
    return total


command = subprocess.Popen(sys.argv[1:])
peak = 0
while command.poll() is None:
    peak = max(peak, memory_of(command.pid))
    time.sleep(0.002)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(peak, used.ru_utime + used.ru_stime)
sys.exit(command.returncode)
