#include "frameworks/library.h"

namespace streamcheck {

Library mpi() {
  return {.name = "MPI",
          .paths = {"/libmpi", "/libopen-pal", "/mpi4py/"},
          .marks = {{Chore::kMpi, "/libmpi"}, {Chore::kMpi, "/mpi4py/"}}};
}

}  // namespace streamcheck
