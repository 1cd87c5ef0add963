#include "src/launch/installation.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/system.h"
#include "protocol/control.h"

namespace streamcheck {

std::filesystem::path installation_root() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

namespace {

std::filesystem::path own_library(std::string_view file, std::string_view what) {
  std::filesystem::path library = installation_root() / "lib" / file;
  if (!exists(library)) {
    throw Error(fmt::format("this streamcheck has no {}: {} is missing", what, library.string()),
                "it is built only where CMake finds a CUDA toolkit with CUPTI; set CUDACXX to your "
                "nvcc and build again");
  }
  return library;
}

}  // namespace

std::filesystem::path recorder_library() {
  return own_library("libstreamcheck_injection.so", "recorder");
}

std::map<std::string, std::string> recording_variables(const std::string& output_pattern) {
  const std::string library = recorder_library();
  return {{"CUDA_INJECTION64_PATH", library},
          {"NVTX_INJECTION64_PATH", library},
          {"STREAMCHECK_OUTPUT", output_pattern},
          {kArmedVariable, "0"}};
}

std::map<std::string, std::string> armed_variables() {
  auto variables = recording_variables("");
  variables.erase("STREAMCHECK_OUTPUT");
  variables.insert_or_assign(kArmedVariable, std::string("1"));
  return variables;
}

std::map<std::string, std::string> plan_variables(const Plan& plan) {
  std::map<std::string, std::string> variables = plan.settings;
  const std::filesystem::path library = own_library(kInterveneLibrary, "library for fixes");
  const auto add_to_list = [&](const char* name, const std::string& item) {
    const std::string_view others = environment_variable(name);
    variables[name] = fmt::format("{}{}{}", item, others.empty() ? "" : ":", others);
  };
  // The loader parts LD_PRELOAD at spaces too. Ours comes first, so that it sees each `free` before
  // a preloaded allocator does.
  const bool has_space = library.string().find(' ') != std::string::npos;
  add_to_list("LD_PRELOAD", has_space ? library.filename() : library);
  if (has_space) add_to_list("LD_LIBRARY_PATH", library.parent_path());
  variables[kPlanVariable] = plan_text(plan);
  return variables;
}

std::string driver_problem() {
  return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr ? "" : dlerror();
}

namespace {

// Starting CUDA on a large machine without persistence mode takes tens of seconds.
constexpr unsigned int kPatienceSeconds = 120;

// By name and without cuda.h, since the command builds without a toolkit.
class Driver {
 public:
  Driver() : library_(dlopen("libcuda.so.1", RTLD_NOW)) {
    if (library_ == nullptr) throw Error(dlerror());
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int status = find<Arguments...>(name)(arguments...);
    if (status == 0) return;
    const char* error = nullptr;
    find<int, const char**>("cuGetErrorName")(status, &error);
    throw Error(
        fmt::format("{} failed with {} ({})", name, error != nullptr ? error : "an error", status));
  }

 private:
  template <class... Arguments>
  int (*find(const char* name) const)(Arguments...) {
    void* function = dlsym(library_, name);
    if (function == nullptr) throw Error(fmt::format("the driver has no {}", name));
    return reinterpret_cast<int (*)(Arguments...)>(function);
  }

  void* library_;
};

}  // namespace

int run_probe() {
  alarm(kPatienceSeconds);
  try {
    const Driver driver;
    std::array<char, 256> name{};
    int version = 0;
    void* context = nullptr;
    std::uint64_t memory = 0;
    constexpr std::size_t kBytes = 4096;
    driver.call("cuInit", 0U);
    driver.call("cuDriverGetVersion", &version);
    driver.call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), 0);
    driver.call("cuDevicePrimaryCtxRetain", &context, 0);
    driver.call("cuCtxSetCurrent", context);
    driver.call("cuMemAlloc_v2", &memory, kBytes);
    driver.call("cuMemsetD8_v2", memory, std::uint8_t{0}, kBytes);
    driver.call("cuCtxSynchronize");
    fmt::print("{}, with a driver for CUDA {}.{}\n", name.data(), version / 1000,
               version % 1000 / 10);
    return 0;
  } catch (const Error& error) {
    fmt::print("{}\n", error.what());
    return 1;
  }
}

}  // namespace streamcheck
