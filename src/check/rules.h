#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/check/ignore_file.h"
#include "src/report/report.h"

namespace streamcheck {

struct Criteria {
  std::vector<std::string> fail_on{};
  std::optional<double> max_gain{};  // in percent, like the next
  std::optional<double> min_overlap{};
  bool paid_once = false;  // whether set-up counts
};

struct Violation {
  std::string rule;
  std::string message;
  std::optional<Site> site{};
};

// What --fail-on and the ignore file take: the causes, and the rules that ignore cost.
std::vector<std::string_view> rule_names();

// With no criteria, it is what the verdict "serialized" takes. Throws if the trace lacks the
// evidence for a rule: passing would be a wrong answer.
std::vector<Violation> find_violations(const Report& report, Criteria criteria,
                                       IgnoreFile& ignored);

}  // namespace streamcheck
