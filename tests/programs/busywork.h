#pragma once

// Threads that do all that makes a process hard to attach to, and check their own results: they
// allocate, load libraries, and sleep while the loader's lock is held or in a signal handler.

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <numeric>
#include <thread>
#include <vector>

class Busywork {
 public:
  explicit Busywork(int threads) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    threads = 0;  // a sanitizer objects to what they do on purpose
#endif
    std::signal(SIGUSR1, [](int) { nap_unsafely(); });
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { run(); });
  }

  // Whether all went well.
  bool finish() {
    ended_ = true;
    for (std::thread& thread : threads_) thread.join();
    return sound;
  }

 private:
  static void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }

  // A thread must not be borrowed here.
  static void nap_unsafely() {
    dlsym(RTLD_DEFAULT, "no such symbol");
    nap();
    // A dlopen on this thread would have cleared the error.
    if (dlerror() == nullptr) sound = false;
  }

  void run() const {
    std::fesetround(FE_UPWARD);
    for (std::size_t round = 1; !ended_; ++round) {
      std::vector<std::size_t> numbers(round * 977 % 20'000 + 1);
      std::iota(numbers.begin(), numbers.end(), 1);
      dlclose(dlopen("libresolv.so.2", RTLD_NOW));
      if (round % 8 == 0)
        dl_iterate_phdr(
            [](dl_phdr_info*, std::size_t, void*) {
              nap();
              return 1;
            },
            nullptr);
      std::raise(SIGUSR1);
      nap();
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      if (std::accumulate(numbers.begin(), numbers.end(), std::size_t{0}) !=
              numbers.size() * (numbers.size() + 1) / 2 ||
          std::fegetround() != FE_UPWARD || sigismember(&blocked, SIGUSR1) != 0)
        sound = false;
    }
  }

  static inline std::atomic<bool> sound{true};
  std::atomic<bool> ended_{false};
  std::vector<std::thread> threads_;
};
