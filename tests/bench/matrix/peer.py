"""A cell run by Python's multiprocessing, with the items of items.lua and the kernels of
programs.lua.

    peer.py ITEMS ARGUMENT...     contenders.lua describes the arguments
"""
import functools
import multiprocessing
import string
import sys
import time
from array import array

KEYS = 1 << 24
ROWS, COLUMNS = 256, 512


def next_key(key):
    return (key * 1664525 + 1013904223) % KEYS


def integer_step(x):
    key, divisions = next_key(x % KEYS), x // KEYS
    a, b = key, 46337
    while b:
        a, b, divisions = b, a % b, divisions + 1
    return divisions % KEYS * KEYS + key


def record_step(x):
    level, total = x["level"], x["total"]
    for _ in range(24):
        level = 3.9 * level * (1 - level)
        total += level
    return {"key": next_key(x["key"]), "level": level, "total": total}


def table_make(key):
    return {"key": key, "player": {"name": f"player {key % 1000}", "active": True},
            "scores": [key * i % 101 for i in range(1, 4 + key % 5)]}


def table_step(x):
    key, player = next_key(x["key"]), x["player"]
    return {"key": key, "player": {"name": player["name"].upper(), "active": not player["active"]},
            "scores": sorted([(score * 7 + key) % 101 for score in x["scores"]])}


def array_make(key):
    x = array("d", [(key + i * i) % 256 for i in range(ROWS * COLUMNS)])
    x[0] = key
    return x


def array_step(x):
    y = array("d", [300 * cell / (cell + 40) for cell in x])
    y[0] = next_key(int(x[0]))
    return y


kind, skeleton, source, sink = sys.argv[1:5]
count, width, runs, chunk = map(int, sys.argv[5:9])
input_path, output_path = sys.argv[9:11]

make, key_of, step, digest = {
    "integers": (lambda key: key, lambda x: x % KEYS, integer_step, lambda x: x),
    "records": (lambda key: {"key": key, "level": (key % 1000 + 1) / 1002, "total": 0.5},
                lambda x: x["key"], record_step, lambda x: x["key"] + int(x["total"] * 1000)),
    "strings": (lambda key: f"{key:08d}{string.ascii_lowercase[key % 10:key % 10 + 16]}",
                lambda x: int(x[:8]), lambda x: f"{next_key(int(x[:8])):08d}{x[:7:-1]}",
                lambda x: int(x[:8]) + ord(x[-1])),
    "tables": (table_make, lambda x: x["key"], table_step,
               lambda x: x["key"] + len(x["player"]["name"]) + x["scores"][0] + x["scores"][-1]),
    "arrays": (array_make, lambda x: int(x[0]), array_step,
               lambda x: sum(int(cell * 16) for cell in x[::4099])),
}[kind]


def combine(a, b):
    return make((key_of(a) + key_of(b)) % KEYS)


def spread(x):
    return [x := step(x) for _ in range(key_of(x) % 4)]


def loop(x):
    x = step(x)
    while key_of(x) % 7 < 5:
        x = step(x)
    return x


def recurse(x):
    key = key_of(x)
    size = key % 16
    if size < 2:
        return step(x)
    return combine(recurse(make(key - size // 2)), recurse(make(key - size + size // 2)))


def blurred(x):
    y = x[:]
    for row in range(1, ROWS - 1):
        for i in range(row * COLUMNS + 1, (row + 1) * COLUMNS - 1):
            y[i] = (x[i - COLUMNS] + x[i + COLUMNS] + x[i - 1] + x[i + 1]) / 4
    return y


# The pool finds this by name.
work = {
    "farm": step, "reduce": step, "mapvector": step, "flatmap": spread, "loop": loop,
    "fddc": recurse, "maptask": recurse, "stencil": blurred,
    "pipe": lambda x: step(step(x)), "fuse": lambda x: step(step(x)),
    "filter": lambda x: [x] if digest(step(x)) % 3 else [],
    "reducevector": lambda vector: functools.reduce(combine, vector),
}[skeleton]
work.__qualname__ = "work"

listed = [make(i % KEYS) for i in range(count)] if source in ("list", "array") else None


def items():
    if source == "lines":
        return (line[:-1] for line in open(input_path))
    if source == "blocks":
        return iter(functools.partial(open(input_path).read, 24), "")
    if skeleton == "reducevector":
        return ([make(i % KEYS) for i in range(at, at + width)] for at in range(0, count, width))
    return listed or (make(i % KEYS) for i in range(count))


def checksum_of(results):
    checksum = 0
    for y in results:
        checksum = (checksum * 31 + digest(y)) % 1000000007
    return checksum


def run(pool):
    results = pool.imap(work, items(), chunk)
    if skeleton in ("filter", "flatmap"):
        results = (y for some in results for y in some)
    elif skeleton == "reduce":
        results = [functools.reduce(combine, results)]
    if sink != "write":
        return checksum_of(results)
    with open(output_path, "w") as file:
        file.writelines(y + "\n" for y in results)


with multiprocessing.get_context("fork").Pool(2) as workers:
    workers.map(abs, range(100))
    for turn in range(runs):
        if turn < 2:
            start = time.monotonic()
        result = run(workers)
    seconds = (time.monotonic() - start) / max(1, runs - 1)
if sink == "write":
    result = checksum_of(line[:-1] for line in open(output_path))
print(f"{seconds:.12f} {result}")
