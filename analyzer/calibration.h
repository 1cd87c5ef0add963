#pragma once

// Every number by which the analysis judges a trace, with its reason. Numbers that only bound the
// time or memory that it takes stay beside the code that they bound.
//
// tests/analyzer/calibration_test.cpp halves and doubles each field, and no verdict may flip.

#include "base/ids.h"

namespace streamcheck {

struct Calibration {
  // Choosing the window, and ordering the calls.

  // Longer than any launch latency, or any return from a wait. At the start of a window, a longer
  // delay that nothing explains was a wait for work from before it.
  Ns unseen_wait = 100 * kMicrosecond;
  // Work that starts within this of its stream's last was queued behind it, not issued afterwards.
  Ns queued_gap = 20 * kMicrosecond;
  // Two queries can be a look before and after other work. From three on, it is a polling loop.
  Int polling_queries = 3;
  // An allocation or a free this long may have held the driver's lock, or waited for it.
  Ns lock_holding_call = 200 * kMicrosecond;
  // A pageable upload up to this size fits the driver's staging buffer, and returns at once.
  Int staging_bytes = Int{1} << 20;
  // An upload up to this size may travel with the driver's commands, and not by the copy engine.
  Int inline_upload_bytes = Int{64} << 10;

  // The hardware, as measured on an H100.

  // While an upload and a download both run, each keeps as little as this of its rate.
  double duplex_rate = 0.65;
  // A memset or device copy this large takes all of the memory's bandwidth; a smaller one its
  // share.
  Int memory_bound_bytes = Int{16} << 20;
  // Smaller copies are bound by latency, and say nothing about the link's rate.
  Int link_bound_bytes = Int{1} << 20;
  // Pinned copies reach at least this share of a PCIe link's raw rate,
  double low_link_efficiency = 0.72;
  // and at most this, depending on the machine.
  double high_link_efficiency = 0.88;
  // What a pinned copy takes besides moving its bytes.
  Ns copy_start_up = 2 * kMicrosecond;
  // What launching a graph costs the host for each of its nodes.
  Ns graph_node_cost = kMicrosecond;
  // With few calls the median can be a slow one, such as a first launch. One above this is not
  // believed.
  Ns slowest_typical_call = 20 * kMicrosecond;
  // What a launch or an asynchronous copy costs, where the trace has none that did not wait.
  Ns usual_call = 5 * kMicrosecond;
  // What registering a buffer costs, in bytes a nanosecond: 12 ms for 64 MiB.
  double pinning_rate = 5.5;
  // What capturing and instantiating a graph costs for each of its nodes.
  Ns graph_build_cost = 5 * kMicrosecond;
  // A kernel that packs or spreads the pieces of a copy, with its latency.
  Ns packing_kernel = 10 * kMicrosecond;

  // What tracing costs. docs/analysis.md has the measurements.

  // Its share of a call that issues work.
  double tracing_share = 0.4;
  // What it adds on the GPU before each copy.
  Ns traced_copy = 1400;
  // What each node adds to the launch of a graph that is not traced.
  Ns untraced_graph_node = 100;
  // Reading a stack takes at most this, with Python's frames. Longer gaps are the program's own.
  Ns slowest_stack = 2 * kMicrosecond;

  // Latency: from the moment when work is free to start until it starts.

  // No GPU's latency is longer than this, so longer gaps do not count towards the median.
  Ns implausible_latency = 150 * kMicrosecond;
  // Latencies reach 12 us on an H100. A gap above this needs another explanation,
  Ns ordinary_latency = 25 * kMicrosecond;
  // unless it is within this many times the trace's own typical one, as on a slower system.
  Int latency_spread = 3;
  // The next four are for a kind of gap that the trace does not have, as after a fix. Between the
  // nodes of a graph:
  Ns graph_edge_latency = 300;
  // Between two copies on one engine, or two streams on one connection:
  Ns engine_latency = kMicrosecond;
  // After its launch, or after the work before it in its stream:
  Ns in_stream_latency = 2 * kMicrosecond;
  // After work on another stream:
  Ns cross_stream_latency = 4 * kMicrosecond;

  // Inferring what the host and the GPU waited for.

  // Waking a thread takes some 50 us, so a thread that was silent for less than this did not sleep.
  Ns shortest_silence = 100 * kMicrosecond;
  // A trace does not show joins, queues or condition variables. A thread is taken to have waited
  // for another if it wakes within 1/N of its silence after that one stopped.
  Int wake_share = 4;
  // Threads meet at a barrier if, this often, one wakes just as another has returned from a sync.
  double barrier_share = 0.8;
  // The host's and the GPU's clocks disagree by a few microseconds, and some traces round to one.
  Ns clock_slack = 10 * kMicrosecond;
  // The time that a call takes before it begins to wait, where that cannot be measured.
  Ns usual_head = 5 * kMicrosecond;
  // A kernel this long cannot end before its launch returns by chance: the launch waited for it.
  Ns long_kernel = 50 * kMicrosecond;
  // Shorter kernels show blocking launches only if there are this many.
  Int blocking_short_launches = 100;
  // A launch that waited for the whole device to grow the local memory pool takes at least this.
  Ns stack_growth_stall = 50 * kMicrosecond;
  // A launch queue holds about a thousand launches, fewer with large arguments or events between
  // them. It is never full with fewer than this.
  Int shallowest_queue = 200;
  // A call that takes this much longer than is usual for its kind did not just jitter.
  Ns slow_call = 50 * kMicrosecond;
  // A call that waited for the driver's lock returns within this of the call that held it,
  Ns lock_wake_up = 100 * kMicrosecond;
  // or within 1/N of its own length, since it has its own work to do then.
  Int lock_own_share = 10;
  // From a host function's return until its stream goes on.
  Ns callback_resume = 5 * kMicrosecond;
  // Work that was held back starts within this of being let go,
  Ns release_delay = 20 * kMicrosecond;
  // or within this if the driver has to load its kernel first.
  Ns load_release_delay = 200 * kMicrosecond;
  // Waking from a wait takes far less. A call that returns this late waited for something else.
  Ns unseen_work = kMillisecond;
  // Nanoseconds for which a copy can hold its thread for each byte, when its pages are not yet
  // mapped.
  Ns slowest_byte = 2;

  // Data.

  // A thread whose calls follow each other within this has no time to work on a buffer.
  Ns back_to_back = 25 * kMicrosecond;
  // A chain is worth a stream if it has this much work for each event that it would wait for,
  Ns branch_work = 20 * kMicrosecond;
  // and if its kernels are on at most this share of the SMs, on average.
  double branch_grid = 0.75;

  // Loops.

  // Two turns have one interval, which cannot be called regular.
  Int fewest_steps = 3;
  // With fewer turns than this, a loop around a step is taken for epochs or requests.
  Int many_steps = 10;
  // Steps differ a little: one logs, one validates. Those within this factor of the median are
  // alike,
  double step_spread = 2;
  // and a call comes round regularly if this share of its intervals are.
  double regular_share = 0.6;
  // Calls whose intervals are within this share of each other come round in the same loop.
  double same_period = 0.25;
  // A loop belongs to the nest that holds most time if it holds this share of that. An outer loop
  // of three turns has two intervals, and an inner one may be half of each.
  double nested_share = 0.4;
  // A turn that adds less GPU work of its own to the loop inside it is a check or a log, not a
  // step.
  double own_work_share = 0.005;
  // A turn with this many different launches can be a whole step.
  Int step_launches = 4;
  // A loop with less of the run's time and of its GPU work is a detail of some other phase.
  double phase_share = 0.1;
  // A step that takes this many times as long as later ones is still warming up.
  Int warm_up_factor = 3;
  // A step that is longer than the median by this share of it is a slow one.
  double slow_step = 0.5;
  // Caching allocators have stopped allocating after 1/N of a loop's launches.
  Int warm_up_share = 10;
  // A call that costs this many times the third costliest from its line is no repeat, but something
  // that happened there once: an import, a context being made.
  Int outlier_factor = 8;

  // Causes.

  // A framework takes tens of microseconds for each operator. A longer gap between calls is other
  // work.
  Ns framework_dispatch = 150 * kMicrosecond;
  // The same for calls straight from C++, which take a few.
  Ns direct_dispatch = 25 * kMicrosecond;
  // A download up to this size is waited for because of its value, not its size: a loss, a flag.
  Int readback_bytes = Int{16} << 10;
  // An upload up to this size is a value, not a buffer that anyone would pin.
  Int scalar_bytes = 64;
  // Threads on one stream are independent once they have interleaved this often without waiting for
  // each other.
  Int chance_stream_returns = 3;
  // Two streams take turns if each is busy for at most 1/N of the other one's kernel.
  Int negligible_overlap = 10;
  // An allocation from memory that the pool holds takes a few microseconds. One this long mapped
  // memory.
  Ns pool_mapping_time = 30 * kMicrosecond;
  // One slow allocation can be the pool growing. Two, each after a sync, are a pattern.
  Int pool_refetches = 2;
  // A graph of fewer launches saves little, since launching it costs about two.
  Int fewest_graph_nodes = 8;
  // The gaps between work in a stream, a few microseconds each, rival work shorter than this.
  Ns short_work = 10 * kMicrosecond;
  // Smaller copies are mostly latency, and are not worth a stream.
  Int slice_bytes = Int{64} << 10;
  // A single upload, kernel and download have nothing to overlap with.
  Int pipeline_rounds = 2;
  // In a run of launches, a gap within this many times the usual one is still the cost of
  // launching.
  Int dispatch_spread = 10;
  // This many small copies in a row from one line are pieces of one.
  Int fewest_fragments = 16;
  // A 2D copy that is this many times slower than the link has narrow rows. Pageable memory alone
  // can cost as much, so such a copy must be that much slower again.
  Int narrow_rows = 6;
  // A kernel on at most this share of the SMs could run beside a resident grid at little cost to
  // it.
  double small_grid = 0.125;
  // Priority lets work in between waves. With fewer, the wait for one is much of the kernel.
  Int many_waves = 3;
  // Work that is this many times shorter than the kernel ahead of it hardly delays that by going
  // first.
  Int urgent_work = 4;

  // Samples.

  // A shorter stretch has too few samples of its own, and is judged with its line's other short
  // ones.
  Ns sampled_stretch = 4 * kMillisecond;
  // A smaller part of a stretch is within the error of sampling.
  double sampled_share = 0.1;
  // A function with more of the time is not the answer but where it lies, so its callees are
  // listed.
  double enclosing_share = 0.8;
  // Workers that are busy for less of a wait are not what it waits for.
  double busy_worker = 0.25;
  // More workers than this are rarely worth their memory.
  Int most_workers = 16;

  // Ranks.

  // A collective of up to this size is bound by latency,
  Int small_collective_bytes = Int{256} << 10;
  // and so is one whose transfer takes less than this, where the trace has no sizes.
  Ns small_collective = 100 * kMicrosecond;
  // What each byte adds to a merged collective, on a slow link: bytes a nanosecond.
  double network_rate = 10;
  // More chunks than this make each product too small to be efficient.
  Int chunks = 4;
  // A rank is late in a step if it needs this share of the step more than its like. Ranks of a
  // healthy job differ by a few percent.
  double late_share = 0.05;
  // Kernels are one collective only if they ran together. Lost records spoil a few pairs.
  double together_share = 0.8;

  // The verdict. These are shares of the run.

  // A smaller gain is within the error of the replay.
  double worth_listing = 0.01;
  // A smaller gain is within the run-to-run noise of most programs, which are then not called
  // serialized.
  double worth_fixing = 0.05;
  // If recording cost more, gains are also given without it.
  double heavy_recorder = 0.05;
  // If the unchanged replay is off by more, the reader is told.
  double rough_replay = 0.05;
  // A cause's lines are separate findings if their gains add up to the joint gain within this share
  // of it.
  double additive_error = 0.2;
  // The host often needs a value that it reads back before it can go on. Putting that off is ranked
  // by this share of its gain, and so is a second stream for a copy that still blocks its thread.
  double deferrable_share = 0.5;
  // A resource that is used less leaves room for overlap, so it is not the limit.
  double binding_use = 0.6;
  // Taking turns halves a context's rate, so it matters well before it is all of the time.
  double gpu_sharing = 0.2;

  // Confidence. These are shares of the run, or of its operations.

  // If more is unexplained, lost or unseen, gains can be off by more than a fifth: the answer is
  // rough.
  double rough_share = 0.15;
  // If more is, then what is missing could change the verdict.
  double blind_share = 0.5;
};

}  // namespace streamcheck
