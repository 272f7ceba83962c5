#include "rfaaslib/calls/copiers.hpp"

#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

bool Copiers::request() {
  constexpr std::size_t most_threads = 8;
  const base::Lock lock(mutex_);
  if (stopping_) return false;
  if (busy_ + requests_ >= threads_.size() && threads_.size() < most_threads) {
    try {
      threads_.reserve(most_threads);
      threads_.push_back(start_thread("rfaas-copier", [this] { serve(); }));
    } catch (const std::exception&) {
      if (threads_.empty()) return false;
    }
  }
  ++requests_;
  changed_.notify_one();
  return true;
}

void Copiers::serve() {
  base::Lock lock(mutex_);
  while (requests_ != 0 || !stopping_) {
    if (requests_ == 0) {
      changed_.wait(lock);
      continue;
    }
    --requests_;
    ++busy_;
    lock.unlock();
    copy_();
    lock.lock();
    --busy_;
  }
}

void Copiers::stop() {
  std::vector<std::thread> threads;
  {
    const base::Lock lock(mutex_);
    stopping_ = true;
    threads.swap(threads_);
  }
  changed_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

}  // namespace rfaas::detail
