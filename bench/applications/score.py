#!/usr/bin/env python3
"""Sets the default report on each recording in FOLDER, which run.py wrote, beside the answers.

Needs no GPU. Answers that a recording has no evidence for (`needs`) are left out.
"""

import argparse
import json
import sqlite3
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Iterator, Optional

from catalog import HERE, TEMPTING, TWIN, Json

sys.path.insert(1, str(HERE.parent))
from common import STREAMCHECK, output_of, print_header, print_row  # noqa: E402

CLOSE = 0.2


def has_evidence(trace: Path, kind: str) -> bool:
    with closing(sqlite3.connect(trace)) as db:
        return bool(db.execute("SELECT 1 FROM settings WHERE name = ?",
                               [f"capture.{kind}"]).fetchone())


class Case:
    def __init__(self, options: argparse.Namespace, name: str, answers: Json) -> None:
        self.trace = options.folder / f"{name}.sqlite"
        unanswerable = {key for kind, keys in answers.get("needs", {}).items()
                        if not has_evidence(self.trace, kind) for key in keys}
        self.answers = {key: value for key, value in answers.items() if key not in unanswerable}
        self.streamcheck = options.streamcheck
        self.tempting = options.folder / f"{name}{TEMPTING}.sqlite"
        self.twin = options.folder / f"{name}{TWIN}.sqlite"
        self.report = self.ask("report", "--why-serialized", self.trace)
        self.first = (self.report["findings"] or [{"cause": None, "sites": [], "speedup": 1}])[0]

    def ask(self, command: str, *arguments: Any) -> Any:
        return json.loads(output_of([self.streamcheck, command, "--format=json", *arguments]))

    def races(self, trace: Path) -> bool:
        return subprocess.run([self.streamcheck, "check", "--fail-on=race", trace],
                              capture_output=True).returncode == 1

    def ratio(self, kind: str) -> Optional[float]:
        twin = self.answers.get(f"{kind}_twin_step_ms")
        return self.answers[f"{kind}_step_ms"] / twin if twin else None

    def speedups(self) -> Optional[tuple[float, float]]:
        """Predicted and measured. A report with the wrong cause first predicts no gain."""
        measured = self.ratio("untraced")
        if not measured or "first" not in self.answers or self.answers.get("noisy"):
            return None
        if self.first["cause"] not in self.answers["first"]:
            return 1, measured
        together = self.answers.get("fixes_all")
        return self.report["combined_speedup"] if together else self.first["speedup"], measured

    def verdicts(self) -> Iterator[tuple[str, bool]]:
        answers, report = self.answers, self.report
        if "steps" in answers:
            found = (report.get("steps") or {"count": 1})["count"]
            yield "steps", any(0.75 <= found / count <= 1.1
                               for count in [answers["steps"], *answers.get("or_steps", [])])
        if "first" in answers:
            yield "cause", (report["verdict"] == "serialized"
                            and self.first["cause"] in answers["first"])
        if "lines" in answers:
            yield "line", any(f"{Path(site['file'] or '').name}:{site['line']}" in answers["lines"]
                              for site in self.first["sites"][:2])
        if speedups := self.speedups():
            yield "speed-up", error_of(*speedups) <= CLOSE
        if answers.get("quiet"):
            yield "quiet", report["combined_speedup"] < 1.1
        if "never" in answers:
            yield "never", not any(
                found["cause"] in answers["never"] and found["speedup"] >= 1.05
                and not found["hidden_by"] and found["safety"] != "needed"
                for found in report["findings"])
        if "safety" in answers:
            yield "safety", self.first.get("safety") == answers["safety"]
        if has_evidence(self.trace, "data"):
            yield "no false race", not any(map(self.races, [self.trace, self.twin]))
            if self.tempting.exists():
                yield "race", self.races(self.tempting)
        if (recorded := self.ratio("traced")) and self.twin.exists():
            diff = self.ask("diff", self.trace, self.twin)
            said = diff["before"]["time_ns"] / diff["after"]["time_ns"]
            yield "diff", diff["comparable"] and error_of(said, recorded) <= CLOSE


def error_of(predicted: float, measured: float) -> float:
    return abs(measured / predicted - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--streamcheck", metavar="FILE", type=Path, default=STREAMCHECK)
    options = parser.parse_args()
    try:
        expected = json.loads((options.folder / "expected.json").read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the expected.json that run.py writes: {error}")

    tally: dict[str, list[bool]] = {}
    errors = []
    print_header(["Application", "First cause", "Predicted", "Measured", "Wrong"])
    for name, answers in expected.items():
        if not (options.folder / f"{name}.sqlite").exists():
            tally.setdefault("recorded", []).append(False)
            print_row([name, "", "", "", "recorded"])
            continue
        case = Case(options, name, answers)
        verdicts = {"recorded": True, **dict(case.verdicts())}
        for question, right in verdicts.items():
            tally.setdefault(question, []).append(right)
        if speedups := case.speedups():
            errors.append(error_of(*speedups))
        print_row([name, case.first["cause"] or "",
                   *([f"{factor:.2f}x" for factor in speedups] if speedups else ["", ""]),
                   ", ".join(question for question, right in verdicts.items() if not right)])
    print_header(["Question", "Right"])
    for question, rights in tally.items():
        print_row([question, f"{sum(rights)} of {len(rights)}"])
    if errors:
        print(f"\nThe median error of the speed-ups is {statistics.median(errors):.1%}.")


if __name__ == "__main__":
    main()
