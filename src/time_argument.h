#pragma once

#include <string_view>

#include "trace/ids.h"

namespace streamcheck {

// "1.5s", "200ms", "40us" or "900ns". Throws on anything else, a bare number other than 0 included.
Ns parse_time(std::string_view text);

}  // namespace streamcheck
