#pragma once

#include <string>
#include <vector>

#include "src/check/rules.h"

namespace streamcheck {

// For the code scanning of GitHub and others.
std::string sarif_text(const std::vector<Violation>& violations,
                       const std::vector<std::string>& warnings);

}  // namespace streamcheck
