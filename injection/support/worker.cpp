#include "injection/support/worker.h"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "injection/support/guarded.h"

namespace streamcheck::injection {

void start_thread(const char* name, void* (*body)(void*), void* argument) {
  // The new thread inherits the mask, so no signal can reach it even before it runs.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, body, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  pthread_setname_np(thread, name);
  pthread_detach(thread);
}

Worker::Worker(const char* name, Duration period, std::function<void(bool)> job)
    : period_(period), job_(std::move(job)) {
  const auto body = [](void* self) -> void* {
    static_cast<Worker*>(self)->loop();
    return nullptr;
  };
  start_thread(name, body, this);
}

bool Worker::request(bool last, Duration deadline) {
  std::unique_lock lock(mutex_);
  const std::uint64_t mine = ++requested_;
  last_requested_ = last_requested_ || last;
  changed_.notify_all();
  return changed_.wait_for(lock, deadline, [&] { return served_ >= mine || finished_; });
}

void Worker::loop() {
  std::unique_lock lock(mutex_);
  while (!finished_) {
    const std::uint64_t serving = requested_;
    const bool last = last_requested_;
    lock.unlock();
    guarded([&] { job_(last); });
    lock.lock();
    served_ = serving;
    finished_ = last;
    changed_.notify_all();
    if (!finished_) changed_.wait_for(lock, period_.load(), [&] { return requested_ > served_; });
  }
}

}  // namespace streamcheck::injection
