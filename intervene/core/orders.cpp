#include "intervene/core/orders.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <tsl/robin_map.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <bitset>
#include <mutex>

#include "base/system.h"
#include "injection/stacks/native_stack.h"
#include "injection/stacks/python_stack.h"
#include "intervene/core/driver.h"

namespace streamcheck::intervene {
namespace {

using Actions = std::bitset<spellings(Action{}).size()>;

// As deep as the recorder looks, with room for our own frames.
constexpr std::size_t kMostFrames = 104;

void say(const std::string& message) { fmt::print(stderr, "streamcheck: {}\n", message); }

struct Orders {
  Orders() {
    const std::string_view text = environment_variable(kPlanVariable);
    try {
      if (!text.empty()) plan = parse_plan(text);
    } catch (const Error& error) {
      say(fmt::format("no fix is applied: {} is wrong: {}", kPlanVariable, error.what()));
    }
    for (const Rule& rule : plan.rules) {
      all.set(static_cast<std::size_t>(rule.action));
      by_call[static_cast<std::size_t>(rule.call)].set(static_cast<std::size_t>(rule.action));
    }
  }

  Plan plan;
  Actions all;
  std::array<Actions, spellings(CallKind{}).size()> by_call{};
};

class Sites {
 public:
  Actions actions_here(CallKind call) {
    std::array<void*, kMostFrames> buffer;
    const std::span stack(buffer.data(), unwinder_.walk(buffer));
    injection::Fingerprint fingerprint;
    fingerprint.add(static_cast<std::uint64_t>(call));
    fingerprint.add(injection::count_unloads());
    for (const void* address : stack) fingerprint.add(address);
    python_.add_to(fingerprint);
    {
      const std::scoped_lock lock(mutex_);
      if (const auto known = known_.find(fingerprint.value()); known != known_.end())
        return known->second;
    }
    const Actions actions = match(call, stack);
    const std::scoped_lock lock(mutex_);
    return known_[fingerprint.value()] = actions;
  }

 private:
  Actions match(CallKind call, std::span<void* const> stack) {
    std::vector<std::pair<std::string, Int>> native;
    for (void* return_address : stack) {
      // One byte back is within the call, as the recorder has it.
      const auto address = std::bit_cast<std::uintptr_t>(return_address) - 1;
      if (const auto module = injection::module_at(address))
        native.emplace_back(module->path, address - module->bias);
    }
    const std::vector<injection::PythonFrame> python = python_.frames();
    const auto is_at = [&](const Anchor& anchor) {
      if (anchor.is_python()) {
        const auto depth = static_cast<std::size_t>(anchor.depth);
        return depth < python.size() && python[depth].line == anchor.line &&
               is_same_file(python[depth].file, anchor.file);
      }
      for (std::size_t i = 0; i < native.size(); ++i) {
        if (native[i].second == anchor.address &&
            (anchor.caller == 0 ||
             (i + 1 < native.size() && native[i + 1].second == anchor.caller)) &&
            is_same_file(native[i].first, anchor.file))
          return true;
      }
      return false;
    };
    Actions actions;
    for (const Rule& rule : plan().rules) {
      if (rule.call == call && is_at(rule.anchor))
        actions.set(static_cast<std::size_t>(rule.action));
    }
    return actions;
  }

  // A file may have moved since it was tried, but not changed. Code such as `<string>` has none.
  bool is_same_file(const std::string& running, const std::string& tried) {
    const std::string& digest = plan().files.at(tried);
    if (digest.empty()) return running == tried;
    const std::scoped_lock lock(mutex_);
    const auto [answer, is_new] = same_files_.try_emplace({running, tried});
    if (is_new) {
      answer->second = has_digest(running, digest);
      if (!answer->second &&
          std::filesystem::path(running).filename() == std::filesystem::path(tried).filename())
        say(running + " is not the file that was tried, so its calls are left as they are");
    }
    return answer->second;
  }

  injection::Unwinder unwinder_;
  injection::PythonStack python_;
  std::mutex mutex_;
  tsl::robin_map<std::uint64_t, Actions> known_;
  std::map<std::pair<std::string, std::string>, bool> same_files_;
};

// Made at its first use, so that shells and launchers leave none.
struct TallyFile {
  TallyFile() {
    if (plan().folder.empty()) return;
    constexpr std::size_t kBytes = sizeof(Tally) + Tally::kMostEntries * sizeof(std::uint64_t);
    std::string name = fmt::format("{}/XXXXXX{}", plan().folder, Tally::kExtension);
    const int file = mkostemps(name.data(), Tally::kExtension.size(), O_CLOEXEC);
    const bool has_entries = plan().duty == Duty::kSurvey || plan().duty == Duty::kHash;
    const std::size_t bytes = has_entries ? kBytes : sizeof(Tally);
    void* shared = file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0
                       ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    if (shared != MAP_FAILED) tally = static_cast<Tally*>(shared);
    if (file >= 0) close(file);
  }

  Tally* tally = nullptr;
};

}  // namespace

const Plan& plan() { return the<Orders>().plan; }

bool plan_has(Action action) { return the<Orders>().all[static_cast<std::size_t>(action)]; }

bool applies(Action action, CallKind call) {
  const auto index = static_cast<std::size_t>(action);
  return the<Orders>().by_call[static_cast<std::size_t>(call)][index] &&
         the<Sites>().actions_here(call)[index];
}

Int count(Int Tally::* what) {
  Tally* tally = the<TallyFile>().tally;
  return tally != nullptr ? std::atomic_ref(tally->*what).fetch_add(1, std::memory_order_relaxed)
                          : 0;
}

void add_entry(std::uint64_t entry) {
  Tally* tally = the<TallyFile>().tally;
  if (const Int index = count(&Tally::entries); tally != nullptr && index < Tally::kMostEntries)
    reinterpret_cast<std::uint64_t*>(tally + 1)[index] = entry;
}

void note_mark(std::size_t which) {
  if (Tally* tally = the<TallyFile>().tally) tally->marks.at(which) = steady_clock();
}

}  // namespace streamcheck::intervene
