#include "frameworks/library.h"

namespace streamcheck {

Library pytorch() {
  using enum Idiom;
  using enum Remedy;
  return {
      .name = "PyTorch",
      .is_framework = true,
      .paths = {"/torch/", "/libtorch", "/libc10"},
      .generated_paths = {"/torchinductor_"},
      .idioms = {{kEmptyCache, {"emptyCache", "empty_cache"}},
                 {kMask, {"::nonzero", "::masked_select"}},
                 {kItem, {"_local_scalar_dense", "::item("}},
                 {kTransfer, {"::_to_copy", "::copy_("}}},
      .backward_thread = "torch::autograd::Engine::thread_main",
      .backward_operator = "autograd::engine::evaluate_function",
      .step_ranges = {"ProfilerStep"},
      .marks = {{Chore::kLoading, "/torch/utils/data/_utils/fetch.py"},
                {Chore::kLoading, "", "_SingleProcessDataLoaderIter"},
                {Chore::kLoaderStart, "/torch/utils/data/dataloader.py", "_get_iterator"},
                {Chore::kLoaderStart, "/torch/utils/data/dataloader.py", "_shutdown_workers"},
                {Chore::kLoaderWait, "/torch/utils/data/dataloader.py"},
                {Chore::kLoaderWait, "", "DataLoader"},
                {Chore::kCompiling, "/torch/_dynamo/convert_frame.py"},
                {Chore::kCompiling, "/torch/_inductor/compile_fx.py", "compile_fx"},
                {Chore::kCheckpoint, "/torch/serialization.py", "save"},
                {Chore::kCheckpoint, "/torch/distributed/checkpoint/", "save"},
                {Chore::kBackward, "/torch/autograd/", "backward"},
                {Chore::kBackward, "/torch/autograd/__init__.py", "grad"}},
      .kernel_operands = {{"at::native::vectorized_elementwise_kernel<", "wr"},
                          {"at::native::unrolled_elementwise_kernel<", "wr"},
                          {"at::native::elementwise_kernel<", "wr"},
                          {"at::native::reduce_kernel<", "rw?"},
                          {"::CatArrayBatchedCopy", "r"},
                          {"pytorch_flash::flash_fwd_kernel<", "rrrw="}},
      // Its failing to get CUPTI cannot be seen, but it syncs the device when it stops.
      .profiler = {.file = "/torch/autograd/profiler.py",
                   .function = "__exit__",
                   .warning = "the program uses torch.profiler, which gets no GPU events while "
                              "streamcheck records, since CUPTI serves one tool at a time. This "
                              "trace is whole; for the profiler's own, run without streamcheck"},
      .fixes = {
          {{kReuseAllocations, kEmptyCache},
           "drop the call to torch.cuda.empty_cache(): the next step only has to allocate it "
           "all again"},
          {{kReuseAllocations, kNone},
           "let the caching allocator keep its memory: avoid torch.cuda.empty_cache(), and "
           "if sizes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
          {{kDropSync, kItem},
           "keep the value on the GPU, and call .item() only every few hundred steps; "
           "float(), print() and `if tensor:` sync too"},
          {{kDropSync, kMask},
           "a boolean mask makes the host wait for the result's size: use torch.where, "
           "masked_fill or a multiplication. Where the chosen rows get much work, sort them by the "
           "condition instead, and read all counts back at once"},
          {{kDropSync, kTransfer},
           "put off .cpu() until you need the data; or copy into a pinned tensor with "
           "non_blocking=True, record an event, and read it a step later, after "
           "event.synchronize()"},
          {{kKeepScalarOnDevice, kNone},
           "pass the value as a Python number, or make the tensor on the GPU once; "
           "torch.tensor(x, device=\"cuda\") and .to(\"cuda\") wait for the stream"},
          {{kRaisePriority, kNone}, "make that stream with torch.cuda.Stream(priority=-1)"},
          {{kPackCopies, kNone},
           "join the pieces with torch.cat or torch.stack, and move them with one call"},
          {{kPinUpload, kNone},
           "keep the tensor in pinned memory (pin_memory=True where it is made) and move it "
           "with .to(device, non_blocking=True)"},
          {{kPinDownload, kNone},
           "copy into a tensor made with pin_memory=True, using .copy_(source, "
           "non_blocking=True) in place of .cpu(), and synchronize the stream before you "
           "read it"},
          {{kCopyOnSideStream, kNone},
           "prefetch the next tensor inside `with torch.cuda.stream(side):`; before using it, "
           "call current.wait_stream(side) and tensor.record_stream(current)"},
          {{kBranchOnSideStreams, kNone},
           "run each chain inside `with torch.cuda.stream(side):` on a stream of its own. "
           "Call side.wait_stream(current) before it, current.wait_stream(side) once all are "
           "issued, and record_stream on each tensor that passes between two streams"},
          {{kOrderStreams, kNone},
           "Keep the order of each such pair: call wait_stream on the second one's stream, "
           "and record_stream on the tensor"},
          {{kSecondHostBuffer, kNone},
           "Take a new pinned tensor each time, as a DataLoader does: do not refill one that "
           "may still be uploading"},
          {{kUseGraphs, kNone},
           "use CUDA graphs: torch.compile(mode=\"reduce-overhead\") or torch.cuda.graph; or "
           "a larger batch"},
          {{kLoadInWorkers, kNone},
           "give the DataLoader num_workers={}, pin_memory=True and persistent_workers=True"},
          {{kWaitLater, kNone},
           "pass async_op=True, and call wait() on the result just before you use the tensor. For "
           "gradients, DistributedDataParallel does that for you"},
          {{kSplitCollective, kNone},
           "if the next kernels do not need its result, pass async_op=True and call wait() later; "
           "with "
           "FSDP, prefetch (forward_prefetch=True, or set_modules_to_forward_prefetch). If they "
           "do, "
           "work in about four chunks, and start each one's collective with async_op=True before "
           "you compute the next"},
          {{kMergeCollectives, kNone},
           "flatten the tensors into a few buffers, and send each with one call. With DDP, raise "
           "bucket_cap_mb; with FSDP, wrap larger modules"},
          {{kPrioritizeCollectives, kNone},
           "set TORCH_NCCL_HIGH_PRIORITY=1, or is_high_priority_stream in "
           "ProcessGroupNCCL.Options"},
          {{kSendLess, kNone},
           "send fewer bytes, or send less often: with DDP, bf16_compress_hook, or no_sync() while "
           "gradients accumulate; with FSDP, a 16-bit reduce_dtype, or sharding within a node "
           "only"},
          {{kKeepWorkers, kNone},
           "the DataLoader starts its workers anew each time: set persistent_workers=True, and "
           "make it only once"},
          {{kCheckpointAside, kNone},
           "use torch.distributed.checkpoint.async_save; or copy the state to the CPU, and call "
           "torch.save on that copy in another thread"},
          {{kCompileOnce, kNone},
           "run with TORCH_LOGS=recompiles to see why it compiles again. Pad sizes to a few fixed "
           "ones, or mark them with torch._dynamo.mark_dynamic"}}};
}

}  // namespace streamcheck
