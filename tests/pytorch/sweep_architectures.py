"""Runs the architectures of `transformers` on the device "webgpu", forward and backward.

It takes the model types that have an `AutoModel`, in alphabetical order, and counts those whose shrunken
configuration runs on the CPU.
"""

import argparse
import json
import re
import sys
import traceback
from pathlib import Path

import transformers
from architectures import Unsuitable, check
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from wgpu_tensor._support.files import atomic_write

PASSED, FAILED, LEFT_OUT = "passed", "failed", "left out"
TARGET = 0.95


def outcome_of(model_type, verbose):
    try:
        check(model_type)
    except TimeoutError as error:  # those that follow would fail too, until the GPU has caught up
        sys.exit(f"{model_type}: {error}")
    except Exception as error:
        outcome = LEFT_OUT if isinstance(error, Unsuitable) else FAILED
        report = traceback.format_exc() if verbose else " ".join(f"{type(error).__name__}: {error}".split())
        print(f"{outcome}: {model_type}: {report if verbose else report[:300]}", flush=True)
        return outcome
    return PASSED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the model types")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model type")
    parser.add_argument("--resume", type=Path, help="a file that keeps the outcomes; only failures run again")
    parser.add_argument("--verbose", action="store_true", help="print tracebacks")
    options = parser.parse_args()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)

    names = list(filter(re.compile(options.pattern).search, sorted(MODEL_MAPPING_NAMES)[:: options.every]))
    outcomes = json.loads(options.resume.read_text()) if options.resume and options.resume.exists() else {}
    for name in names:
        if outcomes.get(name, FAILED) == FAILED:
            outcomes[name] = outcome_of(name, options.verbose)
            if options.resume:
                with atomic_write(options.resume) as file:
                    file.write(json.dumps(outcomes, indent=0).encode())

    passed, failed = ([name for name in names if outcomes[name] == each] for each in (PASSED, FAILED))
    counted = len(passed) + len(failed)
    print(f"{len(passed)} of {counted} pass, and {len(names) - counted} are left out. Failed: {failed}")
    return len(passed) < TARGET * counted


if __name__ == "__main__":
    sys.exit(main())
