#pragma once

// A recording that begins or ends in mid-run is frayed at its ends: work from before it is still in
// flight and has no record, and the last calls' work may have none either. Nothing may be blamed
// for waits that such work caused.

#include "analyzer/window.h"

namespace streamcheck {

// The part of `all` in which both calls and work were seen whole.
Window::Span seen_part(const Trace& trace, Window::Span all);

}  // namespace streamcheck
