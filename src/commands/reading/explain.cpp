#include <fmt/format.h>

#include <algorithm>

#include "analyzer/causes/cause.h"
#include "analyzer/diagnose/diagnosis.h"
#include "base/error.h"
#include "base/text.h"
#include "embedded/pages.h"
#include "src/commands/commands.h"
#include "src/commands/files.h"
#include "src/terminal/terminal.h"

namespace streamcheck {
namespace {

std::string_view page_of(std::string_view name) {
  const auto* page =
      std::ranges::find(embedded::kPages, name, &decltype(embedded::kPages)::value_type::name);
  return page != embedded::kPages.end() ? page->text : std::string_view();
}

// A page begins with its name as a heading, and then a paragraph that sums it up.
std::string summary_of(std::string_view name) {
  std::string_view page = page_of(name);
  page.remove_prefix(page.find("\n\n") + 2);
  std::string summary(page.substr(0, page.find("\n\n")));
  std::ranges::replace(summary, '\n', ' ');
  return summary;
}

std::string list(std::string_view title, const std::vector<std::string_view>& names,
                 const Terminal& terminal) {
  std::string text = terminal.bold(title) + '\n';
  for (const std::string_view name : names)
    text += terminal.wrap(fmt::format("  {:<23}", name), summary_of(name));
  return text + '\n';
}

}  // namespace

int explain_command(const std::string& cause) {
  std::vector<std::string_view> names = cause_names();
  if (cause.empty()) {
    const Terminal terminal = Terminal::detect(true);
    write_result(list("Causes", names, terminal) +
                 list("Limits", {kLimitNames.begin(), kLimitNames.end()}, terminal) +
                 "`streamcheck explain NAME` has more on each.\n");
    return 0;
  }
  if (page_of(cause).empty()) {
    names.insert(names.end(), kLimitNames.begin(), kLimitNames.end());
    throw Error("there is no cause named '" + cause + "'", suggest(cause, names));
  }
  write_result(page_of(cause));
  return 0;
}

}  // namespace streamcheck
