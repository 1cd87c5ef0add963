// libFuzzer's entry. scripts/fuzz runs it; FUZZ_TARGET chooses what the input is taken for.

#include <fmt/format.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/system.h"
#include "base/text.h"
#include "protocol/output_name.h"
#include "src/check/check.h"
#include "src/commands/arguments.h"
#include "src/report/export/export.h"
#include "src/report/html/html.h"
#include "src/report/json/json.h"
#include "src/report/report.h"
#include "src/report/text/text.h"
#include "trace/cuda/demangle.h"
#include "trace/format/sqlite.h"

namespace streamcheck {
namespace {

const std::filesystem::path& input_file() {
  static const TemporaryFolder kFolder(std::filesystem::temp_directory_path() / "streamcheck-fuzz");
  static const std::filesystem::path kFile = kFolder.path() / "input";
  return kFile;
}

void report_on_input() {
  const auto report = make_report({input_file()}, {});
  std::ostringstream out;
  out << text_report(*report, {}, /*all=*/true) << json_report(*report) << html_report(*report);
  write_perfetto({&report, 1}, out);
}

void as_trace(std::string_view input) {
  std::ofstream(input_file(), std::ios::binary) << input;
  report_on_input();
}

// Changing bytes rarely gives a sound file with absurd values in it. Here the input chooses one of
// the traces in FUZZ_TRACES, and some changes to its columns.
void as_changes(std::string_view input) {
  FuzzedDataProvider choices(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  const auto one_of = [&](const auto& items) {
    return items[choices.ConsumeIntegralInRange<std::size_t>(0, items.size() - 1)];
  };
  std::vector<std::filesystem::path> traces(
      std::filesystem::directory_iterator(environment_variable("FUZZ_TRACES")), {});
  std::ranges::sort(traces);
  copy_file(one_of(traces), input_file(), std::filesystem::copy_options::overwrite_existing);
  {
    Database db(input_file(), Database::Access::kWrite);
    std::vector<std::pair<std::string, std::string>> columns;
    Statement query = db.prepare(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = "
        "'table' AND c.type LIKE 'INT%' AND t.name NOT LIKE 'ENUM%'");
    while (query.step()) columns.emplace_back(query.text(0), query.text(1));
    db.execute("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF");
    while (choices.remaining_bytes() > 0) {
      const auto [table, column] = one_of(columns);
      const Int value =
          (Int{1} << choices.ConsumeIntegralInRange(0, 62)) * one_of(std::array{1, -1, 0}) +
          one_of(std::array{0, -1, 1});
      const std::string change =
          one_of(std::array{"", "[{}] + ", "[{}] * ", "rowid * ", "NULL + "});
      const int every = choices.ConsumeIntegralInRange(1, 40);
      db.execute(fmt::format("UPDATE OR IGNORE [{}] SET [{}] = {}{} WHERE rowid % {} = 1 % {}",
                             table, column, fmt::format(fmt::runtime(change), column), value, every,
                             every));
    }
  }
  report_on_input();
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
  using namespace streamcheck;
  const std::string_view target = environment_variable("FUZZ_TARGET");
  if (target == "text") {
    as_text({data, size});
  } else if (target == "values") {
    as_changes({data, size});
  } else {
    as_trace({data, size});
  }
  return 0;
} catch (const streamcheck::Error&) {
  return 0;
}
