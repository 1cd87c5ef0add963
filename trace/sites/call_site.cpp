#include "trace/sites/call_site.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>

#include "trace/cuda/cuda_api.h"
#include "trace/cuda/demangle.h"

namespace streamcheck {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.starts_with(word); });
}

template <class Texts = Words>
bool contains_any(std::string_view text, const Texts& words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string unqualified(std::string_view signature) {
  const std::string name = bare_function_name(signature);
  return name.substr(name.rfind(':') + 1);
}

bool in_cuda_header(const Frame& frame) {
  return starts_with_any(file_name(frame.file),
                         {"cuda_runtime.h", "cuda_runtime_api.h", "device_functions.h"}) ||
         frame.file.ends_with(".stub.c") || contains_any(frame.file, {"/include/crt/"});
}

// `cudaMalloc`, or a header's `cudaMalloc<float>`, but not a user's own `cudaSetUp(int)`.
bool is_runtime_api(const Frame& frame) {
  const std::string_view name = frame.function;
  return name.size() > 4 && name.starts_with("cuda") && std::isupper(name[4]) != 0 &&
         (in_cuda_header(frame) || (frame.file.empty() && !contains_any(name, {"("})) ||
          classify_api(bare_function_name(name)));
}

// CUDA itself, the recorder, and the glue that nvcc writes.
bool is_cuda(const Frame& frame) {
  return starts_with_any(file_name(frame.module),
                         {"libcuda.so", "libcudart", "libcupti", "libstreamcheck_injection",
                          kInterveneLibrary}) ||
         starts_with_any(frame.function,
                         {"libcudart_static_", "__cuda", "cudart::", "cudaError"}) ||
         contains_any(frame.function, {"__device_stub_"}) || is_runtime_api(frame) ||
         in_cuda_header(frame);
}

bool is_system(const Frame& frame) {
  return starts_with_any(file_name(frame.module),
                         {"libc.so", "libc-", "libstdc++", "libpthread", "linux-vdso",
                          "libToolsInjection", "ld-linux", "libgomp", "libffi", "libpython"}) ||
         frame.file.starts_with("/usr/include/") || contains_any(frame.file, {"/include/c++/"}) ||
         frame.function == "_start" ||
         starts_with_any(bare_function_name(frame.function), {"std::", "__gnu_cxx::"});
}

bool is_installed_python(std::string_view path) {
  return contains_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3"}) ||
         is_common_python(path);
}

// Only what follows the installation's root counts: a user's own folder may be named `torch`.
// PyTorch's profiler has already cut the root off.
std::string installed_part(const Frame& frame) {
  const std::string_view path = frame.python ? frame.file : frame.module;
  if (const std::size_t packages = path.rfind("-packages/"); packages != std::string_view::npos)
    return std::string(path.substr(packages));
  if (frame.python && (!path.starts_with('/') || is_installed_python(path)))
    return '/' + std::string(path);
  return '/' + std::string(file_name(path));
}

// Generated code has no file, or one in a framework's cache.
bool is_generated(std::string_view file) {
  return (file.starts_with('<') && file != "<string>" && file != "<stdin>") ||
         std::ranges::any_of(known_libraries(), [&](const Library& library) {
           return contains_any(file, library.generated_paths);
         });
}

// The first frame outside CUDA. A static runtime has frames without names, so look from the
// outside.
std::size_t leave_cuda(std::span<const Frame> stack, const KernelNames& kernels) {
  std::size_t first = 0;
  for (std::size_t i = 0; i < stack.size() && !stack[i].python; ++i) {
    if (is_cuda(stack[i])) first = i + 1;
  }
  const bool is_stub =
      first < stack.size() && !stack[first].python && kernels.has(stack[first].function);
  return first + (is_stub ? 1 : 0);
}

std::optional<std::size_t> find_python_frame(std::span<const Frame> stack) {
  std::optional<std::size_t> installed;
  for (std::size_t i = 0; i < stack.size(); ++i) {
    const Frame& frame = stack[i];
    if (!frame.python || is_generated(frame.file) || known_library(frame)) continue;
    if (!is_installed_python(frame.file)) return i;
    // The user's own program may be installed, too.
    if (!installed && owner_of(frame) == Owner::kInstalled) installed = i;
  }
  return installed;
}

bool passes_through(std::span<const Frame> frames, const Library::Texts& functions) {
  return std::ranges::any_of(
      frames, [&](const Frame& frame) { return contains_any(frame.function, functions); });
}

Idiom idiom_of(std::span<const Frame> inside, const Library& library) {
  for (const auto& [idiom, functions] : library.idioms) {
    if (passes_through(inside, functions)) return idiom;
  }
  return Idiom::kNone;
}

// Says which library the call went through: the outermost, since that is the one the user called.
void describe_inside(std::span<const Frame> inside, Site& site) {
  const Library* outermost = nullptr;
  for (const Frame& frame : inside) {
    if (is_runtime_api(frame)) site.api = plain_api_name(bare_function_name(frame.function));
    if (const Library* library = known_library(frame)) {
      site.library = library->name;
      outermost = library;
      if (library->is_framework) site.framework = library;
    } else if (site.library.empty() && !frame.python && !site.python && !is_cuda(frame) &&
               !is_system(frame) && file_name(frame.module) != site.module) {
      site.library = file_name(frame.module);
    }
  }
  if (const Library* asked = site.framework != nullptr ? site.framework : outermost)
    site.idiom = idiom_of(inside, *asked);
}

// The next frame outwards that has a line of the user's.
SourceLine caller_of(std::span<const Frame> stack, std::size_t callee) {
  for (const Frame& frame : stack.subspan(callee + 1)) {
    if (!frame.file.empty() && owner_of(frame) == Owner::kUser)
      return {site_at(frame).function, std::string(frame.file), frame.line};
  }
  return {};
}

}  // namespace

const Library* known_library(const Frame& frame) {
  const std::string installed = installed_part(frame);
  for (const Library& library : known_libraries()) {
    if (contains_any(installed, library.paths)) return &library;
  }
  const std::string name = bare_function_name(frame.function);
  for (const Library& library : known_libraries()) {
    if (library.scope.empty()) continue;
    const std::string tail = std::string(library.header_folder) + "/";
    if (name.starts_with(library.scope) ||
        contains_any(frame.file, {"/include/" + tail, "/cccl/" + tail}))
      return &library;
  }
  return nullptr;
}

Owner owner_of(const Frame& frame) {
  if (known_library(frame) != nullptr) return Owner::kLibrary;
  if (const std::string_view path = frame.python ? frame.file : frame.module;
      contains_any(path, {"/lib/python3"}) && !contains_any(path, {"-packages/"}))
    return Owner::kSystem;
  if (frame.python) {
    if (is_generated(frame.file)) return Owner::kSystem;
    return is_installed_python(frame.file) ? Owner::kInstalled : Owner::kUser;
  }
  if (is_cuda(frame) || is_system(frame) || file_name(frame.module).starts_with("python"))
    return Owner::kSystem;
  const bool own = frame.file.empty() ? !contains_any(file_name(frame.module), {".so"})
                                      : !is_installed_python(frame.module);
  return own ? Owner::kUser : Owner::kInstalled;
}

Chore chore_of(const Frame& frame) {
  // A name that the user chose is no evidence.
  const bool is_own = frame.python && owner_of(frame) == Owner::kUser;
  return is_own ? Chore::kOther : chore_of(installed_part(frame), frame.function);
}

Site site_at(const Frame& frame) {
  // After a `#`, PyTorch names the class that does the work.
  if (frame.module == kOperatorModule)
    return {.function = std::string(frame.function.substr(0, frame.function.find('#')))};
  Site site{
      .function = frame.python ? std::string(frame.function) : bare_function_name(frame.function),
      .file = std::string(frame.file),
      .line = frame.line,
      .source = std::string(frame.source),
      .module = std::string(file_name(frame.module)),
      .python = frame.python};
  if (frame.file.empty())
    site.offset = frame.function.empty() ? frame.address : frame.function_offset;
  return site;
}

std::string_view fix_in_own_terms(const Site& site, Remedy remedy) {
  const auto named = std::ranges::find(known_libraries(), site.library, &Library::name);
  for (const Library* library :
       {site.framework, named != known_libraries().end() ? &*named : nullptr}) {
    if (library == nullptr) continue;
    for (const Idiom idiom : {site.idiom, Idiom::kNone}) {
      if (const auto fix = library->fixes.find({remedy, idiom}); fix != library->fixes.end())
        return fix->second;
    }
  }
  return {};
}

void KernelNames::add(std::string_view signature) { names_.insert(unqualified(signature)); }

bool KernelNames::has(std::string_view signature) const {
  return names_.contains(unqualified(signature));
}

std::optional<std::size_t> find_user_frame(std::span<const Frame> stack,
                                           const KernelNames& kernels) {
  std::optional<std::size_t> without_line;
  std::optional<std::size_t> with_line;
  for (std::size_t i = leave_cuda(stack, kernels); i < stack.size() && !with_line; ++i) {
    const Frame& frame = stack[i];
    if (frame.python || is_system(frame) || known_library(frame)) continue;
    if (starts_with_any(file_name(frame.module), {"python"})) break;
    if (!without_line) without_line = i;
    if (!frame.file.empty()) with_line = i;
  }
  // A Python program's own extension, built with -g, is nearer the cause than its Python caller.
  if (with_line && !is_installed_python(stack[*with_line].module)) return with_line;
  if (const auto python = find_python_frame(stack)) return python;
  return with_line ? with_line : without_line;
}

std::optional<Site> find_site(std::span<const Frame> stack, const KernelNames& kernels) {
  Site site;
  const std::optional<std::size_t> user = find_user_frame(stack, kernels);
  if (user) {
    site = site_at(stack[*user]);
    site.caller = caller_of(stack, *user);
  }
  for (const Frame& frame : stack) {
    if (!user && frame.module == kOperatorModule) site.function = site_at(frame).function;
  }
  describe_inside(stack.first(user.value_or(stack.size())), site);
  site.backward =
      !site.python && std::ranges::any_of(known_libraries(), [&](const Library& library) {
        return !library.backward_thread.empty() && passes_through(stack, {library.backward_thread});
      });
  if (!user && site.library.empty()) return std::nullopt;
  return site;
}

Anchor find_anchor(std::span<const Frame> stack, const KernelNames& kernels, bool with_caller) {
  if (std::ranges::none_of(
          stack, [](const Frame& frame) { return frame.module.ends_with(kInterveneLibrary); }))
    return {};
  const std::optional<std::size_t> user = find_user_frame(stack, kernels);
  if (!user) return {};
  const Frame& own = stack[*user];
  if (own.python) {
    return {.file = std::string(own.line > 0 ? own.file : ""),
            .line = own.line,
            .depth = std::ranges::count(stack.first(*user), true, &Frame::python)};
  }
  Anchor anchor{.file = std::string(own.module), .address = own.address};
  for (const Frame& outer : stack.subspan(*user)) {
    if (!with_caller || outer.module != own.module) break;
    if (outer.address == own.address) continue;  // inlined
    anchor.caller = outer.address;
    break;
  }
  return anchor;
}

}  // namespace streamcheck
