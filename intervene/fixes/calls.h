#pragma once

// What becomes of each kind of call. `make` is the program's own call, as it was given.

#include <cstddef>

#include "intervene/core/driver.h"
#include "intervene/core/host_side.h"
#include "intervene/fixes/blocks.h"
#include "protocol/plan.h"

namespace streamcheck::intervene {

// Refers to a function, without the allocation that std::function may make.
template <class... Arguments>
class Make {
 public:
  template <class Function>
  Make(const Function& function)  // implicit: it is made from the lambda in a call
      : function_(&function), call_([](const void* known, Arguments... arguments) {
          return (*static_cast<const Function*>(known))(arguments...);
        }) {}
  CUresult operator()(Arguments... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_;
  CUresult (*call_)(const void*, Arguments...);
};

// Streams are explicit ones here. The same call, or its asynchronous twin, on another stream:
using MakeOn = Make<CUstream>;

// A launch, a memset, or a marker such as an event.
CUresult put_in_stream(CallKind kind, CUstream stream, Make<> make, MakeOn make_on);

struct CopyCall {
  HostSide host{};
  CUdeviceptr upload_to = 0;  // only for an upload in one piece
  CUstream stream = nullptr;
  bool blocking = false;
};
// Whether CopyCall::host is needed. Finding it can take calls to the driver.
bool looks_at_copies();
CUresult copy(const CopyCall& call, Make<> make, MakeOn make_on);

// A sync or a query. It is for the device if both handles are null.
CUresult wait(CallKind kind, CUstream stream, CUevent event, Make<> make);
CUresult read_timer(CUevent start, CUevent end, Make<> make);

CUresult allocate(BlockKind kind, std::size_t bytes, void** block, Make<> make);
CUresult release(bool pinned, void* block, Make<> make);
CUresult register_memory(Span bytes, unsigned int flags, Make<> make);
CUresult unregister_memory(void* first, Make<> make);
// Any other allocation: the blocks that we keep must not be why it fails.
CUresult allocate_otherwise(Make<> make);
// `pool` is null for the device's current one.
CUresult allocate_from_pool(CUmemoryPool pool, Make<> make);

// It ends the context, unless `is_alive` says otherwise afterwards.
CUresult end_context(CUcontext context, Make<> make, Make<> is_alive);

// Before any call that is not put in a stream: an upload that waits for its stream is made now.
void settle();

}  // namespace streamcheck::intervene
