#include "protocol/cupti_search.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "base/system.h"

namespace streamcheck {
namespace {

namespace fs = std::filesystem;

// That of CUDA 11.8, which 12.0 and 12.1 still give. Before it, the kernel record had another
// layout.
constexpr std::uint32_t kOldestVersion = 18;
// A new major version may move fields, and reading them wrongly would give a wrong diagnosis.
constexpr std::uint32_t kFirstUnknownVersion = 140000;
constexpr std::array kSonames{"libcupti.so.13", "libcupti.so.12"};

std::vector<fs::path> loaded_libraries() {
  std::vector<fs::path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        static_cast<std::vector<fs::path>*>(out)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

std::vector<fs::path> toolkit_roots() {
  std::vector<fs::path> roots;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const char* value = std::getenv(name)) roots.emplace_back(value);
  }
  std::istringstream folders{std::string(environment_variable("PATH"))};
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code missing;
    const fs::path nvcc = fs::canonical(fs::path(folder) / "nvcc", missing);
    if (!missing) roots.push_back(nvcc.parent_path().parent_path());
  }
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

// Where pip puts the CUPTI of PyTorch or JAX, in the environment that we are installed in.
std::vector<fs::path> pip_folders() {
  std::vector<fs::path> folders;
  Dl_info self{};
  if (dladdr(&kSonames, &self) == 0) return folders;
  std::error_code missing;
  // The program's own entry has the name that it was started by.
  const bool is_library = std::string_view(self.dli_fname).ends_with(".so");
  const fs::path file = fs::canonical(is_library ? self.dli_fname : "/proc/self/exe", missing);
  for (const auto& python : fs::directory_iterator(file.parent_path() / "../lib", missing)) {
    if (!python.path().filename().string().starts_with("python")) continue;
    for (const char* packages : {"site-packages", "dist-packages"}) {
      for (const char* relative : {"nvidia/cu13/lib", "nvidia/cuda_cupti/lib"})
        folders.push_back(python.path() / packages / relative);
    }
  }
  return folders;
}

std::vector<fs::path> candidates() {
  std::vector<fs::path> found;
  std::vector<fs::path> folders;
  for (const fs::path& library : loaded_libraries()) {
    const std::string name = library.filename();
    if (name.starts_with("libcupti") && name.find(".so") != std::string::npos) {
      found.push_back(library);
    }
    if (name.starts_with("libcudart") || name.starts_with("libnvrtc")) {
      // A toolkit, or pip's layout for CUDA 13; pip's for CUDA 12; an older toolkit.
      for (const char* relative : {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64"}) {
        folders.push_back(library.parent_path() / relative);
      }
    }
  }
  std::ranges::copy(pip_folders(), std::back_inserter(folders));
  for (const fs::path& root : toolkit_roots()) {
    for (const char* relative : {"lib64", "lib", "extras/CUPTI/lib64"}) {
      folders.push_back(root / relative);
    }
  }
  for (const fs::path& folder : folders) {
    for (const char* soname : kSonames) {
      std::error_code ignored;
      if (fs::exists(folder / soname, ignored)) found.push_back(folder / soname);
    }
  }
  found.insert(found.end(), kSonames.begin(), kSonames.end());
  return found;
}

OpenedCupti checked(void* handle) {
  void* symbol = dlsym(handle, "cuptiGetVersion");
  OpenedCupti cupti{.handle = handle, .path = {}};
  Dl_info where{};
  if (symbol == nullptr || dladdr(symbol, &where) == 0 ||
      reinterpret_cast<int (*)(std::uint32_t*)>(symbol)(&cupti.version) != 0) {
    throw Error("the library taken for CUPTI does not say its version");
  }
  cupti.path = fs::path(where.dli_fname).lexically_normal();
  if (cupti.version < kOldestVersion || cupti.version >= kFirstUnknownVersion) {
    throw Error(cupti.path + " is CUPTI version " + std::to_string(cupti.version) +
                ", and streamcheck reads those of CUDA 12 and 13");
  }
  return cupti;
}

}  // namespace

OpenedCupti open_cupti() {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  if (const char* chosen = std::getenv("STREAMCHECK_CUPTI")) {
    if (void* handle = dlopen(chosen, kMode)) return checked(handle);
    throw Error(std::string("STREAMCHECK_CUPTI cannot be loaded: ") + dlerror());
  }
  for (const fs::path& path : candidates()) {
    if (void* handle = dlopen(path.c_str(), kMode)) return checked(handle);
  }
  throw Error(
      "CUPTI was not found: install the CUDA toolkit, or set STREAMCHECK_CUPTI to a libcupti.so");
}

}  // namespace streamcheck
