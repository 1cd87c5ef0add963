#include "injection/nvtx.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "injection/guarded.h"
#include "injection/thread_log.h"
#include "injection/utf8.h"
#include "trace/clock.h"
#include "trace/control.h"

namespace streamcheck::injection {
namespace {

// Bounds memory for a program that begins ranges and never ends them.
constexpr std::size_t kMaxOpenRanges = 10'000;

std::atomic<bool> keeping{true};
std::atomic<const char*> capture_name{nullptr};
std::atomic<void (*)(bool)> tell_capture_range{nullptr};
std::atomic<int> capture_depth{0};

struct Shared {
  std::mutex mutex;
  std::set<std::string> strings;  // a domain's or registered string's handle points into this
  std::map<nvtxRangeId_t, RangeRecord> started;
  nvtxRangeId_t last_id = 0;
};

Shared& shared() {
  static Shared* const instance = [] {
    // A forked child goes on using NVTX, so it must not inherit a held lock.
    pthread_atfork([] { shared().mutex.lock(); }, [] { shared().mutex.unlock(); },
                   [] { shared().mutex.unlock(); });
    return new Shared;
  }();
  return *instance;
}

struct Pushed {
  std::vector<RangeRecord> ranges;
  int depth = 0;  // counts the ranges beyond kMaxOpenRanges too
};
using PushedByDomain = std::map<nvtxDomainHandle_t, Pushed>;

// Behind a key, so that it outlives the main thread's thread_local objects.
Pushed& pushed(nvtxDomainHandle_t domain) {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* own) { delete static_cast<PushedByDomain*>(own); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new PushedByDomain);
  return (*static_cast<PushedByDomain*>(pthread_getspecific(key)))[domain];
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::string text_of(const wchar_t* text) {
  std::string utf8;
  for (; text != nullptr && *text != 0; ++text)
    append_utf8(utf8, static_cast<std::uint32_t>(*text));
  return utf8;
}

std::string text_of(const nvtxEventAttributes_t* event) {
  if (event == nullptr) return {};
  switch (event->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII: return text_of(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return text_of(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
      return text_of(reinterpret_cast<const char*>(event->message.registered));
    default: return {};
  }
}

bool is_capture_range(const std::string& name) {
  const char* wanted = capture_name;
  return wanted != nullptr && *wanted != 0 && name == wanted;
}

RangeRecord begin(std::string name) {
  if (is_capture_range(name) && capture_depth++ == 0) tell_capture_range.load()(true);
  return {wall_clock(), 0, std::move(name)};
}

void finish(RangeRecord range) {
  range.end = wall_clock();
  const bool ends_capture = is_capture_range(range.name) && --capture_depth == 0;
  if (ThreadLog* log = keeping ? ThreadLog::current() : nullptr) log->add(std::move(range));
  if (ends_capture) tell_capture_range.load()(false);
}

template <class Text>
const void* intern(Text text) {
  const void* handle = nullptr;
  guarded([&] {
    const std::scoped_lock lock(shared().mutex);
    handle = shared().strings.insert(text_of(text)).first->c_str();
  });
  return handle;
}

template <class Text>
const void* register_string(nvtxDomainHandle_t /*domain*/, Text text) {
  return intern(text);
}

template <class Text>
int domain_push(nvtxDomainHandle_t domain, Text text) {
  int level = 0;
  guarded([&] {
    Pushed& stack = pushed(domain);
    if (stack.ranges.size() < kMaxOpenRanges) stack.ranges.push_back(begin(text_of(text)));
    level = stack.depth++;
  });
  return level;
}

int domain_pop(nvtxDomainHandle_t domain) {
  int level = -1;
  guarded([&] {
    Pushed& stack = pushed(domain);
    if (stack.depth == 0) return;
    level = --stack.depth;
    if (level >= std::ssize(stack.ranges)) {
      ++failed_records;
      return;
    }
    finish(std::move(stack.ranges.back()));
    stack.ranges.pop_back();
  });
  return level;
}

template <class Text>
nvtxRangeId_t domain_start(nvtxDomainHandle_t /*domain*/, Text text) {
  nvtxRangeId_t id = 0;
  guarded([&] {
    RangeRecord range = begin(text_of(text));
    const std::scoped_lock lock(shared().mutex);
    id = ++shared().last_id;
    if (shared().started.size() < kMaxOpenRanges) {
      shared().started[id] = std::move(range);
    } else {
      ++failed_records;
    }
  });
  return id;
}

void domain_end(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  guarded([&] {
    std::unique_lock lock(shared().mutex);
    auto node = shared().started.extract(id);
    lock.unlock();
    if (node) finish(std::move(node.mapped()));
  });
}

template <class Text>
int push(Text text) {
  return domain_push(nullptr, text);
}
int pop() { return domain_pop(nullptr); }
template <class Text>
nvtxRangeId_t start(Text text) {
  return domain_start(nullptr, text);
}
void end(nvtxRangeId_t id) { domain_end(nullptr, id); }

class FunctionTable {
 public:
  FunctionTable(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &table_, &size_) == 0) size_ = 0;
  }
  template <class Function>
  void set(unsigned int id, Function* function) const {
    if (id < size_ && table_[id] != nullptr) {
      *table_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
    }
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned int size_ = 0;
};

}  // namespace

bool inside_nvtx_capture_range() { return capture_depth > 0; }

void keep_nvtx_ranges(bool keep) { keeping = keep; }

bool install_nvtx_handlers(NvtxExportTableGetter get_table, void (*on_capture_range)(bool inside)) {
  capture_name = std::getenv(kNvtxCaptureVariable);
  tell_capture_range = on_capture_range;
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return false;
  using Attributes = const nvtxEventAttributes_t*;

  const FunctionTable core(*callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_RangeStartEx, &start<Attributes>);
  core.set(NVTX_CBID_CORE_RangeStartA, &start<const char*>);
  core.set(NVTX_CBID_CORE_RangeStartW, &start<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangeEnd, &end);
  core.set(NVTX_CBID_CORE_RangePushEx, &push<Attributes>);
  core.set(NVTX_CBID_CORE_RangePushA, &push<const char*>);
  core.set(NVTX_CBID_CORE_RangePushW, &push<const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangePop, &pop);

  const FunctionTable domains(*callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, &domain_start<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, &domain_end);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, &domain_push<Attributes>);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, &domain_pop);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, &register_string<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, &register_string<const wchar_t*>);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, &intern<const char*>);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, &intern<const wchar_t*>);
  return true;
}

}  // namespace streamcheck::injection
