// The GPU idles while the CPU prepares each launch.

#include "example.cuh"

int main(int argc, char** argv) {
  const bool fixed = has_flag(argc, argv, "--fixed");
  cudaStream_t stream = make_streams(1).front();

  const TimedWork work;
  for (int i = 0; i < kRounds; ++i) {
    if (!fixed) compute_on_host(1000);    // <- host-work
    compute<<<4, 128, 0, stream>>>(200);  // <- next call
  }
}
