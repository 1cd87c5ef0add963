-- The streamcheck trace format. docs/trace-format.md explains it and has example queries.
--
-- Times are nanoseconds since `processes.origin`. Every id but `process` is unique only within its
-- process, so join on `process` too. Tables have no indexes: they would double the cost of a row.

CREATE TABLE processes (
  process INTEGER PRIMARY KEY,
  pid INTEGER NOT NULL,
  command TEXT NOT NULL,           -- the program's name, without its arguments
  rank INTEGER,                    -- in a torchrun, MPI or Slurm job
  origin INTEGER NOT NULL,         -- nanoseconds since 1970; the same for all processes of a file
  cupti_version INTEGER NOT NULL,  -- 0 if CUPTI did not start
  complete INTEGER NOT NULL        -- the end marker: 1 once the last records were written
);

-- The CUDA environment variables that the analysis reads, where set. No others are stored.
-- `capture.start` and `capture.end` say that the recording began or ended in mid-run.
CREATE TABLE settings (process INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL);

-- Why recording did not start, or what went wrong with it.
CREATE TABLE problems (process INTEGER NOT NULL, message TEXT NOT NULL);

-- Records that are missing from the file. Rows with the same `what` add up.
CREATE TABLE losses (process INTEGER NOT NULL, what TEXT NOT NULL, count INTEGER NOT NULL);

CREATE TABLE devices (
  process INTEGER NOT NULL,
  device INTEGER NOT NULL,
  name TEXT NOT NULL,
  uuid TEXT NOT NULL,
  compute_major INTEGER NOT NULL,
  compute_minor INTEGER NOT NULL,
  sms INTEGER NOT NULL,
  warps_per_sm INTEGER NOT NULL,
  blocks_per_sm INTEGER NOT NULL,
  registers_per_sm INTEGER NOT NULL,
  shared_bytes_per_sm INTEGER NOT NULL,
  copy_engines INTEGER NOT NULL,
  link_bytes_per_second INTEGER NOT NULL  -- PCIe, one way; 0 if unknown
);

-- A stream can have several rows. `legacy` and `per-thread` then say more than `blocking` does.
CREATE TABLE streams (
  process INTEGER NOT NULL,
  context INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  kind TEXT NOT NULL,        -- legacy, blocking, non-blocking, per-thread, unknown
  priority INTEGER NOT NULL  -- lower runs first
);

CREATE TABLE apis (
  process INTEGER NOT NULL,
  api INTEGER NOT NULL,
  name TEXT NOT NULL,  -- the driver function, also where the program called the runtime
  kind TEXT NOT NULL   -- what it is to the analysis: launch, copy-async, stream-sync, ...
);

CREATE TABLE calls (
  process INTEGER NOT NULL,
  thread INTEGER NOT NULL,       -- the system's thread id
  correlation INTEGER NOT NULL,  -- shared with the GPU work that the call issued
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  api INTEGER NOT NULL,
  stack INTEGER,                 -- see `frames`
  context INTEGER,
  stream INTEGER,                -- null for copies and memsets, whose work has the stream
  event INTEGER,                 -- a wait binds to the latest record of the same event
  bytes INTEGER,                 -- of an allocation
  result INTEGER NOT NULL,       -- the CUresult
  repeats INTEGER NOT NULL       -- a polling loop is one row, from its first query to its last
);

-- The calls, and the polling loops, that threads had been in for a while at the last write.
CREATE TABLE open_calls (
  process INTEGER NOT NULL,
  thread INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,  -- so far
  api INTEGER NOT NULL,
  stack INTEGER
);

-- What launches of a kernel have in common.
CREATE TABLE shapes (
  process INTEGER NOT NULL,
  shape INTEGER NOT NULL,
  name TEXT NOT NULL,  -- demangled
  grid_x INTEGER NOT NULL,
  grid_y INTEGER NOT NULL,
  grid_z INTEGER NOT NULL,
  block_x INTEGER NOT NULL,
  block_y INTEGER NOT NULL,
  block_z INTEGER NOT NULL,
  registers INTEGER NOT NULL,        -- per thread
  shared_bytes INTEGER NOT NULL,     -- per block, static and dynamic
  local_pool_bytes INTEGER NOT NULL  -- the context's local memory pool at this launch
);

CREATE TABLE kernels (
  process INTEGER NOT NULL,
  correlation INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  device INTEGER NOT NULL,
  context INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  channel INTEGER,     -- the hardware connection that carried it
  graph_node INTEGER,  -- set if a CUDA graph launched it
  shape INTEGER NOT NULL
);

CREATE TABLE copies (
  process INTEGER NOT NULL,
  correlation INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  device INTEGER NOT NULL,
  context INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  channel INTEGER,
  graph_node INTEGER,
  bytes INTEGER NOT NULL,
  direction TEXT NOT NULL,  -- h2d, d2h, d2d, peer, h2h, unknown
  source TEXT NOT NULL,     -- pageable, pinned, device, managed, unknown
  destination TEXT NOT NULL
);

CREATE TABLE memsets (
  process INTEGER NOT NULL,
  correlation INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  device INTEGER NOT NULL,
  context INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  channel INTEGER,
  graph_node INTEGER,
  bytes INTEGER NOT NULL
);

-- Instantiating a graph clones its nodes. Work names the clones; edges may name the originals.
CREATE TABLE graph_edges (
  process INTEGER NOT NULL,
  earlier INTEGER NOT NULL,
  later INTEGER NOT NULL
);
CREATE TABLE graph_clones (
  process INTEGER NOT NULL,
  node INTEGER NOT NULL,
  original INTEGER NOT NULL
);

-- NVTX ranges.
CREATE TABLE ranges (
  process INTEGER NOT NULL,
  thread INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  name TEXT NOT NULL
);

-- Time that CUPTI reports as spent by itself or by the driver.
CREATE TABLE overheads (
  process INTEGER NOT NULL,
  thread INTEGER NOT NULL,
  start INTEGER NOT NULL,
  duration INTEGER NOT NULL,
  kind TEXT NOT NULL  -- recorder, compile, module-load, function-load, queue-full, unknown
);

CREATE TABLE modules (
  process INTEGER NOT NULL,
  module INTEGER NOT NULL,
  path TEXT NOT NULL,
  build_id TEXT NOT NULL  -- hexadecimal; empty if the binary has none
);

CREATE TABLE frames (
  process INTEGER NOT NULL,
  stack INTEGER NOT NULL,
  depth INTEGER NOT NULL,  -- 0 is the innermost
  module INTEGER NOT NULL,
  address INTEGER NOT NULL  -- within the call instruction, as addr2line takes it
);

-- Filled by `streamcheck run`. An address within inlined code has a row for each function.
CREATE TABLE symbols (
  process INTEGER NOT NULL,
  module INTEGER NOT NULL,
  address INTEGER NOT NULL,
  depth INTEGER NOT NULL,  -- 0 is the innermost
  function TEXT NOT NULL,
  function_offset INTEGER NOT NULL,
  file TEXT NOT NULL,      -- empty without debug information
  line INTEGER NOT NULL
);

-- The Python side of a stack, where its thread was running Python.
CREATE TABLE python_frames (
  process INTEGER NOT NULL,
  stack INTEGER NOT NULL,
  depth INTEGER NOT NULL,  -- 0 is the innermost
  function TEXT NOT NULL,
  file TEXT NOT NULL,
  line INTEGER NOT NULL
);

-- The kernel that the launches with this stack asked for, whether or not it ever ran.
CREATE TABLE launched (process INTEGER NOT NULL, stack INTEGER NOT NULL, kernel TEXT NOT NULL);

-- Filled by `streamcheck run`: the text of the lines where the program's own code calls CUDA.
CREATE TABLE sources (file TEXT NOT NULL, line INTEGER NOT NULL, text TEXT NOT NULL);

CREATE VIEW gpu_work AS
  SELECT process, correlation, 'kernel' AS kind, name, start, start + duration AS end, duration,
         device, context, stream, NULL AS bytes
    FROM kernels JOIN shapes USING (process, shape)
  UNION ALL
  SELECT process, correlation, 'copy', direction || ' ' || source || ' to ' || destination, start,
         start + duration, duration, device, context, stream, bytes
    FROM copies
  UNION ALL
  SELECT process, correlation, 'memset', 'memset', start, start + duration, duration, device,
         context, stream, bytes
    FROM memsets;

CREATE VIEW host_calls AS
  SELECT process, correlation, kind, name, start, start + duration AS end, duration, thread, stack,
         result
    FROM calls JOIN apis USING (process, api);
