#pragma once

#include <filesystem>
#include <vector>

#include "src/report/report.h"
#include "trace/error.h"

namespace streamcheck {

// No file has GPU work in the window. A program that hung in its first kernel still has an ending.
class NothingToReport : public Error {
 public:
  NothingToReport(const Error& error, Ending ending) : Error(error), ending_(std::move(ending)) {}
  const Ending& ending() const { return ending_; }

 private:
  Ending ending_;
};

// Reads and analyzes the files side by side. One that cannot be read is an error; one that has no
// work in the window is a warning, unless none has.
Report make_report(const std::vector<std::filesystem::path>& files, const WindowRequest& request,
                   bool with_diagnosis);

}  // namespace streamcheck
