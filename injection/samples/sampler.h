#pragma once

// Looks at the threads that feed the GPU about every millisecond, from a thread of its own: those
// that call CUDA, the main one, Python's, and those whose locks they wait for. It sends no signal,
// stops no thread and takes no lock of the program's.

#include <atomic>
#include <memory>

#include "injection/stacks/stacks.h"
#include "injection/support/worker.h"

namespace streamcheck::injection {

// It must never be destroyed.
class Sampler {
 public:
  explicit Sampler(Stacks& stacks);

  // Samples go to the file that is open until stop(), which hands over the last.
  void start();
  void stop();

 private:
  class Session;
  void run();

  Stacks& stacks_;
  std::atomic<bool> wanted_{false};
  struct Shared;
  // These two are its thread's alone.
  Shared* shared_ = nullptr;
  Session* session_ = nullptr;
  Worker thread_;
};

}  // namespace streamcheck::injection
