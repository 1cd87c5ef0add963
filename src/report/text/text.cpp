#include "src/report/text/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "base/statistics.h"
#include "base/text.h"
#include "src/report/words/words.h"

namespace streamcheck {
namespace {

constexpr std::size_t kMostStreams = 16;
constexpr std::size_t kMostKernels = 5;
constexpr std::string_view kAddWhy =
    "Add --why-serialized for the causes, and what fixing them would gain.\n";

std::string program_name(const Report& report) {
  // Not a launcher that only started CUDA.
  std::set<ProcessId> processes;
  for (const StreamUse& use : report.overlap.streams)
    processes.insert(report.trace.process_of(use.stream));
  const std::string& command = report.trace.processes[*processes.begin()].command;
  const std::string name =
      std::filesystem::path(command.empty() ? report.file : command).filename();
  return processes.size() > 1 ? fmt::format("{} ({} processes)", name, processes.size()) : name;
}

std::string heading(const Report& report, const Terminal& terminal) {
  const std::optional<Overview>& stored = report.overview;
  std::string text = terminal.bold(terminal.wrap("", stored ? stored->title : title_text(report)));
  for (const std::string& line : stored ? stored->lines : overlap_lines(report))
    text += terminal.wrap("", line);
  for (const std::string& line : loops_text(report)) text += terminal.wrap("", line);
  return text;
}

std::string device_table(const Report& report, const Terminal& terminal) {
  constexpr std::string_view kRow = "{:<8}{:>12}{:>16}{:>16}{:>12}\n";
  std::string text = terminal.bold(
      fmt::format(kRow, "Overlap", "busy", "kernel/kernel", "copy/kernel", "copy/copy"));
  for (const DeviceOverlap& device : report.overlap.devices) {
    text += fmt::format(kRow, fmt::format("  GPU {}", report.trace.devices[device.device].number),
                        duration_text(device.busy), duration_text(device.kernel_kernel),
                        duration_text(device.copy_kernel), duration_text(device.copy_copy));
  }
  return text;
}

std::string stream_table(const Report& report, const Terminal& terminal, std::size_t most) {
  constexpr std::string_view kRow = "{:<30}{:<13}{:>10}{:>9}{:>9}{:>9}\n";
  std::string text =
      terminal.bold(fmt::format(kRow, "Streams", "", "busy", "kernels", "copies", "memsets"));
  for (const StreamUse* use :
       busiest(report.trace, report.overlap.all_streams(), most, /*default_first=*/false)) {
    const StreamKind kind = report.trace.streams[use->stream].kind;
    text += fmt::format(kRow, "  " + fit(stream_name(report.trace, use->stream), 27),
                        kind == StreamKind::kUnknown ? "" : spelling(kind),
                        duration_text(use->busy_time), use->kernels, use->copies, use->memsets);
  }
  return text + left_out(report.overlap.streams.size(), most);
}

template <class Name>
std::string totals_table(std::string_view title, const std::vector<WorkTotal>& totals,
                         const Terminal& terminal, std::size_t most, Name name) {
  if (totals.empty()) return {};
  constexpr std::string_view kRow = "{}{:>10}{:>10}{:>10}\n";
  const std::size_t width = terminal.width - 30;
  std::string text =
      "\n" + terminal.bold(fmt::format(kRow, fit(title, width), "total", "count", "longest"));
  for (const WorkTotal& total : totals | std::views::take(std::min(most, totals.size()))) {
    text += fmt::format(kRow, fit("  " + name(total), width), duration_text(total.total),
                        total.count, duration_text(total.longest_time));
  }
  return text + left_out(totals.size(), most);
}

std::string overlap_tables(const Report& report, const Terminal& terminal, bool all) {
  const Trace& trace = report.trace;
  const auto kernel_name = [&](const WorkTotal& total) {
    return short_kernel_name(trace.names[trace.shapes[trace.ops[total.longest].shape].name]);
  };
  const auto copy_name = [&](const WorkTotal& total) {
    const Operation& op = trace.ops[total.longest];
    return fmt::format("{}{}{}, {} at {:.1f} GB/s", spelling(op.direction),
                       op.host_memory == MemoryKind::kUnknown ? "" : " ",
                       op.host_memory == MemoryKind::kUnknown ? "" : spelling(op.host_memory),
                       bytes_text(total.bytes), share(total.bytes, total.total));
  };
  return device_table(report, terminal) + "\n" +
         stream_table(report, terminal, all ? SIZE_MAX : kMostStreams) +
         totals_table("Longest kernels", report.overlap.kernels, terminal,
                      all ? SIZE_MAX : kMostKernels, kernel_name) +
         totals_table("Longest copies", report.overlap.copies, terminal, SIZE_MAX, copy_name) +
         '\n' + std::string(kAddWhy);
}

}  // namespace

std::vector<std::string> overlap_lines(const Report& report) {
  const Overlap& overlap = report.overlap;
  const Ns length = report.window.whole_length();
  std::vector<std::string> lines;
  for (const DeviceOverlap& device : overlap.devices) {
    lines.push_back(fmt::format(
        "GPU{} busy {}, kernels overlap {} of that{}",
        overlap.devices.size() > 1 ? fmt::format(" {}", report.trace.devices[device.device].number)
                                   : "",
        percent_text(device.busy, length), percent_text(device.kernel_kernel, device.busy),
        device.copies > 0 ? ", copies and kernels " + percent_text(device.copy_kernel, device.busy)
                          : ""));
    if (device.communication > 0) {
      lines.push_back(fmt::format("Communication takes {}, and {} of it is hidden behind compute",
                                  duration_text(device.communication),
                                  percent_text(device.hidden, device.communication)));
    }
  }
  return lines;
}

std::string title_text(const Report& report) {
  const Overlap& overlap = report.overlap;
  WorkCounts all;
  for (const DeviceOverlap& device : overlap.devices) {
    all.kernels += device.kernels;
    all.copies += device.copies;
  }
  const std::string& gpu = report.trace.devices[overlap.devices.front().device].name;
  const Ns length = report.window.whole_length();
  return fmt::format("{} on {}{}: {}, {}{}, {}", program_name(report),
                     overlap.devices.size() > 1 ? fmt::format("{} x ", overlap.devices.size()) : "",
                     gpu.empty() ? "unnamed GPU" : gpu, duration_text(length),
                     count_text(all.kernels, "kernel"),
                     all.copies > 0 ? ", " + count_text(all.copies, "copy", "copies") : "",
                     count_text(std::ssize(overlap.streams), "stream"));
}

std::string text_report(const Report& report, const Terminal& terminal, bool all) {
  std::string text = ranks_text(report, terminal, all) + heading(report, terminal);
  for (const std::string& warning : report.warnings) text += terminal.wrap("warning: ", warning);
  if (report.window.folded) text += terminal.wrap("note: ", fold_text(report));
  text += '\n';
  text += ending_text(report.ending, terminal, all);
  if (report.overview && !report.diagnosis) return text + std::string(kAddWhy);
  if (!report.overview) text += draw_timeline(report, terminal) + '\n';
  return text + (report.diagnosis ? diagnosis_text(report, *report.diagnosis, terminal, all)
                                  : overlap_tables(report, terminal, all));
}

}  // namespace streamcheck
