#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "src/report/report.h"
#include "trace/error.h"

namespace streamcheck {

// No trace has finished GPU work. That of a hung program can still say where it hung.
class NothingToReport : public Error {
 public:
  NothingToReport(const Error& why, Ending ending) : Error(why), ending_(std::move(ending)) {}
  const Ending& ending() const { return ending_; }

 private:
  Ending ending_;
};

struct ReportRequest {
  WindowRequest window{};
  bool with_model = false;
  bool with_diagnosis = false;  // implies the model
  bool exact = false;
};

// Analyzes the files side by side, and shows its progress on a terminal.
std::unique_ptr<Report> make_report(const std::vector<std::filesystem::path>& files,
                                    const ReportRequest& request);

}  // namespace streamcheck
