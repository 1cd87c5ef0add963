#pragma once

// The analyzer's facts in words. The text report, JSON, the page and `why` all use these.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/blame/evidence.h"
#include "analyzer/diagnose/diagnosis.h"
#include "src/report/report.h"
#include "src/terminal/terminal.h"
#include "trace/sites/call_site.h"

namespace streamcheck {

// "pipeline.cu:41".
std::string file_and_line(const std::string& path, Int line);
// "pipeline.cu:41 in main", or what is known in place of that.
std::string site_text(const Site& site);

// That behind an arrow and before `remark`, with the source line below it.
std::string site_lines(const Site& site, std::string_view remark, const Terminal& terminal);

// "stream 14", "default stream of rank 3".
std::string stream_name(const StreamFact& stream);
inline std::string stream_name(const Trace& trace, StreamId id) {
  return stream_name(stream_fact(trace, id));
}
std::string thread_name(const Trace& trace, ThreadId thread);

// "compute", "4 MiB upload".
std::string work_name(const WorkFact& work);
// "`compute` (stream 14)", "the 4 MiB upload (default stream)".
std::string work_phrase(const WorkFact& work);
// "`cudaFree`".
std::string call_phrase(const CallFact& call);
// It completes "it waited because".
std::string_view reason_text(Reason reason);

// "in I/O". Empty for a thread that runs.
std::string_view state_text(HostState state);
// "71% in `decode` (data.py:12); 22% in `read` (libc.so.6), in I/O".
std::string host_text(std::span<const HostShare> shares);

std::string remark_text(const Remark& remark);
std::string evidence_text(std::span<const Fact> evidence);
// "the 64 MiB buffer from solver.cu:41".
std::string buffer_text(const BufferFact& buffer);
// "`relax` (stream 13) at solver.cu:80", or "the host".
std::string use_text(const UseFact& use);
// One sentence, and another on how sure it is.
std::string conflict_text(const Conflict& conflict);
// "needed. ...". Empty for a fix that removes no order.
std::string safety_text(const Finding& finding);

std::string limit_text(const Limit& limit);

std::string process_name(Int pid, MaybeInt rank);
// "ranks 0, 2 to 7". Each has a rank and a pid.
std::string process_names(std::vector<std::pair<MaybeInt, Int>> all);
// Two, on what a job's ranks spend on communication and on who is late. None unless it is joined.
std::vector<std::string> communication_lines(const Report& report);

// How many findings the text shows unless it is asked for all.
inline constexpr Int kMostFindings = 3;

// Gains in words, for a report that has a diagnosis.
// "Serialized. Fixing the finding below should take this from 31.8 ms to about 8.0 ms (4.0x)."
std::string verdict_text(const Report& report);
// "about 23.8 ms (75%)"
std::string saving_text(const Report& report, const Finding& finding);
// "every 10th step". Empty for what comes in all steps of the main loop.
std::string when_text(const Report& report, const Finding& finding);

// What was read of a folded trace. Empty for any other.
std::string fold_text(const Report& report);

// A sentence each on the main loop, its slow steps, and the other loops.
std::vector<std::string> loops_text(const Report& report);

}  // namespace streamcheck
