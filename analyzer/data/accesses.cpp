#include "analyzer/data/accesses.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analyzer/data/signature.h"
#include "frameworks/library.h"

namespace streamcheck {
namespace {

using Place = std::pair<ProcessId, Int>;
using FootprintId = Accesses::FootprintId;

// A view of a tensor is looked for among so many earlier tensors of its allocation.
constexpr std::uint32_t kNearbyCells = 16;
// Following the cells takes time. Past this many for each piece of work, the widest go unseen.
constexpr std::size_t kCellsPerWork = 256;
constexpr std::size_t kSpareCells = std::size_t{1} << 26;

class LiveAllocations {
 public:
  explicit LiveAllocations(const Trace& trace) : all_(trace.memory.allocations) {}

  // Returns how many have been made by then.
  std::size_t advance(Ns time) {
    for (; next_ < all_.size() && all_[AllocationId(next_)].start <= time; ++next_) {
      const Allocation& made = all_[AllocationId(next_)];
      auto old = by_end_.upper_bound({made.process, made.address});
      while (old != by_end_.end() && old->first.first == made.process &&
             all_[old->second].address < made.address + made.bytes)
        old = by_end_.erase(old);
      by_end_[{made.process, made.address + made.bytes}] = AllocationId(next_);
    }
    return next_;
  }

  AllocationId find(const Place& place) const {
    const auto next = by_end_.upper_bound(place);
    return next != by_end_.end() && next->first.first == place.first &&
                   all_[next->second].address <= place.second
               ? next->second
               : AllocationId();
  }

 private:
  const Table<AllocationId, Allocation>& all_;
  std::size_t next_ = 0;
  std::map<Place, AllocationId> by_end_;
};

struct Kernel {
  std::vector<Parameter> parameters;
  std::string_view letters;  // see Library::kernel_operands
  bool marks_inputs = false;
  Int pointers = 0;

  explicit Kernel(std::string_view name)
      : parameters(parameters_of(name)),
        letters(operand_letters(name)),
        marks_inputs(std::ranges::any_of(parameters, &Parameter::is_const)),
        pointers(std::ranges::count_if(parameters, &Parameter::is_pointer)) {}

  Parameter parameter(const Operand& operand) const {
    const auto index = static_cast<std::size_t>(operand.parameter);
    return index < parameters.size() ? parameters[index] : Parameter();
  }

  // Where an author marks no input as const, a lone pointer is still the output.
  Access access(const Operand& operand, char letter) const {
    const Parameter given = parameter(operand);
    if (letter == 'r' || (letter == 0 && given.is_const)) return {.address = operand.address};
    const bool output = letter == 'w' || (letter == 0 && given.is_pointer && marks_inputs);
    return {.address = operand.address,
            .writes = true,
            .sureness = output || (given.is_pointer && pointers == 1) ? Sureness::kLikely
                                                                      : Sureness::kPossible,
            .replaces = output};
  }
};

class Resolver {
 public:
  explicit Resolver(const Program& program)
      : program_(program),
        trace_(*program.trace),
        live_(trace_),
        divided_(trace_.memory.allocations.size()),
        has_framework_(std::ranges::any_of(
            trace_.sites, [](const Site& site) { return site.framework != nullptr; })) {}

  Accesses run() && {
    const FootprintId unknown = result_.footprints.add({AccessId(0)});
    std::map<std::tuple<OperandsId, ShapeId, bool>, FootprintId> known;
    std::size_t allocations = 0;
    for (const Work& work : program_.work) {
      const Operation& op = trace_.ops[work.op];
      const OperandsId set = trace_.memory.operands[work.op];
      const std::size_t now = live_.advance(issue_time(trace_, op));
      if (std::exchange(allocations, now) != now) known.clear();
      FootprintId& id = known[{set, op.shape, is_strided(trace_, op)}];
      if (!id) id = set ? add_footprint(op, trace_.memory.sets[set]) : unknown;
      result_.by_work.add(id);
    }
    cut_into_cells();
    drop_widest(unknown);
    return std::move(result_);
  }

 private:
  // A parameter of a kernel, or a member of one, in one allocation.
  using Slot = std::tuple<NameId, std::int32_t, std::int32_t, AllocationId>;
  struct Origin {
    ProcessId process;
    FootprintId footprint;
    const std::set<Int>* slices = nullptr;
    Int end = 0;
  };

  FootprintId add_footprint(const Operation& op, const std::vector<Operand>& operands) {
    const FootprintId id = result_.footprints.add({AccessId(result_.all.size()), 0, Sight::kWhole});
    const ProcessId process = trace_.process_of(op.stream);
    const bool whole = op.shape ? add_arguments(op, operands, {process, id})
                                : add_ends(op, operands, {process, id});
    if (!whole) lower(id, Sight::kHidden);
    return id;
  }

  // False if work may reach the memory with no address: a symbol, or an array.
  bool add_ends(const Operation& op, const std::vector<Operand>& operands, const Origin& origin) {
    bool whole = op.kind == OpKind::kMemset || operands.size() > 1;
    for (const Operand& operand : operands) {
      const bool writes = operand.role == Role::kDestination;
      Access access{.address = operand.address,
                    .bytes = std::max<Int>(1, operand.bytes),
                    .writes = writes,
                    .replaces = writes,
                    .on_host = op.direction == Direction::kOnHost ||
                               op.direction == (writes ? Direction::kDownload : Direction::kUpload),
                    .vague = operands.size() > 2 || is_strided(trace_, op)};
      whole = (locate(access, origin.process) || access.on_host) && whole;
      add(access, origin);
    }
    return whole;
  }

  bool add_arguments(const Operation& op, const std::vector<Operand>& operands, Origin origin) {
    const Shape& shape = trace_.shapes[op.shape];
    const Kernel& kernel = kernels_.try_emplace(shape.name, trace_.names[shape.name]).first->second;
    // What was allocated before an attach is not known to be memory.
    bool whole = !shape.communication &&
                 trace_.processes[origin.process].setting(kCaptureStart) != kAttached;
    const std::size_t first = result_.all.size();
    std::size_t lettered = 0;
    const auto last = std::ranges::find_if(operands.rbegin(), operands.rend(), &Operand::address);
    if (kernel.parameters.empty()) lower(origin.footprint, Sight::kUnsigned);
    for (const Operand& operand : operands) {
      if (operand.address == 0) {
        // Memory that is only read can clash only with work that is hidden itself. Libraries pass
        // the addresses of scalars on the host in this way.
        const Parameter given = kernel.parameter(operand);
        if (given.is_const) result_.footprints[origin.footprint].reads_hidden = true;
        whole = whole && !kernel.parameters.empty() && (!given.is_pointer || given.is_const);
        continue;
      }
      char letter = 0;
      if (!kernel.letters.empty() && operand.parameter == last->parameter)
        letter = kernel.letters[std::min(lettered++, kernel.letters.size() - 1)];
      Access access = kernel.access(operand, letter);
      if (kernel.parameter(operand).leads_further) whole = false;
      // A struct has padding, in which anything may lie.
      if (!locate(access, origin.process)) {
        whole = whole && operand.role == Role::kMember;
        continue;
      }
      std::set<Int>& slices =
          slots_[{shape.name, operand.parameter, operand.offset, access.allocation}];
      if (!access.cached) slices.insert(access.address);
      origin.slices = &slices;
      const auto same = std::ranges::find(result_.all.begin() + static_cast<Int>(first),
                                          result_.all.end(), access.address, &Access::address);
      if (same == result_.all.end()) {
        add(access, origin);
      } else if (letter != '=') {
        if (access.writes && (!same->writes || access.sureness > same->sureness))
          same->sureness = access.sureness;
        same->writes = same->writes || access.writes;
        same->replaces = same->replaces && access.replaces;
      }
    }
    // No kernel is launched to write nothing.
    return whole && std::ranges::any_of(result_.all | std::views::drop(first), &Access::writes);
  }

  bool locate(Access& access, ProcessId process) {
    access.allocation = live_.find({process, access.address});
    if (!access.allocation) return false;
    const Allocation& allocation = trace_.memory.allocations[access.allocation];
    access.on_host = allocation.memory == MemoryKind::kPinned;
    access.cached =
        allocation.site ? trace_.sites[allocation.site].framework != nullptr : has_framework_;
    if (access.address != allocation.address) divided_[access.allocation] = true;
    return true;
  }

  void add(const Access& access, const Origin& origin) {
    result_.all.add(access);
    origins_.add(origin);
    ++result_.footprints[origin.footprint].count;
  }

  void lower(FootprintId id, Sight sight) {
    result_.footprints[id].sight = std::min(result_.footprints[id].sight, sight);
  }

  // Of a kernel's access to memory that is not cached.
  void presume_end(Access& access, Origin& origin, const std::set<Place>& copy_starts) {
    const Allocation& allocation = trace_.memory.allocations[access.allocation];
    const auto next = origin.slices->upper_bound(access.address);
    origin.end = next != origin.slices->end() ? *next : allocation.address + allocation.bytes;
    const bool sliced = origin.slices->size() > 1;
    access.vague = !sliced && divided_[access.allocation];
    if ((sliced || access.address != allocation.address) &&
        !copy_starts.contains({origin.process, access.address}))
      lower(origin.footprint, sliced && access.writes ? Sight::kSlices : Sight::kPart);
  }

  void cut_into_cells() {
    std::set<Place> copy_starts;
    std::set<Place> tensor_starts;
    for (const AccessId id : result_.all.ids()) {
      const Access& access = result_.all[id];
      if (access.bytes > 0) copy_starts.emplace(origins_[id].process, access.address);
      if (access.cached && access.replaces)
        tensor_starts.emplace(origins_[id].process, access.address);
    }
    std::vector<Place> cuts;
    for (const AccessId id : result_.all.ids()) {
      Access& access = result_.all[id];
      Origin& origin = origins_[id];
      origin.end = access.address + access.bytes;
      if (access.cached)
        cuts.emplace_back(origin.process, trace_.memory.allocations[access.allocation].address);
      if (access.bytes == 0 && access.cached) {
        lower(origin.footprint, Sight::kPart);
        if (!access.writes) continue;
      } else if (access.bytes == 0) {
        presume_end(access, origin, copy_starts);
        access.replaces = false;  // nothing shows that it does not read there too
      }
      cuts.emplace_back(origin.process, access.address);
      cuts.emplace_back(origin.process, origin.end);
    }
    std::ranges::sort(cuts);
    cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
    result_.cells = cuts.size();
    for (const AccessId id : result_.all.ids()) {
      Access& access = result_.all[id];
      const auto cell = [&](Int address) {
        return static_cast<std::uint32_t>(
            std::ranges::upper_bound(cuts, Place(origins_[id].process, address)) - cuts.begin() -
            1);
      };
      access.nearby_cell = access.first_cell = cell(access.address);
      access.end_cell = std::max(access.first_cell + 1, cell(origins_[id].end));
      if (access.cached && !access.on_host &&
          !tensor_starts.contains({origins_[id].process, access.address})) {
        const std::uint32_t lowest = cell(trace_.memory.allocations[access.allocation].address);
        access.nearby_cell -= std::min(access.first_cell - lowest, kNearbyCells);
      }
    }
  }

  void drop_widest(FootprintId unknown) {
    std::size_t left = kSpareCells;
    for (const WorkId id : result_.by_work.ids()) {
      std::size_t cells = 0;
      for (const AccessId one : result_.of(id))
        cells += result_[one].end_cell - result_[one].first_cell;
      left += kCellsPerWork;
      if (cells > left) result_.by_work[id] = unknown;
      if (cells <= left) left -= cells;
    }
  }

  const Program& program_;
  const Trace& trace_;
  LiveAllocations live_;
  Table<AllocationId, bool> divided_;
  bool has_framework_;
  std::map<NameId, Kernel> kernels_;
  std::map<Slot, std::set<Int>> slots_;
  Table<AccessId, Origin> origins_;
  Accesses result_;
};

}  // namespace

Accesses find_accesses(const Program& program) { return Resolver(program).run(); }

}  // namespace streamcheck
