#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostConflicts = 2;

// Empty if it has no line.
std::string line_text(std::string_view lead, const std::optional<Site>& site) {
  if (!site || site->file.empty()) return {};
  const SourceLine& caller = site->caller;
  return fmt::format(
      " {} {}{}", lead, file_and_line(site->file, site->line),
      caller.file.empty() ? "" : " (called from " + file_and_line(caller.file, caller.line) + ")");
}

std::string_view sureness_text(const Conflict& conflict) {
  if (conflict.sureness == Sureness::kCertain) return "";
  if (!conflict.second.work) {
    if (!conflict.first.work || conflict.first.work->kind == OpKind::kKernel)
      return " That is likely: the kernel's pointer is not const.";
    return conflict.second.writes ? " That is likely: the same buffer is uploaded again."
                                  : " That is likely: the next download overwrites it.";
  }
  if (conflict.sureness == Sureness::kPossible)
    return " That is only possible: a kernel may only read there, or keep to another part.";
  const auto is_writing_kernel = [](const UseFact& use) {
    return use.writes && use.work && use.work->kind == OpKind::kKernel;
  };
  return is_writing_kernel(conflict.first) || is_writing_kernel(conflict.second)
             ? " That is likely: a pointer that is not const is taken to be written."
             : " That is likely: a kernel is taken to use the memory that it is given.";
}

std::string pair_text(const Conflict& conflict) {
  const auto verb = [](const UseFact& use) { return use.writes ? "writes" : "reads"; };
  std::string text =
      fmt::format("{} {} {}, and then {} {} it.", use_text(conflict.first), verb(conflict.first),
                  buffer_text(conflict.buffer), use_text(conflict.second), verb(conflict.second));
  if (text.starts_with('t')) text[0] = 'T';
  return text;
}

}  // namespace

std::string buffer_text(const BufferFact& buffer) {
  std::string kind = buffer.bytes > 0 ? bytes_text(buffer.bytes) + " " : "";
  if (buffer.memory != MemoryKind::kDevice) kind += fmt::format("{} ", spelling(buffer.memory));
  if (buffer.cached) return kind.empty() ? "a tensor" : fmt::format("the {}tensor", kind);
  return fmt::format("the {}buffer{}", kind, line_text("from", buffer.site));
}

std::string use_text(const UseFact& use) {
  return use.work ? work_phrase(*use.work) + line_text("at", use.site) : "the host";
}

std::string conflict_text(const Conflict& conflict) {
  return pair_text(conflict) + std::string(sureness_text(conflict));
}

std::string safety_text(const Finding& finding) {
  if (!finding.assessment) return {};
  const Assessment& assessment = *finding.assessment;
  if (assessment.safety == Safety::kUnknown) return "unknown: " + remark_text(assessment.doubt);
  if (assessment.safety == Safety::kNoConflictSeen)
    return "no conflict seen in the buffers of the work that this reorders, or in the host's use "
           "of them";
  std::string text = "the order is needed, and the fix and its price keep it.";
  const std::span shown =
      std::span(assessment.conflicts).first(std::min(kMostConflicts, assessment.conflicts.size()));
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const bool said_next =
        i + 1 < shown.size() && sureness_text(shown[i]) == sureness_text(shown[i + 1]);
    text += " " + (said_next ? pair_text(shown[i]) : conflict_text(shown[i]));
  }
  if (const Int more = std::ssize(assessment.conflicts) - std::ssize(shown); more > 0)
    text += fmt::format(" The JSON report has {}.", count_text(more, "more pair"));
  return text;
}

}  // namespace streamcheck
