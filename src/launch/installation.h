#pragma once

// The smallest CUDA program, for `doctor`. It needs only the driver, and is run in a process of its
// own, as `streamcheck doctor --probe`, since a broken driver can crash or hang it.

#include <filesystem>
#include <map>
#include <string>

#include "protocol/plan.h"

namespace streamcheck {

// The folder above the one that this program is in. The build and an installed copy are laid out
// alike.
std::filesystem::path installation_root();

// Throws if this streamcheck was built without the recorder.
std::filesystem::path recorder_library();

// What makes a CUDA program record itself into files named by this pattern.
std::map<std::string, std::string> recording_variables(const std::string& output_pattern);
// The same, for a recorder that sleeps until `attach` wakes it.
std::map<std::string, std::string> armed_variables();

// What makes a program follow this plan. Throws if this streamcheck lacks the library for that.
std::map<std::string, std::string> plan_variables(const Plan& plan);

// Why the NVIDIA driver's library cannot be loaded; empty if it can.
std::string driver_problem();

// Prints the GPU's name, or what failed, on one line. Returns the exit status.
int run_probe();

}  // namespace streamcheck
