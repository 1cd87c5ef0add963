#include "frameworks/library.h"

namespace streamcheck {

Library nccl() {
  return {.name = "NCCL", .paths = {"/libnccl"}, .communication_kernels = {"nccl"}};
}

}  // namespace streamcheck
