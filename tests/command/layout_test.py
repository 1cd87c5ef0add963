"""The source's folders are stages, and a stage includes only those before it."""

import re

from harness import TESTS

SOURCE = TESTS.parent
SHARED = ["base", "frameworks", "trace/cuda", "trace/format", "trace/sites", "trace/model",
          "trace/fold", "trace/link", "trace/builder", "trace/input", "trace/import", "protocol"]
RECORDER = ["injection/support", "injection/log", "injection/stacks", "injection/samples",
            "injection/data", "injection/calls", "injection/nvtx", "injection/activity",
            "injection/output", "injection"]
COMMAND = ["analyzer/calibration.h", "analyzer/window", "analyzer/program", "analyzer/hardware",
           "analyzer/graph", "analyzer/data", "analyzer/model", "analyzer/loops",
           "analyzer/replay", "analyzer/blame",
           "analyzer/causes", "analyzer/diagnose", "analyzer/ranks", "analyzer/job", "analyzer",
           "src/terminal", "src/symbols", "src/report", "src/report/words", "src/report/text",
           "src/report/json", "src/report/html", "src/report/export", "src/check", "src/launch",
           "src/attach", "src/trial", "src/commands", "src/commands/reading",
           "src/commands/recording", "src"]
# It reads stacks as the recorder does.
INTERVENE = ["intervene/core", "intervene/checks", "intervene/fixes", "intervene"]
STAGES = SHARED + RECORDER + INTERVENE + COMMAND
MOST_FILES = 12


def sources():
    for top in {stage.split("/")[0] for stage in STAGES}:
        yield from (path.relative_to(SOURCE) for path in (SOURCE / top).rglob("*")
                    if path.suffix in (".h", ".cpp"))


def stage_of(path):
    return str(path) if str(path) in STAGES else str(path).rsplit("/", 1)[0]


def allowed_for(stage):
    order = SHARED + (RECORDER if stage in RECORDER else COMMAND)
    if stage in INTERVENE:
        order = SHARED + ["injection/stacks"] + INTERVENE
    return order[:order.index(stage) + 1]


def test_a_stage_includes_only_those_before_it():
    includes = [(path, included) for path in sources()
                for included in re.findall(r'#include "(.*)"', (SOURCE / path).read_text())
                if not included.startswith("embedded/")]
    assert len(includes) > 100
    assert [f"{path} includes {included}" for path, included in includes
            if stage_of(included) not in allowed_for(stage_of(path))] == []


def test_only_the_recorder_sees_cupti_and_the_analyzer_does_no_input_or_output():
    def tops_that_include(pattern):
        return {path.parts[0] for path in sources()
                if re.search(f"#include <({pattern})", (SOURCE / path).read_text())}

    assert tops_that_include("cupti") == {"injection"}
    assert "analyzer" not in tops_that_include("cstdio|[if]o?stream|filesystem|spdlog")


def test_no_folder_is_crowded():
    """The causes are a catalogue, with a file for each page of docs/causes."""
    causes = {page.stem.replace("-", "_") for page in (SOURCE / "docs/causes").iterdir()}
    folders = [str(path.parent) for path in sources()
               if not (path.parent.name == "causes" and path.stem in causes)]
    assert {folder for folder in folders if folders.count(folder) > MOST_FILES} == set()


def test_the_manual_maps_every_stage():
    manual = (SOURCE / "docs/development.md").read_text()
    assert [stage for stage in STAGES if f"`{stage.rsplit('/', 1)[-1]}" not in manual] == []
