#include "injection/nvtx/nvtx.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdint>
#include <string>
#include <type_traits>

#include "frameworks/library.h"
#include "injection/log/process_facts.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "injection/support/guarded.h"
#include "injection/support/utf8.h"

namespace streamcheck::injection {
namespace {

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

template <class Text>
const void* intern(Text text) {
  return guarded_or<const void*>(nullptr, [&] { return intern_nvtx_string(text_of(text)); });
}

template <class Text>
const void* register_string(NvtxDomain /*domain*/, Text text) {
  return intern(text);
}

template <class Text>
int domain_push(NvtxDomain domain, Text text) {
  return guarded_or(0, [&] {
    std::string name = text_of(text);
    if constexpr (std::is_same_v<Text, const nvtxEventAttributes_t*>) {
      if (text != nullptr && domain != nullptr && domain == nccl_payload::kDomain)
        note_nccl_range(domain, name, text);
    }
    return push_range(domain, std::move(name));
  });
}

int domain_pop(NvtxDomain domain) {
  return guarded_or(-1, [&] { return pop_range(domain); });
}

template <class Text>
nvtxRangeId_t domain_start(NvtxDomain domain, Text text) {
  return guarded_or<nvtxRangeId_t>(0, [&] { return start_range(domain, text_of(text)); });
}

void domain_end(NvtxDomain /*domain*/, nvtxRangeId_t id) {
  guarded([&] { end_range(id); });
}

template <class Text>
void name_thread(std::uint32_t thread, Text text) {
  guarded([&] { remember_thread_name(thread, text_of(text)); });
}

template <class Text>
void name_stream(const void* stream, Text text) {
  guarded([&] { remember_stream_name(stream, text_of(text)); });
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

bool install_nvtx_handlers(NvtxExportTableGetter get_table) {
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
  core.set(NVTX_CBID_CORE_NameOsThreadA, &name_thread<const char*>);
  core.set(NVTX_CBID_CORE_NameOsThreadW, &name_thread<const wchar_t*>);

  const FunctionTable driver(*callbacks, NVTX_CB_MODULE_CUDA);
  driver.set(NVTX_CBID_CUDA_NameCuStreamA, &name_stream<const char*>);
  driver.set(NVTX_CBID_CUDA_NameCuStreamW, &name_stream<const wchar_t*>);
  const FunctionTable runtime(*callbacks, NVTX_CB_MODULE_CUDART);
  runtime.set(NVTX_CBID_CUDART_NameCudaStreamA, &name_stream<const char*>);
  runtime.set(NVTX_CBID_CUDART_NameCudaStreamW, &name_stream<const wchar_t*>);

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
