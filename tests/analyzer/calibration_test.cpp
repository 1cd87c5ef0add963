// A verdict that flips when one threshold is halved or doubled stands at a cliff: a slightly
// different machine would get another answer.

#include <zlib.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "base/system.h"
#include "tests/scenario.h"
#include "trace/import/load.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

struct Threshold {
  std::string name;
  std::variant<Int Calibration::*, double Calibration::*> field;
};

// tests/CMakeLists.txt makes the list from the header, so none can be forgotten.
std::vector<Threshold> thresholds() {
#define THRESHOLD(name) {#name, &Calibration::name},
  return {
#include "thresholds.inc"
  };
#undef THRESHOLD
}

Trace unpack(const fs::path& packed) {
  const TemporaryFolder folder(fs::temp_directory_path() / "streamcheck-test");
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> from(gzopen(packed.c_str(), "rb"), gzclose);
  std::ofstream to(folder.path() / "trace");
  std::array<char, 1 << 16> block{};
  while (const int size = gzread(from.get(), block.data(), block.size()))
    to.write(block.data(), size);
  to.close();
  return load_trace(folder.path() / "trace");
}

struct Verdict {
  std::string cause;
  double gain = 0;  // as a share of the time

  // A gain that is near the least one worth fixing may cross that line, but must not jump.
  bool is_like(const Verdict& other) const {
    const bool crosses = cause == "nothing-to-gain" || other.cause == "nothing-to-gain";
    return cause == other.cause ||
           (crosses && std::abs(gain - other.gain) < Calibration().worth_fixing / 2);
  }
};

Verdict verdict(const Trace& trace, const Calibration& calibration) {
  const Diagnosis diagnosis =
      analyze(trace, {.window = {.range = "work"}, .calibration = calibration}).diagnosis.value();
  return {std::string(diagnosis.serialized ? diagnosis.findings.at(0).cause : "nothing-to-gain"),
          diagnosis.forecast.most_share()};
}

class Cliffs : public testing::TestWithParam<const Cause*> {};

TEST_P(Cliffs, AnExampleAndItsFixHaveNone) {
  std::string example(GetParam()->name);
  std::ranges::replace(example, '-', '_');
  for (const std::string& name : {example, example + ".fixed"}) {
    const fs::path packed = fs::path("fixtures/format-1") / (name + ".sqlite.gz");
    ASSERT_TRUE(exists(packed)) << packed << " is not in the working folder, tests/: record it";
    const Trace trace = unpack(packed);
    const Verdict usual = verdict(trace, {});
    EXPECT_EQ(usual.cause == GetParam()->name, name == example) << name << " gives " << usual.cause;
    for (const Threshold& threshold : thresholds()) {
      for (const bool doubled : {false, true}) {
        Calibration changed;
        std::visit(
            [&](auto field) {
              changed.*field = doubled ? changed.*field * 2 : changed.*field - changed.*field / 2;
            },
            threshold.field);
        const Verdict now = verdict(trace, changed);
        EXPECT_TRUE(now.is_like(usual))
            << name << ": " << threshold.name << (doubled ? " doubled" : " halved") << " gives "
            << now.cause;
      }
    }
  }
}

// The first has no recording. The second's example is a job, whose twin still has some of it.
std::vector<const Cause*> recorded_causes() {
  std::vector<const Cause*> causes(all_causes().begin(), all_causes().end());
  std::erase_if(causes, [](const Cause* cause) {
    return cause->name == "managed-memory" || cause->name == kExposedCommunicationName;
  });
  return causes;
}

INSTANTIATE_TEST_SUITE_P(Calibration, Cliffs, testing::ValuesIn(recorded_causes()),
                         [](const testing::TestParamInfo<const Cause*>& cause) {
                           std::string name(cause.param->name);
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace streamcheck
