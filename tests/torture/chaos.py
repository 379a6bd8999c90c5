#!/usr/bin/env python3
"""chaos.py FIRST COUNT [AT_ONCE]: kills, stops or cuts off a rank of a real job at a random moment, once for each seed.

Each job runs in namespaces of its own. PATH must have weft-run, torture-rank and the scripts of tests/launch/bin.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

CASES = [(fault, path) for fault in ("kill", "pause", "stop") for path in ("tcp", "local")] + [
    ("kill", "hosts"),
    ("cut", "hosts"),
]
HOSTS = ["ash", "birch", "cedar"]
SILENCE_LIMIT = 2
PROMISE = 5  # seconds to find a death
DROP_ALL = """table inet cut {
    chain in { type filter hook input priority 0; iifname "cluster" drop; }
    chain out { type filter hook output priority 0; oifname "cluster" drop; }
}"""


def require(holds, what):
    if not holds:
        raise AssertionError(what)


def send(process, number):
    try:
        os.kill(process, number)
    except ProcessLookupError:
        pass  # the job was over first


def start_job(seed, fault, path):
    variables = {"WEFT_LOG": "off"}
    if path != "local":
        variables["FI_PROVIDER"] = "tcp"
    if fault in ("stop", "cut"):
        variables["WEFT_SILENCE_LIMIT"] = f"{SILENCE_LIMIT}s"
    enter = ["bash", "-c", f'hosts=({" ".join(HOSTS)}); exec ip netns exec "${{hosts[WEFT_RANK]}}" "$@"', "-"]
    command = ["weft-run", "-n", "3", "--bind", "none", "--keep-going", "--timeout", "120"]
    command += (enter if path == "hosts" else []) + ["torture-rank", str(seed), "1500"]
    command.append("sound" if fault == "pause" else "faulty")
    return subprocess.Popen(command, env={**os.environ, **variables}, stdout=subprocess.PIPE, text=True)


def run_inside(seed):
    """Prints the seconds that the survivors took to find the fault, or nothing if it came too late to matter."""
    fault, path = CASES[seed % len(CASES)]
    chance = random.Random(seed)
    victim = chance.randrange(3)
    job = start_job(seed, fault, path)
    lines = []

    def read_until(condition):
        while not condition() and (line := job.stdout.readline()):
            lines.append(json.loads(line))

    def having(field):
        return {line["rank"]: line[field] for line in lines if field in line}

    read_until(lambda: len(having("process")) == 3)
    require(all((name == "local") == (path == "local") for name in having("path").values()), "the wrong path was used")
    process = having("process")[victim]
    time.sleep(chance.uniform(0, 0.15))

    if fault == "cut":
        subprocess.run(["ip", "netns", "exec", HOSTS[victim], "nft", "-f", "-"], input=DROP_ALL, text=True, check=True)
    else:
        send(process, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
    struck = time.monotonic()

    survivors = set(range(3)) - {victim}
    if fault == "pause":
        time.sleep(chance.uniform(0, 1))
    elif fault == "stop":
        # Either while the others still run, having given it up, or after they have gone.
        if chance.random() < 0.5:
            time.sleep(SILENCE_LIMIT + chance.uniform(0, 0.5))
        else:
            read_until(lambda: survivors <= set(having("finished")))
    if fault in ("pause", "stop"):
        send(process, signal.SIGCONT)
    read_until(lambda: False)
    job.wait()

    finished = set(having("finished"))
    require(survivors <= finished, f"only ranks {finished} finished")
    require(fault == "kill" or (victim in finished and job.returncode == 0), "the victim did not finish")
    losses = [line for line in lines if "lost" in line and line["rank"] != victim]
    require(fault != "pause" or not losses, "a rank that was only stopped was failed")
    require(fault != "kill" or all(line["lost"] == victim for line in losses), "a survivor was failed")
    left = os.listdir("/dev/shm") + [name for name in os.listdir("/run") if name not in ("hosts", "netns", "mount")]
    require(not left, f"files were left: {left}")
    delays = [line["at"] - struck for line in losses if line["lost"] == victim]
    if delays:
        require(max(delays) < PROMISE + (0 if fault == "kill" else SILENCE_LIMIT), f"it took {max(delays):.1f} s")
        print(max(delays))


def run_isolated(seed):
    hosts = ["with-hosts"] if CASES[seed % len(CASES)][1] == "hosts" else []
    command = ["isolated", *hosts, sys.executable, __file__, "--inside", str(seed)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def main(first, count, at_once=2):
    print(f"1..{len(CASES)}")
    can_run = shutil.which("nft", path=os.environ["PATH"] + ":/usr/sbin") and not subprocess.call(["isolated", "true"])
    seeds = range(first, first + count) if can_run else []
    with ThreadPoolExecutor(at_once) as pool:
        outcomes = dict(zip(seeds, pool.map(run_isolated, seeds)))
    for number, (fault, path) in enumerate(CASES):
        name = f"{number + 1} - a job survives a rank's {fault} at a random moment, over {path}"
        if not can_run:
            print(f"ok {name} # SKIP it needs nftables, iproute2, and the right to make namespaces")
            continue
        own = {seed: outcome for seed, outcome in outcomes.items() if seed % len(CASES) == number}
        failed = {seed: outcome for seed, outcome in own.items() if outcome.returncode != 0}
        delays = sorted(float(outcome.stdout) for outcome in own.values() if outcome.stdout and not outcome.returncode)
        for seed, outcome in failed.items():
            print(f"seed {seed}:\n{outcome.stderr}", file=sys.stderr)
        print(f"{'not ok' if failed else 'ok'} {name}")
        print(f"# {len(own)} runs, of which {len(delays)} lost the rank")
        if delays:
            print(f"# found in a median of {delays[len(delays) // 2]:.2f} s, and at most {delays[-1]:.2f} s")
    return any(outcome.returncode != 0 for outcome in outcomes.values())


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        run_inside(int(sys.argv[2]))
    else:
        sys.exit(main(*map(int, sys.argv[1:])))
