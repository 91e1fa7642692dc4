"""Check many generated programs. Each runs in a child process, so a crash is only a failure."""

import argparse
import multiprocessing
import os
import traceback
from collections import Counter

from .compare import Mismatch, check
from .programs import generate
from .shrink import shrink

_BATCH = 100  # programs for each process
_PATIENCE = 60  # seconds


def _report(pipe, programs, options):
    for program in programs:
        try:
            pipe.send(check(program, options.smooth, options.brief))
        except Exception as error:
            cause = error.__cause__ if isinstance(error, Mismatch) else error
            frames = traceback.format_tb(cause and cause.__traceback__, limit=-3)
            pipe.send(f"{type(error).__name__}: {str(error)[:600]}\n{''.join(frames)}")


def verdicts(programs, options):
    """For each program, its tally or the text of its failure."""
    context = multiprocessing.get_context("fork")
    while programs:
        ours, theirs = context.Pipe()
        child = context.Process(target=_report, args=(theirs, programs, options))
        child.start()
        theirs.close()
        is_alive = True
        while programs and is_alive:
            program, *programs = programs
            try:
                is_alive = ours.poll(_PATIENCE)
                yield program, ours.recv() if is_alive else "hang"
            except EOFError:
                is_alive = False
                yield program, "crash"
        child.kill()
        child.join()


def _symptom(verdict):
    if not isinstance(verdict, str):
        return None
    first, second, *_ = f"{verdict}\n\n".splitlines()
    return first, second[:30] * first.endswith("error")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="instead of --start and --count")
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--smooth", action="store_true", help="differentiable programs only")
    parser.add_argument("--shrink", action="store_true", help="make each failing program small")
    parser.add_argument("--brief", action="store_true", help="two calls of each, and not four")
    options = parser.parse_args()
    os.environ["NUMSTAGE_CACHE"] = "off"
    seeds = options.seeds or range(options.start, options.start + options.count)
    check(generate(1, smooth=True), smooth=True)  # Children then inherit the compiled runtime.

    def verdict_on(program):
        ((_, verdict),) = verdicts([program], options)
        return verdict

    tally, failed = Counter(), []
    for first in range(0, len(seeds), _BATCH):
        batch = [generate(seed, options.smooth) for seed in seeds[first : first + _BATCH]]
        for program, verdict in verdicts(batch, options):
            if not (symptom := _symptom(verdict)):
                tally += verdict
                continue
            if options.shrink:
                program = shrink(program, lambda x, s=symptom: _symptom(verdict_on(x)) == s)
                verdict = verdict_on(program)
            failed.append(program.seed)
            print(f"=== seed {program.seed}\n{program.source}{verdict}", flush=True)
        print(f"{first + len(batch)} programs, of which these failed: {failed}", flush=True)
    for what, count in tally.most_common():
        print(f"{count:8} calls {what}")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
