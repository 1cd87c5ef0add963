// libFuzzer's entry. scripts/fuzz runs it; FUZZ_TARGET chooses what the input is taken for.

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "analyzer/wording.h"
#include "src/check/rules.h"
#include "src/report/html.h"
#include "src/report/json.h"
#include "src/report/make_report.h"
#include "src/report/perfetto.h"
#include "src/report/text.h"
#include "src/time_argument.h"
#include "trace/demangle.h"
#include "trace/output_name.h"
#include "trace/temporary_folder.h"

namespace streamcheck {
namespace {

void as_trace(std::string_view input) {
  static const TemporaryFolder kFolder(std::filesystem::temp_directory_path() / "streamcheck-fuzz");
  const std::filesystem::path path = kFolder.path() / "input";
  std::ofstream(path, std::ios::binary) << input;
  const auto report = make_report({path}, {.with_diagnosis = true});
  std::ostringstream out;
  out << text_report(*report, {}, /*all=*/true) << json_report(*report) << html_report(*report);
  write_perfetto(*report, out);
}

void as_text(std::string_view input) {
  const std::string_view rest = input.substr(std::min<std::size_t>(1, input.size()));
  switch (input.empty() ? 0 : input.front() & 3) {
    case 0:
      IgnoreFile(rest, rule_names()).covers("host-sync", {.function = "main", .file = "/a/b.cu"});
      break;
    case 1: parse_time(rest); break;
    case 2: expand_output_pattern(rest); break;
    default:
      if (Terminal()
              .wrap("", short_kernel_name(rest) + bare_function_name(rest) + std::string(rest))
              .find('\x1b') != std::string::npos)
        std::abort();
      if (columns(fit(rest, 20)) != 20) std::abort();
  }
}

}  // namespace
}  // namespace streamcheck

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  static const char* const kTarget = std::getenv("FUZZ_TARGET");
  (kTarget != nullptr && kTarget == std::string_view("text") ? streamcheck::as_text
                                                             : streamcheck::as_trace)({data, size});
  return 0;
} catch (const streamcheck::Error&) {
  return 0;
}
