"""The benchmark's command line. Progress goes to stderr and Markdown to stdout."""

import argparse
import sys
from pathlib import Path

from bench import memory, report, speed
from bench.contenders import CONTENDERS
from bench.process import BenchError
from bench.workload import Workload
from devtools.servers import ServerError
from devtools.toolchain import MissingToolError


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse_arguments() -> argparse.Namespace:
    scenarios, contenders = [*speed.SCENARIOS, "memory"], [contender.name for contender in CONTENDERS]
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Time Tailrace beside its peers. Exits 1 if a copy fails or differs from its source.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=positive, default=5_000_000, help="rows to copy in the timed scenarios")
    add("--only", nargs="+", choices=scenarios, default=scenarios, help="scenarios to run")
    add("--contenders", nargs="+", choices=contenders, default=contenders, help="who runs the timed scenarios")
    add("--repeat", type=positive, default=3, help="timed runs of each contender that takes under 40 s")
    add("--memory-rows", nargs=2, type=positive, default=[2_000_000, 20_000_000], metavar="N", help="the two sizes")
    add("--keep-data", type=Path, metavar="DIR", help="keep the loaded sources here, and reuse them")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    complete = True
    try:
        with Workload(arguments.keep_data) as workload:
            print(report.machine(), flush=True)
            for name in arguments.only:
                if name == "memory":
                    section = memory.measure(workload, *arguments.memory_rows)
                else:
                    scenario = speed.SCENARIOS[name]
                    section = speed.measure(workload, scenario, arguments.contenders, arguments.rows, arguments.repeat)
                print(f"\n{section.markdown}", flush=True)
                complete &= section.complete
    except (BenchError, MissingToolError, ServerError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
