#!/usr/bin/env python3
"""Loads glbd and BIRD 2 with the same routes, in private network namespaces, and compares their costs.

Needs root, bird and ip. Exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bgp_load import DAEMON, DAEMON_AS, MONITOR, MONITOR_AS, Cost, Load, measure

CASES = {
    "1x1M": Load(1, 1_000_000),
    "64x10k": Load(64, 10_000, equal_paths=True),
    "64x10k-export": Load(64, 10_000, equal_paths=True, export=True),
}
# Pairs of loads, of which the second has ten times the routes.
SCALED = {
    "1x100k-to-1M": (Load(1, 100_000), CASES["1x1M"]),
    "64x10k-to-100k": (CASES["64x10k"], Load(64, 100_000, equal_paths=True)),
}
MOST_OF_BIRD = 0.8
MOST_FOR_TEN_TIMES = 12

# Writes a daemon's config into a folder, and returns its command.
Daemon = Callable[[Path, Load], list[str]]


def bird(folder: Path, load: Load) -> list[str]:
    def session(address: str, asn: int, export: bool) -> str:
        channel = f"import all; export {'all' if export else 'none'};"
        ends = f"local {DAEMON} as {DAEMON_AS}; neighbor {address} as {asn};"
        return f"protocol bgp {{ {ends} passive; ipv4 {{ {channel} next hop self; }}; }}\n"

    config = f"router id {DAEMON};\nprotocol device {{}}\n" + session(MONITOR, MONITOR_AS, True)
    config += "".join(session(address, asn, load.export) for address, asn in load.sender_addresses())
    (folder / "bird.conf").write_text(config)
    return ["bird", "-f", "-c", f"{folder}/bird.conf", "-s", f"{folder}/bird.ctl"]


def glbd_at(program: Path) -> Daemon:
    def session(address: str, asn: int, export: bool) -> str:
        policy = "all" if export else "none"
        return f'[[neighbor]]\naddress = "{address}"\nasn = {asn}\npassive = true\nexport = "{policy}"\n'

    def glbd(folder: Path, load: Load) -> list[str]:
        config = f'asn = {DAEMON_AS}\nrouter_id = "{DAEMON}"\nsocket = "{folder}/glbd.sock"\n[fib]\ninstall = false\n'
        config += session(MONITOR, MONITOR_AS, True)
        config += "".join(session(address, asn, load.export) for address, asn in load.sender_addresses())
        (folder / "glbd.toml").write_text(config)
        return [str(program), "--config", f"{folder}/glbd.toml"]

    return glbd


def run_once(daemon: Daemon, load: Load) -> Cost:
    """Runs the daemon in a namespace of its own, one veth pair away from the load."""
    setup = f'echo; read _; ip link set lo up; ip address add {DAEMON}/16 dev fabric; ip link set fabric up; exec "$@"'
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
        ["unshare", "-n", "sh", "-c", setup, "sh", *daemon(Path(folder), load)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdin and process.stdout
        try:
            process.stdout.readline()
            batch = [f"link add load type veth peer name fabric netns {process.pid}", "link set load up"]
            batch += [f"address add {address}/16 dev load" for address, _ in [(MONITOR, 0), *load.sender_addresses()]]
            subprocess.run(["ip", "-batch", "-"], input="\n".join(batch), text=True, check=True)
            process.stdin.close()
            return measure(process.pid, load)
        finally:
            subprocess.run(["ip", "link", "delete", "load"], check=False)
            process.kill()


def compare(name: str, base: tuple[Daemon, Load], other: tuple[Daemon, Load], rounds: int, most: float) -> bool:
    """Prints the best of each figure over alternating rounds, and says whether their ratios meet the target."""
    runs = [(run_once(*base), run_once(*other)) for _ in range(rounds)]
    met = True
    for figure in "cpu_s", "peak_mib", "empty_mib", "wall_s":
        first, second = (min(getattr(run[side], figure) for run in runs) for side in (0, 1))
        judged = figure in ("cpu_s", "peak_mib")
        missed = judged and second > most * first
        verdict = f"{'MISSED' if missed else 'met'} (at most {most})" if judged else ""
        print(f"{name:<15} {figure:<10} {first:>8.3f} {second:>8.3f} {second / first:>6.2f}  {verdict}", flush=True)
        met &= not missed
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("glbd", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--case", action="append", choices=[*CASES, *SCALED], help="by default, all")
    options = parser.parse_args()
    if not os.access(options.glbd, os.X_OK):
        parser.error(f"{options.glbd} is not a program")
    if os.geteuid() != 0:
        parser.error("namespaces need root")
    os.environ["PATH"] += ":/usr/sbin"
    if "BGP_BENCH_ISOLATED" not in os.environ:
        os.execvpe("unshare", ["unshare", "-n", sys.executable, *sys.argv], {**os.environ, "BGP_BENCH_ISOLATED": "1"})

    glbd, wanted = glbd_at(options.glbd.resolve()), options.case or [*CASES, *SCALED]
    met = []
    print(f"{'case':<15} {'figure':<10} {'BIRD':>8} {'glbd':>8} {'ratio':>6}")
    for name in filter(wanted.__contains__, CASES):
        met.append(compare(name, (bird, CASES[name]), (glbd, CASES[name]), options.rounds, MOST_OF_BIRD))
    print(f"\n{'case':<15} {'figure':<10} {'glbd':>8} {'x 10':>8} {'ratio':>6}")
    for name in filter(wanted.__contains__, SCALED):
        small, large = SCALED[name]
        met.append(compare(name, (glbd, small), (glbd, large), options.rounds, MOST_FOR_TEN_TIMES))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
