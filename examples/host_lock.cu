// Four threads have a stream each, but wait for it while they hold the lock on a shared tally.

#include <mutex>
#include <thread>

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  const std::vector<cudaStream_t> streams = make_streams();
  std::mutex mutex;
  int issued = 0;

  const auto serve = [&](cudaStream_t stream) {
    for (int i = 0; i < kRounds / kStreams; ++i) {
      std::unique_lock<std::mutex> lock(mutex);
      compute<<<4, 128, 0, stream>>>(8000);
      ++issued;
      if (fixed) lock.unlock();
      CHECK(cudaStreamSynchronize(stream));  // <- host-lock
      if (!fixed) lock.unlock();
      compute_on_host(100);
    }
  };

  const TimedWork work;
  std::vector<std::thread> threads;
  for (cudaStream_t stream : streams) threads.emplace_back(serve, stream);
  for (std::thread& thread : threads) thread.join();
}
